/* Preloaded, it blocks for good on opening a path that ends in $BLOCK_PATH or on looking up the uid $BLOCK_UID,
 * and refuses paths that start with $DENY_PATH, as /proc does under hidepid. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int open64(const char *path, int flags, int mode) {
  const char *blocked = getenv("BLOCK_PATH"), *denied = getenv("DENY_PATH");
  if (blocked && strlen(path) >= strlen(blocked) && !strcmp(path + strlen(path) - strlen(blocked), blocked))
    for (;;) pause();
  if (denied && !strncmp(path, denied, strlen(denied))) return errno = EACCES, -1;
  return ((int (*)(const char *, int, int))dlsym(RTLD_NEXT, "open64"))(path, flags, mode);
}

int getpwuid_r(uid_t uid, struct passwd *entry, char *buffer, size_t size, struct passwd **result) {
  const char *blocked = getenv("BLOCK_UID");
  if (blocked && uid == (uid_t)atoi(blocked))
    for (;;) pause();
  typedef int Lookup(uid_t, struct passwd *, char *, size_t, struct passwd **);
  return ((Lookup *)dlsym(RTLD_NEXT, "getpwuid_r"))(uid, entry, buffer, size, result);
}
