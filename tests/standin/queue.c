/* A libnvidia-ml.so.1 that stands in front of nvml.c's, to log each call and make it wait its turn.
 *
 * -DBEHIND is the other library's path, and -DFUNCTIONS has FORWARD(name) for each of its functions.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void *behind;
static int log_file;
static pthread_mutex_t diary = PTHREAD_MUTEX_INITIALIZER;
static long long booked_until; /* in nanoseconds */
static char awake[256];

__attribute__((constructor)) static void load(void) {
  behind = dlopen(BEHIND, RTLD_NOW | RTLD_LOCAL);
  log_file = open(getenv("TESTNODE_CALLS"), O_WRONLY | O_APPEND | O_CLOEXEC);
}

static long milliseconds(const char *variable) { return atol(getenv(variable)); }

/* Books the driver's next free stretch of time, and sleeps until its end. */
static void take_a_turn(long length_ms) {
  struct timespec t;
  pthread_mutex_lock(&diary);
  clock_gettime(CLOCK_MONOTONIC, &t);
  long long now = t.tv_sec * 1000000000LL + t.tv_nsec;
  if (booked_until < now) booked_until = now;
  booked_until += length_ms * 1000000LL;
  t = (struct timespec){booked_until / 1000000000, booked_until % 1000000000};
  pthread_mutex_unlock(&diary);
  while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &t, NULL)) {}
}

static void before(const char *name, unsigned first_argument) {
  static const char *within_the_library[] = {"nvmlErrorString", "nvmlGpmSampleAlloc", "nvmlGpmSampleFree", "nvmlGpmMetricsGet"};
  for (int i = 0; i < 4; i++)
    if (!strcmp(name, within_the_library[i])) return;
  dprintf(log_file, "%s\n", name);
  if (!strcmp(name, "nvmlEventSetWait_v2")) return; /* a poll, which takes no lock */
  long length_ms = milliseconds("TESTNODE_CALL_MS");
  if (strstr(name, "nvmlInit")) length_ms += milliseconds("TESTNODE_INIT_MS");
  if (!strcmp(name, "nvmlDeviceGetHandleByIndex_v2") && !awake[first_argument % 256]) {
    awake[first_argument % 256] = 1;
    length_ms += milliseconds("TESTNODE_WAKE_MS");
  }
  take_a_turn(length_ms);
}

/* No function has more than six arguments, and each fits a register. */
#define FORWARD(name) \
  long name(long a, long b, long c, long d, long e, long f) { \
    before(#name, a); \
    return ((long (*)(long, long, long, long, long, long))dlsym(behind, #name))(a, b, c, d, e, f); \
  }
FUNCTIONS
