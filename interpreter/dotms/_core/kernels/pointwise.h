// Elementwise expressions. A tile of each input is brought to 32-bit lanes, and a short program runs over the tiles,
// so that what lies between its operations stays in L1.
#pragma once
#include "epilogue.h"

#define MOST_SLOTS 48  // The inputs, then the registers.

// One operation on slots. CONSTANT has its bits in `c`.
// FUNCTION has the function in `b` and its parameter's bits in `c`.
typedef struct {
  int32_t operation, is_float, target, a, b, c;
} Statement;

// Consecutive 32-bit elements, or (with a step of 0) one vector that stands for all of them.
typedef struct {
  const word *data;
  i64 step;
} Lanes;

// Some whole rows, or a part of one.
typedef struct {
  i64 rows, columns;
} Tile;

INLINE vec element_of(const Operand *operand, i64 offset) {
  int32_t bits = offset;
  if (operand->type == WORD) memcpy(&bits, operand->data + 4 * offset, sizeof bits);
  else if (operand->type != POSITION) bits = (int8_t)operand->data[offset] & (operand->type == UINT8 ? 255 : -1);
  return (vec)(bits + (ivec){0});
}

// Stores whole vectors: the next row overwrites the excess, and a tile has slack.
static void spread(const Operand *operand, i64 offset, i64 row_step, i64 step, Tile tile, word *to) {
  const char *data = operand->data;
  const int32_t mask = operand->type == UINT8 ? 255 : -1;
#define EACH_ROW(...) for (i64 row = 0; row < tile.rows; row++, offset += row_step, to += tile.columns) __VA_ARGS__
#define EACH_PIECE(value) EACH_ROW(EACH_VECTOR(i, n, tile.columns, store(to + i, (vec)(value))))
  if (!step) EACH_PIECE(element_of(operand, offset));
  else if (operand->type == POSITION) EACH_PIECE((uint32_t)(offset + i * step) + (uvec)lane_numbers() * (uint32_t)step);
  else if (step == 1 && operand->type == WORD) EACH_PIECE(load_some((const word *)data + offset + i, n));
  else if (step == 1) EACH_PIECE(widen_some(data + offset + i, n) & mask);
  else EACH_ROW(for (i64 i = 0; i < tile.columns; i++) to[i] = element_of(operand, offset + i * step)[0]);
#undef EACH_PIECE
#undef EACH_ROW
}

// What a buffer holds, so that an operand which repeats from tile to tile is spread out once.
typedef struct {
  i64 offset;
  Tile tile;
} Held;

INLINE Lanes fetch(const Operand *operand, i64 offset, int last, Tile tile, word *buffer, Held *held) {
  const i64 step = operand->strides[last], row_step = tile.rows == 1 ? step * tile.columns : operand->strides[last - 1];
  const bool is_uniform = !step && !row_step;
  if (operand->type == WORD && step == 1 && row_step == tile.columns) return (Lanes){(word *)operand->data + offset, 1};
  if (is_uniform) tile = (Tile){1, 1};
  if (held->offset != offset || held->tile.columns != tile.columns || held->tile.rows < tile.rows) {
    spread(operand, offset, row_step, step, tile, buffer);
    *held = (Held){offset, tile};
  }
  return (Lanes){buffer, !is_uniform};
}

INLINE vec combine_floats(enum Operation operation, vec a, vec b, vec c) {
  switch (operation) {
    case CONVERT: return (vec)__builtin_convertvector(a, ivec);
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case DIVIDE: return a / b;
    case REMAINDER: return BY_LANES(fmodf(a[lane], b[lane]));
    case POWER: return power(a, b);
    case MAXIMUM: return strict_maximum(a, b);
    case MINIMUM: return strict_minimum(a, b);
    case CLAMP: return minimum(c, maximum(b, a));
    case EQUAL: return (vec)((a == b) & 1);
    case NOT_EQUAL: return (vec)((a != b) & 1);
    case LESS: return (vec)((a < b) & 1);
    case LESS_EQUAL: return (vec)((a <= b) & 1);
    default: return a;
  }
}

// Doubles hold int32 exactly, and their quotient truncates rightly. The program itself refuses a divisor of 0.
INLINE ivec quotient(ivec a, ivec b) {
  typedef double wide __attribute__((vector_size(8 * LANES)));
  const ivec is_odd_one = (b == 0) | (b == -1), divisor = (ivec)blend(is_odd_one, (vec)(1 + (ivec){0}), (vec)b);
  const wide exact = __builtin_convertvector(a, wide) / __builtin_convertvector(divisor, wide);
  const ivec truncated = __builtin_convertvector(exact, ivec);
  return (ivec)blend(is_odd_one, (vec)-(uvec)a, (vec)truncated);
}

INLINE vec combine_integers(enum Operation operation, vec a_bits, vec b_bits, vec c_bits) {
  const ivec a = (ivec)a_bits, b = (ivec)b_bits;
  switch (operation) {
    case CONVERT: return to_float(a);
    case ADD: return (vec)((uvec)a + (uvec)b);
    case SUBTRACT: return (vec)((uvec)a - (uvec)b);
    case MULTIPLY: return (vec)((uvec)a * (uvec)b);
    case DIVIDE: return (vec)quotient(a, b);
    case REMAINDER: return (vec)((uvec)a - (uvec)quotient(a, b) * (uvec)b);
    case MAXIMUM: return blend(a > b, a_bits, b_bits);
    case MINIMUM: return blend(a < b, a_bits, b_bits);
    case EQUAL: return (vec)((a == b) & 1);
    case NOT_EQUAL: return (vec)((a != b) & 1);
    case LESS: return (vec)((a < b) & 1);
    case LESS_EQUAL: return (vec)((a <= b) & 1);
    case AND: return (vec)(a & b);
    case OR: return (vec)(a | b);
    case XOR: return (vec)(a ^ b);
    case CHOOSE: return blend(a != 0, b_bits, c_bits);
    default: return a_bits;
  }
}

