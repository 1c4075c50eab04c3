#include "system.h"

#include <stdio.h>
#include <stdlib.h>

#define STACK_BYTES (1 << 20)  // musl's default is only 128 KiB.

#ifdef _WIN32
#include <windows.h>

double seconds_now(void) {
  LARGE_INTEGER now, frequency;
  QueryPerformanceCounter(&now), QueryPerformanceFrequency(&frequency);
  return (double)now.QuadPart / frequency.QuadPart;
}

double seconds_lately(void) { return seconds_now(); }

struct Thread {
  void (*run)(Thread *, void *), *argument;
  HANDLE handle, event;
};

static DWORD WINAPI enter(void *given) {
  Thread *self = given;
  self->run(self, self->argument);
  return 0;
}

Thread *thread_start(void (*run)(Thread *, void *), void *argument) {
  Thread *thread = malloc(sizeof *thread);
  if (!thread) return NULL;
  *thread = (Thread){run, argument, .event = CreateEventW(NULL, FALSE, FALSE, NULL)};
  const DWORD flags = STACK_SIZE_PARAM_IS_A_RESERVATION;
  if (thread->event && (thread->handle = CreateThread(NULL, STACK_BYTES, enter, thread, flags, NULL))) return thread;
  CloseHandle(thread->event), free(thread);
  return NULL;
}

void thread_join(Thread *thread) {
  WaitForSingleObject(thread->handle, INFINITE);
  CloseHandle(thread->handle), CloseHandle(thread->event), free(thread);
}

void thread_yield(void) { SwitchToThread(); }
void thread_sleep(Thread *self) { WaitForSingleObject(self->event, INFINITE); }
void thread_wake(Thread *thread) { SetEvent(thread->event); }
unsigned forks_so_far(void) { return 0; }

#else
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

static double seconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

double seconds_now(void) { return seconds_on(CLOCK_MONOTONIC); }
#ifdef CLOCK_MONOTONIC_COARSE
double seconds_lately(void) { return seconds_on(CLOCK_MONOTONIC_COARSE); }
#else
double seconds_lately(void) { return seconds_now(); }
#endif

struct Thread {
  void (*run)(Thread *, void *), *argument;
  pthread_mutex_t mutex;
  pthread_cond_t change;
  bool is_woken;
  pthread_t handle;
};

static void *enter(void *given) {
  Thread *self = given;
  self->run(self, self->argument);
  return NULL;
}

Thread *thread_start(void (*run)(Thread *, void *), void *argument) {
  Thread *thread = malloc(sizeof *thread);
  if (!thread) return NULL;
  *thread = (Thread){run, argument, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes), pthread_attr_setstacksize(&attributes, STACK_BYTES);
  sigset_t all, before;
  sigfillset(&all), pthread_sigmask(SIG_SETMASK, &all, &before);
  if (pthread_create(&thread->handle, &attributes, enter, thread)) free(thread), thread = NULL;
  pthread_sigmask(SIG_SETMASK, &before, NULL), pthread_attr_destroy(&attributes);
  return thread;
}

void thread_join(Thread *thread) {
  pthread_join(thread->handle, NULL);
  pthread_cond_destroy(&thread->change), pthread_mutex_destroy(&thread->mutex), free(thread);
}

void thread_yield(void) { sched_yield(); }

void thread_sleep(Thread *self) {
  pthread_mutex_lock(&self->mutex);
  while (!self->is_woken) pthread_cond_wait(&self->change, &self->mutex);
  self->is_woken = false;
  pthread_mutex_unlock(&self->mutex);
}

void thread_wake(Thread *thread) {
  pthread_mutex_lock(&thread->mutex);
  thread->is_woken = true;
  pthread_mutex_unlock(&thread->mutex);
  pthread_cond_signal(&thread->change);
}

static unsigned forks;
static void count_fork(void) { forks++; }
__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, count_fork); }
unsigned forks_so_far(void) { return forks; }
#endif

#if defined(__APPLE__)
#include <sys/sysctl.h>

static size_t setting(const char *name) {
  size_t value = 0, size = sizeof value;
  return sysctlbyname(name, &value, &size, NULL, 0) ? 0 : value;
}

bool system_has_dot_products(void) { return true; }  // Every Apple-silicon Mac does.
bool system_enables_avx512_late(void) { return setting("hw.optional.avx512f"); }

size_t system_l2_bytes(void) {
  const size_t cores = setting("hw.perflevel0.cpusperl2");
  return cores ? setting("hw.perflevel0.l2cachesize") / cores : setting("hw.l2cachesize");
}

#elif defined(__linux__)
#include <sys/auxv.h>

#define HAS_ASIMDDP (1 << 20)

bool system_has_dot_products(void) { return getauxval(AT_HWCAP) & HAS_ASIMDDP; }
bool system_enables_avx512_late(void) { return false; }

size_t system_l2_bytes(void) {
  char text[16] = "";  // Such as "512K".
  FILE *file = fopen("/sys/devices/system/cpu/cpu0/cache/index2/size", "r");
  if (!file) return 0;
  const bool is_read = fgets(text, sizeof text, file);
  fclose(file);
  return is_read ? 1024 * (size_t)atoi(text) : 0;
}

#else
bool system_has_dot_products(void) { return false; }
bool system_enables_avx512_late(void) { return false; }
size_t system_l2_bytes(void) { return 0; }
#endif
