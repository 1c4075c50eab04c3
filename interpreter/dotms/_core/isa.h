// The instruction sets that this processor has, and its cache.
#pragma once

#include "steps.h"

#if (defined(__clang__) && __clang_major__ >= 14) || (!defined(__clang__) && __GNUC__ >= 12)
#define ASSEMBLES_AVX_VNNI 1
#else
#define ASSEMBLES_AVX_VNNI 0
#endif

typedef struct {
  const char *name;
  const KernelSet *kernels;
  bool has_quads;  // Sums of four products of bytes: VNNI, or ARM's dot products.
} InstructionSet;

#define MOST_INSTRUCTION_SETS 5

// Fill `found` from the slowest to the fastest, and return how many there are.
int find_instruction_sets(InstructionSet *found);

// For each core; 0 if unknown.
i64 find_l2_bytes(void);