// REQUIRE passes `a` on, and is a fault wherever `b` is 0.
OUT_OF_LINE void combine(const Statement *statement, Lanes a, Lanes b, Lanes c, word *y, i64 count, Task task) {
#define CASE(O, is_float, combination)                                                        \
  case 2 * O + is_float:                                                                      \
    EACH_VECTOR(i, n, count, {                                                                \
      const vec p = load_some(a.data + i * a.step, n), q = load_some(b.data + i * b.step, n); \
      if (O == REQUIRE && lane_bits((ivec)first_lanes(q, n, 1) == 0)) *task.fault = true;     \
      store_some(y + i, combination(O, p, q, load_some(c.data + i * c.step, n)), n);          \
    });                                                                                       \
    break;
#define OF_FLOATS(O) CASE(O, 1, combine_floats)
#define OF_INTEGERS(O) CASE(O, 0, combine_integers)
#define OF_BOTH(O) OF_FLOATS(O) OF_INTEGERS(O)
  switch (2 * statement->operation + statement->is_float) {
    OF_BOTH(CONVERT) OF_BOTH(ADD) OF_BOTH(SUBTRACT) OF_BOTH(MULTIPLY) OF_BOTH(DIVIDE) OF_BOTH(REMAINDER)
    OF_BOTH(MAXIMUM) OF_BOTH(MINIMUM) OF_BOTH(EQUAL) OF_BOTH(NOT_EQUAL) OF_BOTH(LESS) OF_BOTH(LESS_EQUAL)
    OF_FLOATS(POWER) OF_FLOATS(CLAMP) OF_INTEGERS(KEEP) OF_INTEGERS(AND) OF_INTEGERS(OR) OF_INTEGERS(XOR)
    OF_INTEGERS(CHOOSE) OF_INTEGERS(REQUIRE)
  }
#undef OF_BOTH
#undef OF_INTEGERS
#undef OF_FLOATS
#undef CASE
}

// What is the same for the whole tile is computed for one vector. A register never holds its statement's operands.
INLINE Lanes perform(const Statement *statement, const Lanes *slots, word *y, i64 count, Task task) {
  if (statement->operation == CONSTANT) return store(y, (vec)(statement->c + (ivec){0})), (Lanes){y, 0};
  const Lanes a = slots[statement->a];
  if (statement->operation == FUNCTION) {
    float alpha;
    memcpy(&alpha, &statement->c, sizeof alpha);
    apply_function(statement->b, a.data, y, 1, 0, a.step ? count : LANES, alpha, NULL);
    return (Lanes){y, a.step};
  }
  const Lanes b = slots[statement->b], c = slots[statement->c];
  const i64 step = a.step | b.step | c.step;
  combine(statement, a, b, c, y, step ? count : LANES, task);
  return (Lanes){y, step};
}

INLINE void run_statements(const Pointwise *s, Lanes *slots, i64 at, i64 count, Task task) {
  const Statement *statement = (const Statement *)s->program, *last = statement + s->length - 1;
  bool varies = false;
  for (int i = 0; i < s->input_count; i++) varies |= slots[i].step;
  for (; statement <= last; statement++) {
    const bool is_output = statement == last && varies && !s->y_is_bytes;
    word *y = is_output ? (word *)s->y + at : (word *)task.scratch + statement->target * (s->tile + LANES);
    slots[statement->target] = perform(statement, slots, y, count, task);
  }
  const Lanes y = slots[last->target];
  if (s->y_is_bytes) {
    EACH_VECTOR(i, n, count, narrow_some(s->y + at + i, (ivec)((uvec)load(y.data + i * y.step) << 24) >> 24, n));
  } else if (!varies) {
    EACH_VECTOR(i, n, count, store_some((word *)s->y + at + i, load(y.data), n));
  }
}

// The rank is at least 2, and the last statement depends on every input.
static void pointwise(const Pointwise *s, Task task) {
  const Range range = piece(task.index, s->task_size, s->size);
  const int last = s->rank - 1;
  const i64 width = s->shape[last], tallest = width < s->tile && width < s->size ? s->tile / width : 1;
  Lanes slots[MOST_SLOTS];
  Held held[sizeof s->inputs / sizeof *s->inputs];
  for (int i = 0; i < s->input_count; i++) held[i] = (Held){0};
  i64 position[6] = {0};
  for (i64 axis = last, rest = range.begin; rest; rest /= s->shape[axis--]) position[axis] = rest % s->shape[axis];
  for (i64 at = range.begin, count; at < range.end; at += count) {
    Tile tile = {1, lesser(s->tile, lesser(width - position[last], range.end - at))};
    if (tile.columns == width && tallest > 1) {
      tile.rows = lesser(tallest, s->shape[last - 1] - position[last - 1]);
      if (tile.rows * width > range.end - at) tile.rows = (range.end - at) / width;
    }
    for (int i = 0; i < s->input_count; i++) {
      i64 offset = 0;
      for (int axis = 0; axis <= last; axis++) offset += position[axis] * s->inputs[i].strides[axis];
      slots[i] = fetch(&s->inputs[i], offset, last, tile, (word *)task.scratch + i * (s->tile + LANES), &held[i]);
    }
    run_statements(s, slots, at, count = tile.rows * tile.columns, task);
    position[last] += tile.columns, position[last - 1] += tile.rows - 1;
    for (int axis = last; axis && position[axis] == s->shape[axis]; axis--) position[axis] = 0, position[axis - 1]++;
  }
}
