// Elementary functions. The polynomials are minimax fits; the errors given are theirs, before float32 rounding.
#pragma once

#include "basics.h"

#define LOG2_E 1.44269504f

#define POLYNOMIAL(x, ...) polynomial(x, (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}) / 4)
INLINE vec polynomial(vec x, const float *highest_first, int count) {
  vec sum = splat(highest_first[0]);
  UNROLLED for (int i = 1; i < count; i++) sum = sum * x + highest_first[i];
  return sum;
}

// Adding this rounds to an integer, and leaves that integer's float32 exponent in the low bits.
#define ROUNDER (0x1.8p23f + 127)

// 2^f on [-0.5, 0.5]; relative error 1e-7.
INLINE vec exp2_fraction(vec f) {
  return POLYNOMIAL(f, 0.00132647424f, 0.00967151765f, 0.0555073358f, 0.240222424f, 0.693147004f, 1);
}

// 2^x for x in [-127, 127]; 0 at the low end.
INLINE vec exp2_bounded(vec x) {
  vec rounded = x + ROUNDER;
  return exp2_fraction(x - (rounded - ROUNDER)) * (vec)((uvec)rounded << 23);
}

INLINE vec exp2_of_product(vec x, float factor) {
  vec rounded = x * factor + ROUNDER;
  return exp2_fraction(x * factor - (rounded - ROUNDER)) * (vec)((uvec)rounded << 23);
}

INLINE vec exp_nonpositive(vec x) { return exp2_bounded(at_least(-127, x * LOG2_E)); }

// Over the whole range. The power of two is applied in two halves, so that neither overflows early.
INLINE vec exponential(vec x) {
  x = at_most(89, at_least(-104, x));
  vec whole = (x * LOG2_E + ROUNDER) - ROUNDER, half = whole * 0.5f + ROUNDER, other = whole - (half - ROUNDER);
  vec rest = (x - whole * 0.693359375f) + whole * 2.12194440e-4f;  // ln 2 in two parts keeps this exact.
  return exp2_fraction(rest * LOG2_E) * (vec)((uvec)half << 23) * (vec)((uvec)(other + ROUNDER) << 23);
}

// 2^f is (even + odd) / (even - odd) by Pade, within 1e-8, and shares the division that is due anyway.
// Here and in GELU, a ratio beats one long polynomial: the processor can overlap only so many waiting operations.
// For x <= 0. Near zero the subtraction would leave no digits, so there it is a series.
INLINE vec exp_minus_one(vec x) {
  const vec series = x + x * x * (1 / 2.0f + x * (1 / 6.0f + x * (1 / 24.0f + x * (1 / 120.0f + x * (1 / 720.0f)))));
  return blend(x > -0.25f, series, exp_nonpositive(x) - 1);
}

INLINE vec sigmoid(vec x) {
  x = at_most(127 / LOG2_E, at_least(-127 / LOG2_E, x));
  const vec rounded = ROUNDER - x * LOG2_E, f = (ROUNDER - rounded) - x * LOG2_E, square = f * f;
  const vec even = 1 + square * 0.0480453014f, odd = f * (0.34657359f + square * 0.00277520543f), below = even - odd;
  return below / (below + (even + odd) * (vec)((uvec)rounded << 23));
}

INLINE vec hyperbolic_tangent(vec x) {
  vec size = absolute(x), square = x * x, e = exp_nonpositive(-2 * size);
  vec near_zero = x * POLYNOMIAL(square, 0.0172568634f, -0.0530528985f, 0.133259863f, -0.333331496f, 1);
  return blend(size < 0.5f, near_zero, with_sign_of((1 - e) / (1 + e), x));
}

// The normal distribution's tail beyond x, for x in [0, 6]; absolute error 7e-8.
INLINE vec normal_tail(vec x) {
  return exp2_bounded(POLYNOMIAL(x, 6.46700437e-06f, -3.6180918e-05f, -0.000479475944f, 0.00747756287f,
                                 -0.0527529493f, -0.459136248f, -1.15111172f, -1));
}

