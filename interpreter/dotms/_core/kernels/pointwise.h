// Elementwise operators with broadcasting. Runs along the last axis are brought to 32-bit lanes, computed and stored.
#pragma once

#include "epilogue.h"

#define RUN 1024  // Elements at a time, so that converted operands stay in L1.

// Consecutive 32-bit elements, or (with a step of 0) one vector that stands for all of them.
typedef struct {
  const word *data;
  i64 step;
} Lanes;

INLINE bool is_byte(i64 type) { return type == INT8 || type == UINT8; }

INLINE Lanes fetch(const Operand *operand, i64 offset, i64 step, i64 count, word *buffer) {
  if (is_byte(operand->type)) {
    const char *bytes = operand->data + offset;
    const int32_t mask = operand->type == UINT8 ? 255 : -1;
    if (step) EACH_VECTOR(i, n, count, store(buffer + i, (vec)(widen_some(bytes + i, n) & mask)));
    else store(buffer, (vec)(((int8_t)*bytes & mask) + (ivec){0}));
    return (Lanes){buffer, step};
  }
  if (step) return (Lanes){(const word *)operand->data + offset, 1};
  int32_t bits;
  memcpy(&bits, operand->data + 4 * offset, sizeof bits);
  store(buffer, (vec)(bits + (ivec){0}));
  return (Lanes){buffer, 0};
}

INLINE vec combine_floats(enum Operation operation, vec a, vec b, vec c) {
  switch (operation) {
    case CONVERT: return (vec)__builtin_convertvector(a, ivec);
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case DIVIDE: return a / b;
    case MAXIMUM: return strict_maximum(a, b);
    case MINIMUM: return strict_minimum(a, b);
    case SQUARED_DIFFERENCE: return (a - b) * (a - b);
    case LEAKY: return blend(a > 0, a, a * b);
    case EQUAL: return (vec)((a == b) & 1);
    case NOT_EQUAL: return (vec)((a != b) & 1);
    case LESS: return (vec)((a < b) & 1);
    case LESS_EQUAL: return (vec)((a <= b) & 1);
    default: return a;
  }
}

INLINE vec combine_integers(enum Operation operation, vec a_bits, vec b_bits, vec c_bits) {
  const ivec a = (ivec)a_bits, b = (ivec)b_bits;
  switch (operation) {
    case CONVERT: return to_float(a);
    case ADD: return (vec)((uvec)a + (uvec)b);
    case SUBTRACT: return (vec)((uvec)a - (uvec)b);
    case MULTIPLY: return (vec)((uvec)a * (uvec)b);
    case MAXIMUM: return blend(a > b, a_bits, b_bits);
    case MINIMUM: return blend(a < b, a_bits, b_bits);
    case EQUAL: return (vec)((a == b) & 1);
    case NOT_EQUAL: return (vec)((a != b) & 1);
    case LESS: return (vec)((a < b) & 1);
    case LESS_EQUAL: return (vec)((a <= b) & 1);
    case BOTH: return (vec)((a != 0) & (b != 0) & 1);
    case EITHER: return (vec)(((a | b) != 0) & 1);
    case CHOOSE: return blend(a != 0, b_bits, c_bits);
    default: return a_bits;
  }
}

static void combine(const Pointwise *s, const Lanes *in, word *y, i64 count) {
  const Lanes a = in[0], b = in[1], c = in[2];
  const float low = s->low, high = s->high;
  const bool is_float = s->inputs[0].type == FLOAT32, clamps = low != -INFINITY || high != INFINITY;
#define EACH_RESULT(expression)                                                                          \
  EACH_VECTOR(i, n, count, {                                                                             \
    const vec p = load_some(a.data + i * a.step, n), q = load_some(b.data + i * b.step, n);              \
    const vec r = load_some(c.data + i * c.step, n);                                                     \
    store_some(y + i, expression, n);                                                                    \
  })
#define CASE(O)                                                                                          \
  case O:                                                                                                \
    if (!is_float) EACH_RESULT(combine_integers(O, p, q, r));                                            \
    else if (clamps) EACH_RESULT(clamp(combine_floats(O, p, q, r), low, high));                          \
    else EACH_RESULT(combine_floats(O, p, q, r));                                                        \
    break;
  switch ((enum Operation)s->operation) {
    CASE(KEEP) CASE(CONVERT) CASE(ADD) CASE(SUBTRACT) CASE(MULTIPLY) CASE(DIVIDE) CASE(MAXIMUM) CASE(MINIMUM)
    CASE(SQUARED_DIFFERENCE) CASE(LEAKY) CASE(EQUAL) CASE(NOT_EQUAL) CASE(LESS) CASE(LESS_EQUAL) CASE(BOTH)
    CASE(EITHER) CASE(CHOOSE)
  }
#undef CASE
#undef EACH_RESULT
}

static void pointwise(const Pointwise *s, Task task) {
  const Range range = piece(task.index, s->task_size, s->size);
  const int last = s->rank - 1;
  // A repeated element must be spread out first.
  const bool only_applies = s->operation == KEEP && s->function != IDENTITY && s->inputs[0].strides[last];
  word buffers[4][RUN] __attribute__((aligned(64)));
  i64 position[6] = {0};
  if (range.begin) {
    for (i64 axis = last, rest = range.begin; axis >= 0; rest /= s->shape[axis--])
      position[axis] = rest % s->shape[axis];
  }
  for (i64 at = range.begin, count; at < range.end; at += count) {
    count = lesser(RUN, lesser(s->shape[last] - position[last], range.end - at));
    Lanes in[3];
    for (int i = 0; i < s->input_count; i++) {
      i64 offset = 0;
      for (int axis = 0; axis <= last; axis++) offset += position[axis] * s->inputs[i].strides[axis];
      in[i] = fetch(&s->inputs[i], offset, s->inputs[i].strides[last], count, buffers[i]);
    }
    for (int i = s->input_count; i < 3; i++) in[i] = in[0];
    word *y = is_byte(s->y_type) ? buffers[3] : (word *)s->y + at;
    if (!only_applies) combine(s, in, y, count);
    if (s->function != IDENTITY)
      apply_function(s->function, only_applies ? in[0].data : y, y, 1, count, count, s->alpha, NULL);
    if (is_byte(s->y_type)) EACH_VECTOR(i, n, count, narrow_some(s->y + at + i, (ivec)load_some(y + i, n), n));
    position[last] += count;
    for (int axis = last; axis && position[axis] == s->shape[axis]; axis--) position[axis] = 0, position[axis - 1]++;
  }
}
