// A pool of threads that share the tasks of one round.
#pragma once

#include "steps.h"

typedef struct Pool Pool;

typedef struct {
  Kernel kernel;
  const void *parameters;
  i64 round;
  char *scratch;  // Thread t's is at t * scratch_bytes.
  i64 scratch_bytes;
  atomic_bool *fault;
} Job;

// `threads` counts the caller. Workers start when they are first needed.
Pool *pool_create(int threads);
void pool_destroy(Pool *pool);

// Take the pool for one run. If another run has it, returns false: that caller then works alone.
bool pool_acquire(Pool *pool);
void pool_release(Pool *pool);

void pool_run(Pool *pool, const Job *job, i64 tasks);
