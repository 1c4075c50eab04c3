// The few things that the pool and the program loop need from the processor.
#pragma once

#include <stdint.h>

// Subnormal numbers can be a hundred times slower, so kernels treat them as zero, and round to nearest.
#if defined(__x86_64__)
typedef unsigned FloatMode;
static inline FloatMode float_mode(void) { return __builtin_ia32_stmxcsr(); }
static inline void set_float_mode(FloatMode mode) { __builtin_ia32_ldmxcsr(mode); }
static inline void relax(void) { __builtin_ia32_pause(); }
#define KERNEL_FLOAT_MODE 0x9fc0
#elif defined(__aarch64__)
typedef uint64_t FloatMode;
static inline FloatMode float_mode(void) {
  FloatMode mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
static inline void set_float_mode(FloatMode mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
static inline void relax(void) { __asm__ volatile("yield"); }
#define KERNEL_FLOAT_MODE (1 << 24)
#else
typedef int FloatMode;
static inline FloatMode float_mode(void) { return 0; }
static inline void set_float_mode(FloatMode mode) {}
static inline void relax(void) {}
#define KERNEL_FLOAT_MODE 0
#endif
