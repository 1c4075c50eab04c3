// The few things that the pool and the program loop need from the processor and the system.
#pragma once

#include <stdint.h>
#include <time.h>

static inline double seconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

static inline double seconds_now(void) { return seconds_on(CLOCK_MONOTONIC); }

// May lag by a few milliseconds, but is cheap enough to read after every step.
#ifdef CLOCK_MONOTONIC_COARSE
static inline double seconds_lately(void) { return seconds_on(CLOCK_MONOTONIC_COARSE); }
#else
static inline double seconds_lately(void) { return seconds_now(); }
#endif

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
