/* Like the libnvidia-ml.so in CUDA's stubs folder: it prints a banner, and says that no driver is loaded. */
#include <stdio.h>

int nvmlInitWithFlags(unsigned flags) {
  puts("WARNING: this is a stub library, for building only.");
  fflush(stdout);
  return 9;
}
