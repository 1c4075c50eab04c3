// Vector types of LANES lanes. Each instruction set's header adds the few operations that C's operators lack:
//   maximum, minimum        give their second argument if either is NaN
//   add_product             sum + a * b, in the register of `sum`
//   load_part, store_part   touch only the first n lanes
//   widen, narrow           between LANES int8 in memory and int32 lanes; narrowing saturates
//   widen_int16, widen_float16   from LANES of those in memory
//   permute                 lane i of the result is lane from[i] of x
//   lane_bits               one bit for each lane of a comparison
//   widen_halves            2 * LANES int8 to int16, in memory
//   dot_pairs, dot_quads    add to each int32 lane the products of its two int16, or of its four bytes;
//                           typed as floats, since casts around them make the compiler copy and spill sums
//   QUAD_OFFSET             128 if the first operand of dot_quads is unsigned, and 0 if both are signed
//   HAS_SMALL_QUADS         if it has dot_small_quads_two, for two vectors and a first operand from 0 to 128;
//                           add_chosen_bytes, which multiplies one byte of each quad; and byte_bits, like lane_bits
//   HAS_LANE_PRODUCTS       if it multiplies by one lane of a register, rather than by a broadcast from memory
//   HAS_NARROW_TWO, HAS_DOT_PAIRS_TWO, HAS_BYTE_MASKS, HAS_STRICT_EXTREMES   if it has its own of those in basics.h
//   IN_REGISTER             keeps the compiler from loading a value again for each use
#pragma once

#include <math.h>
#include <string.h>

#include "../steps.h"

#ifndef QUAD_OFFSET
#define QUAD_OFFSET 128
#endif

#define INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline))
// Clang needs some guidance. Given a count, it unrolls before inlining has made the bounds known, and sums end up in
// memory. It unrolls loops that only make a few turns. And it loads a tile's weights early, and spills them.
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#define FEW_TURNS _Pragma("clang loop unroll(disable) vectorize(disable)")
#define INSTRUCTION __asm__ volatile
#else
#define UNROLLED _Pragma("GCC unroll 64")
#define FEW_TURNS
#define INSTRUCTION __asm__
#endif

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));  // For arithmetic that may wrap.
