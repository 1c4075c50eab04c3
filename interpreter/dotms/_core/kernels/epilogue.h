// What follows a sum: a clamp while it is in a register, and any costlier function once it is stored but still in L1.
#pragma once

#include "maths.h"

INLINE vec evaluate(enum Function function, vec x, vec alpha) {
  switch (function) {
    case IDENTITY: return x;
    case LEAKY_RELU:
    case PRELU: return blend(x > 0, x, x * alpha);
    case ELU: return blend(x > 0, x, alpha * exp_minus_one(at_most(0, x)));
    case SIGMOID: return sigmoid(x);
    case TANH: return hyperbolic_tangent(x);
    case SWISH: return x * sigmoid(x);
    case HSIGMOID: return at_most(1, at_least(0, (x + 3) * (1.0f / 6)));
    case HSWISH: return x * at_most(1, at_least(0, (x + 3) * (1.0f / 6)));
    case GELU: return gelu(x);
    case GELU_TANH: return x * sigmoid(x * (1.59576912f + 0.0713548163f * x * x));
    case ABS: return absolute(x);
    case SQRT: return square_root(x);
    case RSQRT: return 1 / square_root(x);
    case EXP: return exponential(x);
    case ERF: return error_function(x);
    case LOG: return logarithm(x);
    case LOG1P: return logarithm_of_one_plus(x);
    case SIN: return sine(x, 0);
    case COS: return sine(x, 1);
    case TAN: return BY_LANES(tanf(x[lane]));
    case ASIN: return BY_LANES(asinf(x[lane]));
    case ATAN: return BY_LANES(atanf(x[lane]));
    case FLOOR: return round_down(x);
    case CEIL: return -round_down(-x);
    case ROUND: return round_even(x);
  }
  return x;
}

// Apply a function to a block of rows. `slopes` is only read for PRELU.
OUT_OF_LINE void apply_function(enum Function function, const float *x, float *y, i64 rows, i64 stride, i64 columns,
                                float alpha, const float *slopes) {
  if (stride == columns && function != PRELU) columns *= rows, rows = 1;
  switch (function) {
#define CASE(F)                                                                                       \
  case F:                                                                                             \
    for (i64 row = 0; row < rows; row++, x += stride, y += stride)                                    \
      EACH_VECTOR(i, n, columns, {                                                                    \
        vec parameter = F == PRELU ? load_some(slopes + i, n) : splat(alpha);                         \
        store_some(y + i, evaluate(F, load_some(x + i, n), parameter), n);                            \
      });                                                                                             \
    break;
    CASE(IDENTITY) CASE(LEAKY_RELU) CASE(PRELU) CASE(ELU) CASE(SIGMOID) CASE(TANH) CASE(SWISH) CASE(HSIGMOID)
    CASE(HSWISH) CASE(GELU) CASE(GELU_TANH) CASE(ABS) CASE(SQRT) CASE(RSQRT) CASE(EXP) CASE(ERF) CASE(LOG)
    CASE(LOG1P) CASE(SIN) CASE(COS) CASE(TAN) CASE(ASIN) CASE(ATAN) CASE(FLOOR) CASE(CEIL) CASE(ROUND)
#undef CASE
  }
}

// Apply the epilogue's function in place, to a block whose first column is `column` of the layer.
INLINE void activate(const Epilogue *e, float *y, i64 rows, i64 stride, i64 column, i64 columns) {
  if (e->function == IDENTITY) return;
  apply_function(e->function, y, y, rows, stride, columns, e->alpha, e->slopes ? e->slopes + column : NULL);
}

INLINE vec clamp(vec x, float low, float high) { return at_most(high, at_least(low, x)); }

// Clamp some vectors, skipping an open end: minimum and maximum compete with the multiplications for their units.
INLINE void clamp_all(vec *sums, int count, float low, float high) {
  if (low != -INFINITY) UNROLLED for (int i = 0; i < count; i++) sums[i] = at_least(low, sums[i]);
  if (high != INFINITY) UNROLLED for (int i = 0; i < count; i++) sums[i] = at_most(high, sums[i]);
}

INLINE vec bias_at(const Epilogue *e, i64 column, i64 n) { return e->bias ? load_some(e->bias + column, n) : (vec){0}; }