// The ratio is the square root of the normal tail; absolute error 2e-7.
INLINE vec gelu(vec x) {
  const vec size = at_most(6, absolute(x));
  const vec root = POLYNOMIAL(size, 0.000474411245f, -0.0118080219f, 0.109732113f, -0.453692717f, 0.707106781f) /
                   POLYNOMIAL(size, 0.00029994535f, 0.00363607897f, -0.0160349342f, 0.138033864f, -0.242683654f, 1);
  return at_least(0, x) - size * root * root;
}

INLINE vec error_function(vec x) {
  vec size = absolute(x);
  vec near_zero = x * POLYNOMIAL(x * x, 0.00471990788f, -0.0267581455f, 0.112828381f, -0.376126081f, 1.12837911f);
  return blend(size < 0.5f, near_zero, with_sign_of(1 - 2 * normal_tail(at_most(6, size * 1.41421356f)), x));
}

// A scalar expression of `lane`, for each lane: for the rare functions and arguments that have no vector form.
#define BY_LANES(expression)                                       \
  ({                                                               \
    vec result_;                                                   \
    for (int lane = 0; lane < LANES; lane++) result_[lane] = (expression); \
    result_;                                                       \
  })

// Halves go to the even neighbour. From 2^23 on, every float is whole.
INLINE vec round_even(vec x) {
  return blend(absolute(x) < 0x1p23f, with_sign_of((absolute(x) + 0x1p23f) - 0x1p23f, x), x);
}

INLINE vec round_down(vec x) {
  const vec near = round_even(x);
  return blend(near > x, near - 1, near);
}

// With x = m * 2^e and m in [sqrt(1/2), sqrt(2)), the series of 2 atanh((m - 1) / (m + 1)); relative error 2e-9.
INLINE vec logarithm(vec x) {
  const ivec exponent = (ivec)((uvec)x - 0x3f3504f3) >> 23;
  const vec m = (vec)((uvec)x - ((uvec)exponent << 23)), s = (m - 1) / (m + 1);
  const vec y = to_float(exponent) * 0.693147181f + s * POLYNOMIAL(s * s, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2);
  return blend((x > 0) & (x < INFINITY), y, blend(x == 0, splat(-INFINITY), blend(x < 0, splat(NAN), x)));
}

// The quotient makes up for the rounding of 1 + x.
INLINE vec logarithm_of_one_plus(vec x) {
  const vec sum = 1 + x;
  return blend((sum == 1) | (x == INFINITY), x, logarithm(sum) * (x / (sum - 1)));
}

// sin(x + quarters * pi / 2), by Taylor's series around the nearest multiple of pi / 2.
INLINE vec sine(vec x, int quarters) {
  if (lane_bits(absolute(x) > 8192)) return BY_LANES(quarters ? cosf(x[lane]) : sinf(x[lane]));
  const vec rounded = x * 0.636619772f + 0x1.8p23f, turns = rounded - 0x1.8p23f;
  // pi / 2 in three parts, of which the first two are short enough to give exact products.
  const vec r = ((x - turns * 0x1.92p0f) - turns * 0x1.fb4p-12f) - turns * 0x1.4442d2p-24f, square = r * r;
  const vec odd = r * POLYNOMIAL(square, 1.0f / 362880, -1.0f / 5040, 1.0f / 120, -1.0f / 6, 1);
  const vec even = POLYNOMIAL(square, -1.0f / 3628800, 1.0f / 40320, -1.0f / 720, 1.0f / 24, -0.5f, 1);
  const uvec quadrant = (uvec)rounded + quarters;
  return (vec)((uvec)blend((quadrant & 1) != 0, even, odd) ^ (quadrant & 2) << 30);
}

// The exponential multiplies the error of its argument, so large ones take the slow way, as do all special cases.
INLINE vec power(vec x, vec y) {
  const vec exponent = y * logarithm(x);
  const ivec is_usual = (absolute(exponent) < 12) | ((x == 0) & (y > 0) & ((ivec)x >= 0));
  return lane_bits(~is_usual) ? BY_LANES(powf(x[lane], y[lane])) : blend(x == 0, splat(0), exponential(exponent));
}

// To the nearest integer, halves away from zero, as the format's quantization asks.
INLINE ivec round_away(vec x) { return __builtin_convertvector(x + with_sign_of(splat(0.49999997f), x), ivec); }
