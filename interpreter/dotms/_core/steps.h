// The structs and enums of steps.def, and the table of kernels that each instruction set fills.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef int64_t i64;
typedef float word;  // Four bytes that a kernel may read as a float, two int16 or four int8.

#define STRUCT(Name, ...) typedef struct { __VA_ARGS__ } Name;
#define KERNEL(name, Name, ...) STRUCT(Name, __VA_ARGS__)
#define ENUM(Name, ...) enum Name { __VA_ARGS__ };
#include "steps.def"
#undef STRUCT
#undef KERNEL
#undef ENUM

// A step runs its rounds in turn. The tasks of one round are independent, and each has its thread's scratch.
typedef struct {
  i64 index, round;
  char *scratch;
  atomic_bool *fault;  // Set by a kernel whose data breaks its rules. The run then ends after this step.
} Task;

typedef void (*Kernel)(const void *parameters, Task task);

typedef struct {
  int lanes, most_vectors, quad_offset;
  const Kernel *kernels;  // In the order of steps.def.
} KernelSet;

extern const KernelSet baseline_kernels, avx2_kernels, avx512_kernels;
