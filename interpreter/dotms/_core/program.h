// A program is a flat array of 64-bit words that Python links: a Header, the buffers' sizes, then the steps.
#pragma once

#include "pool.h"

typedef struct {
  i64 buffer_count, scratch_offset, scratch_bytes;  // Scratch lies in buffer 0, the arena.
  i64 buffer_bytes[];
} Header;

// Followed by the kernel's parameters, then by Relocations. Pointers to constants need none.
typedef struct {
  i64 kernel, number, tasks, rounds, parameter_words, relocation_count;
} Step;

#define JUMP (-1)  // As a Step's kernel.

// The parameter at `word` is an offset into a buffer of this run.
typedef struct {
  i64 word, buffer;
} Relocation;

typedef struct {
  double seconds, calls;
} Total;

typedef struct {
  const i64 *words;
  i64 position;  // Where to go on; negative once the run has ended.
  const Kernel *kernels;
  Pool *pool;
  char **buffers;
  atomic_bool has_fault;
  Total *totals;  // If not null, one for each step.
} Run;

// Run until the program ends or the time passes `pause_at`, when the caller can look for signals and call again.
void run_program(Run *run, double pause_at);
