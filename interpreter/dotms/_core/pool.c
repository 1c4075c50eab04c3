// Each thread of a step's team gets an even share of the tasks, the same part in every step, so it finds its rows in
// its own cache. One that finishes early steals from the far end of another's share. The caller waits for tasks, never
// for threads, so a worker that the system has not scheduled delays nobody.
// Workers that a run has no tasks for are neither started nor woken, so a small model pays nothing for them.
#include "pool.h"

#include <stdlib.h>
#include <string.h>

#include "processor.h"
#include "system.h"

#define SPINS_BEFORE_YIELD 256
#define LINGER_SECONDS 100e-6  // Workers wait this long for another run before they sleep.
#define PATIENCE_SECONDS 300e-6
#define LINE 128
#define OWN_LINE _Alignas(LINE)

typedef struct {
  OWN_LINE _Atomic uint64_t range;  // The first unclaimed task in the low half, the end in the high half.
  OWN_LINE atomic_bool is_asleep;
  bool is_started;  // Or was refused, in which case the others steal its share.
  Thread *thread;
  Pool *pool;
} Worker;

struct Pool {
  void *allocation;
  int threads;
  unsigned forks_seen;
  OWN_LINE atomic_uint taken_in;  // 0 if free. A claim from before a fork is void.
  OWN_LINE atomic_int wanted;     // The largest team of this run so far.
  atomic_bool is_closing;
  OWN_LINE atomic_uint generation;
  atomic_int team;
  Job job;
  OWN_LINE _Atomic i64 finished;
  Worker workers[];
};

static i64 claim(Worker *worker, bool from_front) {
  uint64_t range = atomic_load(&worker->range);
  while ((uint32_t)range < range >> 32) {
    if (atomic_compare_exchange_weak(&worker->range, &range, from_front ? range + 1 : range - (1ull << 32))) {
      return from_front ? (i64)(uint32_t)range : (i64)(range >> 32) - 1;
    }
  }
  return -1;
}

// The job is read only after a claim: it cannot change until the claimed tasks are reported.
static void work(Pool *pool, int self, int team) {
  i64 done = 0;
  for (int turn = 0; turn < team; turn++) {
    Worker *owner = &pool->workers[self + turn < team ? self + turn : self + turn - team];
    for (i64 index; (index = claim(owner, turn == 0)) >= 0; done++) {
      const Job *job = &pool->job;
      job->kernel(job->parameters, (Task){index, job->round, job->scratch + self * job->scratch_bytes, job->fault});
    }
  }
  if (done) atomic_fetch_add(&pool->finished, done);
}

static void serve(Thread *thread, void *argument);

// Whoever clears the flag owes the worker a wake.
static void wake(Worker *worker) {
  if (worker->is_asleep && atomic_exchange(&worker->is_asleep, false)) thread_wake(worker->thread);
}

// Thread n rouses 2n and 2n + 1, so that the caller pays for one at most.
static void rouse_helpers(Pool *pool, int self, int team) {
  for (int helper = self ? 2 * self : 1; helper <= 2 * self + 1 && helper < team; helper++) {
    Worker *worker = &pool->workers[helper];
    if (worker->is_started) wake(worker);
    else worker->is_started = true, worker->pool = pool, worker->thread = thread_start(serve, worker);
  }
}

static void sleep_until_needed(Thread *thread, Worker *worker, int self) {
  worker->is_asleep = true;
  const bool is_needed = self < worker->pool->wanted || worker->pool->is_closing;
  if (!is_needed || !atomic_exchange(&worker->is_asleep, false)) thread_sleep(thread);
}

static void serve(Thread *thread, void *argument) {
  Worker *worker = argument;
  Pool *pool = worker->pool;
  const int self = worker - pool->workers;
  set_float_mode(KERNEL_FLOAT_MODE);
  double idle_since = 0;
  for (unsigned seen = 0, spins = 0; !pool->is_closing;) {
    const unsigned generation = pool->generation;
    const int team = atomic_load_explicit(&pool->team, memory_order_relaxed);
    if (generation != seen && self < team) {
      seen = generation, spins = 0, idle_since = 0;
      rouse_helpers(pool, self, team);
      work(pool, self, team);
    } else if (++spins % SPINS_BEFORE_YIELD) {
      relax();
    } else {
      if (self < pool->wanted || !idle_since) idle_since = seconds_now();
      else if (seconds_now() - idle_since > LINGER_SECONDS) sleep_until_needed(thread, worker, self), idle_since = 0;
      thread_yield();
    }
  }
}

static void forget_workers_after_fork(Pool *pool) {
  if (pool->forks_seen == forks_so_far()) return;
  memset(pool->workers, 0, pool->threads * sizeof(Worker));
  pool->forks_seen = forks_so_far(), pool->wanted = 0;
}

Pool *pool_create(int threads) {
  char *allocation = calloc(1, LINE + sizeof(Pool) + threads * sizeof(Worker));
  if (!allocation) return NULL;
  Pool *pool = (Pool *)(allocation + -(uintptr_t)allocation % LINE);
  pool->allocation = allocation, pool->threads = threads, pool->forks_seen = forks_so_far();
  return pool;
}

// In order, since a worker that has ended starts no helper.
void pool_destroy(Pool *pool) {
  forget_workers_after_fork(pool);
  pool->is_closing = true;
  for (Worker *worker = pool->workers; worker < pool->workers + pool->threads; worker++) {
    if (worker->thread) wake(worker), thread_join(worker->thread);
  }
  free(pool->allocation);
}

bool pool_acquire(Pool *pool) {
  const unsigned here = forks_so_far() + 1;
  if (pool->threads == 1 || atomic_exchange(&pool->taken_in, here) == here) return false;
  forget_workers_after_fork(pool);
  return true;
}

void pool_release(Pool *pool) {
  pool->wanted = 0;
  pool->taken_in = 0;
}

// Yielding can cost a whole time slice, so it pays only once the wait shows that a worker has lost its core.
static void wait_for_tasks(Pool *pool, i64 tasks) {
  double waiting_since = 0;
  for (unsigned spins = 1; pool->finished != tasks; spins++) {
    if (spins % SPINS_BEFORE_YIELD) relax();
    else if (!waiting_since) waiting_since = seconds_now();
    else if (seconds_now() - waiting_since > PATIENCE_SECONDS) thread_yield();
  }
}

void pool_run(Pool *pool, const Job *job, i64 tasks) {
  const int team = tasks < pool->threads ? tasks : pool->threads;
  if (team > pool->wanted) pool->wanted = team;
  pool->job = *job;
  atomic_store_explicit(&pool->finished, 0, memory_order_relaxed);
  for (int t = 0; t < team; t++) {
    const uint64_t begin = (tasks * t + team - 1) / team, end = (tasks * (t + 1) + team - 1) / team;
    atomic_store_explicit(&pool->workers[t].range, begin | end << 32, memory_order_release);
  }
  atomic_store_explicit(&pool->team, team, memory_order_relaxed);
  const unsigned generation = atomic_load_explicit(&pool->generation, memory_order_relaxed);
  atomic_store_explicit(&pool->generation, generation + 1, memory_order_release);
  rouse_helpers(pool, 0, team);
  work(pool, 0, team);
  wait_for_tasks(pool, tasks);
}
