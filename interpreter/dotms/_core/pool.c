// Each thread gets an even share of the tasks, the same part in every step, so it finds its rows in its own cache.
// One that finishes early steals from the far end of another's share. The caller waits for tasks, never for threads,
// so a worker that the system has not scheduled delays nobody.
#include "pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "processor.h"

#define SPINS_BEFORE_YIELD 256
#define LINGER_SECONDS 100e-6  // Workers wait this long for another run before they sleep.
#define PATIENCE_SECONDS 300e-6
#define OWN_LINE _Alignas(128)

typedef struct {
  OWN_LINE _Atomic uint64_t range;  // The first unclaimed task in the low half, the end in the high half.
  Pool *pool;
  pthread_t thread;
} Share;

struct Pool {
  int threads, started;
  unsigned forks_seen;
  pthread_mutex_t mutex;
  pthread_cond_t wake;
  OWN_LINE atomic_bool is_taken, is_closing;
  atomic_int sleepers;
  OWN_LINE atomic_uint generation;
  Job job;
  OWN_LINE _Atomic i64 finished;
  Share shares[];
};

static unsigned forks;
static void count_fork(void) { forks++; }
static void watch_forks(void) { pthread_atfork(NULL, NULL, count_fork); }

static i64 claim(Share *share, bool from_front) {
  uint64_t range = atomic_load(&share->range);
  while ((uint32_t)range < range >> 32) {
    if (atomic_compare_exchange_weak(&share->range, &range, from_front ? range + 1 : range - (1ull << 32))) {
      return from_front ? (i64)(uint32_t)range : (i64)(range >> 32) - 1;
    }
  }
  return -1;
}

// The job is read only after a claim: it cannot change until the claimed tasks are reported.
static void work(Pool *pool, int self) {
  i64 done = 0;
  for (int turn = 0; turn < pool->threads; turn++) {
    Share *share = &pool->shares[self + turn < pool->threads ? self + turn : self + turn - pool->threads];
    for (i64 index; (index = claim(share, turn == 0)) >= 0; done++) {
      const Job *job = &pool->job;
      job->kernel(job->parameters, (Task){index, job->round, job->scratch + self * job->scratch_bytes, job->fault});
    }
  }
  if (done) atomic_fetch_add(&pool->finished, done);
}

static void sleep_until_needed(Pool *pool) {
  pthread_mutex_lock(&pool->mutex);
  pool->sleepers++;
  while (!pool->is_taken && !pool->is_closing) pthread_cond_wait(&pool->wake, &pool->mutex);
  pool->sleepers--;
  pthread_mutex_unlock(&pool->mutex);
}

static void *serve(void *argument) {
  Share *share = argument;
  Pool *pool = share->pool;
  set_float_mode(KERNEL_FLOAT_MODE);
  unsigned seen = 0, spins = 0;
  double idle_since = 0;
  while (!pool->is_closing) {
    const unsigned generation = pool->generation;
    if (generation != seen) {
      seen = generation, spins = 0, idle_since = 0;
      work(pool, share - pool->shares);
    } else if (++spins % SPINS_BEFORE_YIELD) {
      relax();
    } else {
      if (pool->is_taken || !idle_since) idle_since = seconds_now();
      else if (seconds_now() - idle_since > LINGER_SECONDS) sleep_until_needed(pool), idle_since = 0;
      sched_yield();
    }
  }
  return NULL;
}

static void wake_workers(Pool *pool) {
  pthread_mutex_lock(&pool->mutex);
  pthread_cond_broadcast(&pool->wake);
  pthread_mutex_unlock(&pool->mutex);
}

// Signals stay with Python's threads. If the system refuses a thread, the others steal its share.
static void start_workers(Pool *pool) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  for (pool->started = 1; pool->started < pool->threads; pool->started++) {
    Share *share = &pool->shares[pool->started];
    share->pool = pool;
    if (pthread_create(&share->thread, NULL, serve, share)) break;
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static size_t pool_size(int threads) { return sizeof(Pool) + threads * sizeof(Share); }

static void reset(Pool *pool, int threads) {
  memset(pool, 0, pool_size(threads));
  pool->threads = threads, pool->forks_seen = forks;
  pthread_mutex_init(&pool->mutex, NULL);
  pthread_cond_init(&pool->wake, NULL);
}

Pool *pool_create(int threads) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  Pool *pool = aligned_alloc(_Alignof(Pool), pool_size(threads));
  if (pool) reset(pool, threads);
  return pool;
}

void pool_recover_from_fork(Pool *pool) {
  if (pool->forks_seen != forks) reset(pool, pool->threads);
}

void pool_destroy(Pool *pool) {
  pool_recover_from_fork(pool);
  pool->is_closing = true;
  wake_workers(pool);
  for (int worker = 1; worker < pool->started; worker++) pthread_join(pool->shares[worker].thread, NULL);
  pthread_cond_destroy(&pool->wake);
  pthread_mutex_destroy(&pool->mutex);
  free(pool);
}

bool pool_acquire(Pool *pool) {
  if (pool->threads == 1 || atomic_exchange(&pool->is_taken, true)) return false;
  if (!pool->started) start_workers(pool);
  if (pool->sleepers) wake_workers(pool);
  return true;
}

void pool_release(Pool *pool) { pool->is_taken = false; }

// Yielding can cost a whole time slice, so it pays only once the wait shows that a worker has lost its core.
static void wait_for_tasks(Pool *pool, i64 tasks) {
  double waiting_since = 0;
  for (unsigned spins = 1; pool->finished != tasks; spins++) {
    if (spins % SPINS_BEFORE_YIELD) relax();
    else if (!waiting_since) waiting_since = seconds_now();
    else if (seconds_now() - waiting_since > PATIENCE_SECONDS) sched_yield();
  }
}

void pool_run(Pool *pool, const Job *job, i64 tasks) {
  pool->job = *job;
  atomic_store_explicit(&pool->finished, 0, memory_order_relaxed);
  for (int t = 0; t < pool->threads; t++) {
    const uint64_t begin = (tasks * t + pool->threads - 1) / pool->threads;
    const uint64_t end = (tasks * (t + 1) + pool->threads - 1) / pool->threads;
    atomic_store_explicit(&pool->shares[t].range, begin | end << 32, memory_order_release);
  }
  const unsigned generation = atomic_load_explicit(&pool->generation, memory_order_relaxed);
  atomic_store_explicit(&pool->generation, generation + 1, memory_order_release);
  work(pool, 0);
  wait_for_tasks(pool, tasks);
}
