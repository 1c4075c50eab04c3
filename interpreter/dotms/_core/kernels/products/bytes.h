// Products of int8 rows and int8 matrices whose scales are known only at run time. The matrices are always in quads.
//
// Without VNNI, AVX2 has a fast product of bytes, but its sums of two saturate at 16 bits. They cannot if each input is
// from 0 to 128. Most of a row usually lies that close together, so it is shifted there (SMALL_QUADS), and the few
// outliers are added one by one. With too many of those, both operands are split into PAIRS. The sums are the same.
#pragma once

#include "codes.h"

#define LARGEST_SMALL 128

enum { ZERO_POINTS, SCALES, OFFSETS, SUMS, TERM_ROWS };  // As in codes.py.

typedef uint8_t bytes __attribute__((vector_size(4 * LANES)));
typedef int16_t halves __attribute__((vector_size(4 * LANES)));

// A computed matrix, into the panels and terms that `dynamic_gemm` reads.
static void pack_bytes(const PackBytes *shared, Task task) {
  const PackBytes s = *shared;
  const i64 words = divide_up(s.depth, 4), pitch = round_up(s.columns, CODE_WIDTH);
  const char *x = s.x + task.index * s.depth * s.columns;
  float *terms = s.terms + task.index * TERM_ROWS * pitch;
  for (i64 column = 0; column < pitch; column += LANES) {
    const i64 n = lesser(LANES, s.columns - column), within = column % CODE_WIDTH;
    word *y = s.y + (task.index * pitch + column - within) * words + within;
    ivec sums = {0};
    for (i64 k = 0; k < s.depth; k += 4, y += CODE_WIDTH) {
      uvec joined = {0};
      for (int i = 0; i < lesser(4, s.depth - k) && n > 0; i++) {
        const ivec step = widen_some(x + (k + i) * s.columns + column, n);
        sums += step, joined |= ((uvec)step & 255) << 8 * i;
      }
      store(y, (vec)joined);
    }
    store(terms + SUMS * pitch + column, to_float(sums));
    for (i64 i = column; i < column + LANES; i++) {
      const i64 record = task.index * s.record_batch + lesser(i, s.columns - 1) * s.record_stride;
      terms[ZERO_POINTS * pitch + i] = s.zero_points[record], terms[SCALES * pitch + i] = s.scales[record];
    }
  }
}

// dynamic.py gives each of these two its room.
typedef struct {
  float scale, zero_point, sum;  // The sum is of the steps less their zero point.
  int32_t shift;                 // What is added to each step, and so to `zero_point`.
  int32_t outlier_count;
} RowTerms;

typedef struct {
  uint32_t start, choice, factors;  // Its quads in a panel, a 1 in its own byte, and its value as two int16.
} Outlier;

// The rows that meet each panel in turn, in scratch.
typedef struct {
  enum Arithmetic arithmetic;
  word *words;
  i64 rows, depth;  // In words.
  RowTerms *terms;
  Outlier *outliers;  // Of one row after another.
} Block;

INLINE RowTerms terms_of_row(const DynamicGemm *s, i64 row) {
  ivec sums = {0};
  int32_t sum = 0;
  EACH_VECTOR(i, n, s->depth, sums += widen_some(s->x + row * s->depth + i, n));
  for (int lane = 0; lane < LANES; lane++) sum += sums[lane];
  const int32_t centring = greater(1, lesser(128, LARGEST_SMALL / 2 - sum / (int32_t)s->depth));
  const int32_t shift = s->arithmetic == QUADS ? QUAD_OFFSET : centring;
  const float zero_point = s->zero_points[row * s->record_stride];
  return (RowTerms){s->scales[row * s->record_stride], zero_point + shift, sum - zero_point * s->depth, shift, 0};
}

// Up to `n` bytes, then zeros.
INLINE vec load_bytes(const char *p, i64 n) {
  if (n >= (i64)sizeof(vec)) return load(p);
  vec some = {0};
  memcpy(&some, p, n);
  return some;
}

// A line of PAIRS has the even bytes of all its quads, and then the odd ones.
INLINE halves even_bytes(vec quads) { return (halves)((uvec)quads << 8) >> 8; }
INLINE halves odd_bytes(vec quads) { return (halves)quads >> 8; }

INLINE void write_pairs(const DynamicGemm *s, const char *x, Block *b) {
  b->arithmetic = PAIRS, b->depth = 2 * s->words;
  for (i64 row = 0; row < b->rows; row++, x += s->depth) {
    word *even = b->words + row * b->depth, *odd = even + s->words;
    const int16_t shift = b->terms[row].shift;
    EACH_VECTOR(i, n, s->words, {
      const vec quads = load_bytes(x + 4 * i, s->depth - 4 * i);
      store_some(even + i, (vec)(even_bytes(quads) + shift), n);
      store_some(odd + i, (vec)(odd_bytes(quads) + shift), n);
    });
  }
}

INLINE void split_panel(const word *quads, i64 size, word *pairs) {
  for (i64 i = 0; i < size; i += CODE_WIDTH) {
    stream(quads + i, CODE_WIDTH * sizeof(word));
    UNROLLED for (int v = 0; v < CODE_WIDTH; v += LANES) {
      const vec both = load(quads + i + v);
      store(pairs + i + v, (vec)even_bytes(both)), store(pairs + size + i + v, (vec)odd_bytes(both));
    }
  }
}

// Returns false if there are too many outliers. With a shift from 1 to 128, a negative step wraps to above 128, so it
// is found with the large ones; and the zeros after a row are small.
INLINE bool write_quads(const DynamicGemm *s, const char *x, Block *b, enum Arithmetic arithmetic) {
  i64 count = 0;
  for (i64 row = 0; row < b->rows; row++, x += s->depth) {
    const uint8_t shift = b->terms[row].shift;
    const i64 earlier = count;
    EACH_VECTOR(i, n, s->words, {
      bytes steps = (bytes)load_bytes(x + 4 * i, s->depth - 4 * i) + shift;
      if (arithmetic == SMALL_QUADS) {
        const bytes is_outlier = (bytes)(steps > LARGEST_SMALL);
        for (unsigned bits = byte_bits((vec)is_outlier); bits; bits &= bits - 1) {
          if (count == s->most_outliers) return false;
          const i64 step = 4 * i + __builtin_ctz(bits);
          const uint16_t value = (int8_t)x[step] + shift;
          b->outliers[count++] = (Outlier){step / 4 * CODE_WIDTH, 1u << step % 4 * 8, value * 0x10001u};
        }
        steps &= ~is_outlier;
      }
      store_some(b->words + row * s->words + i, (vec)steps, n);
    });
    b->terms[row].outlier_count = count - earlier;
  }
  b->arithmetic = arithmetic, b->depth = s->words;
  return true;
}

OUT_OF_LINE Block prepare_block(const DynamicGemm *s, Range rows, char *scratch) {
  Block b = {.words = (word *)scratch, .rows = rows.end - rows.begin, .terms = (RowTerms *)(scratch + s->rows_at),
             .outliers = (Outlier *)(scratch + s->outliers_at)};
  for (i64 row = 0; row < b.rows; row++) b.terms[row] = terms_of_row(s, rows.begin + row);
  const char *x = s->x + rows.begin * s->depth;
  if (s->arithmetic == QUADS) write_quads(s, x, &b, QUADS);
  else if (!HAS_SMALL_QUADS || !write_quads(s, x, &b, SMALL_QUADS)) write_pairs(s, x, &b);
  return b;
}

INLINE void add_outliers(const Block *b, const word *panel, vec *sums) {
  const Outlier *o = b->outliers;
  for (const RowTerms *r = b->terms, *end = r + b->rows; r < end; r++, sums += USUAL_VECTORS) {
    if (!r->outlier_count) continue;
    vec first = sums[0], second = sums[1];
    FEW_TURNS for (const Outlier *last = o + r->outlier_count; o < last; o++) {
      first = add_chosen_bytes(first, load(panel + o->start), o->choice, o->factors);
      second = add_chosen_bytes(second, load(panel + o->start + LANES), o->choice, o->factors);
    }
    sums[0] = first, sums[1] = second;
  }
}

// From one panel's integer sums to the floats of a block. `terms` are at the panel's first column.
INLINE void finish_integers(const DynamicGemm *s, const Block *b, const vec *sums, const float *terms, i64 first_row,
                            i64 column, i64 width) {
  const Epilogue e = s->epilogue;
  const i64 pitch = round_up(s->columns, CODE_WIDTH), stride = s->columns, start = first_row * stride + column;
  const RowTerms *first = b->terms, *end = first + b->rows;
  float *y = s->y;
  EACH_VECTOR(i, n, width, {
    const vec column_sums = load(terms + SUMS * pitch + i), zero_points = load(terms + ZERO_POINTS * pitch + i);
    const vec scales = load(terms + SCALES * pitch + i), bias = bias_at(&e, column + i, n), *sum = sums + i / LANES;
    i64 at = start + i;
    for (const RowTerms *r = first; r < end; r++, sum += USUAL_VECTORS, at += stride) {
      const vec steps = to_float((ivec)*sum) - r->zero_point * column_sums;
      vec real = (steps - r->sum * zero_points) * scales * r->scale + bias;
      if (e.residual) real += load_some(e.residual + at, n);
      store_some(y + at, clamp(real, e.low, e.high), n);
    }
  });
  activate(&e, y + start, b->rows, stride, column, width);
}

static void dynamic_gemm(const DynamicGemm *s, Task task) {
  const i64 row_pieces = divide_up(s->rows, s->task_rows), column_pieces = divide_up(s->columns, s->task_columns);
  const i64 batch = task.index / (row_pieces * column_pieces), pitch = round_up(s->columns, CODE_WIDTH);
  const Range rows = piece(task.index / column_pieces % row_pieces, s->task_rows, s->rows);
  const Range columns = piece(task.index % column_pieces, s->task_columns, s->columns);
  const i64 panel_size = CODE_WIDTH * s->words;
  vec *sums = (vec *)(task.scratch + s->sums_at);
  word *pairs = (word *)(task.scratch + s->panel_at);
  for (i64 row = rows.begin; row < rows.end; row += s->block_rows) {
    const i64 first = batch * s->rows + row, count = lesser(s->block_rows, rows.end - row);
    const Block b = prepare_block(s, (Range){first, first + count}, task.scratch);
    const Tiling tiling = tiling_of(count, USUAL_VECTORS);
    for (i64 column = columns.begin; column < columns.end; column += CODE_WIDTH) {
      const word *quads = s->weights + (batch * pitch + column) * s->words;
      Panel p = {.a = b.words, .a_stride = b.depth, .b = quads, .depth = b.depth, .y = (char *)sums,
                 .columns = CODE_WIDTH, .streams = b.arithmetic != PAIRS, .ahead = (const char *)(quads + panel_size),
                 .ahead_step = count > FEW_ROWS ? divide_up(8 * CODE_WIDTH, tiling.taller + tiling.others) : 0};
      if (b.arithmetic == PAIRS) split_panel(quads, panel_size, pairs), p.b = pairs;
      if (count > FEW_ROWS) {
        for (i64 i = first; i < first + count; i++) prefetch(s->y + i * s->columns + column, CODE_WIDTH);
      }
      run_panel(&p, tiling, USUAL_VECTORS, b.arithmetic);
      if (HAS_SMALL_QUADS && b.arithmetic == SMALL_QUADS) add_outliers(&b, quads, sums);
      const i64 width = lesser(CODE_WIDTH, columns.end - column);
      finish_integers(s, &b, sums, s->terms + batch * TERM_ROWS * pitch + column, first, column, width);
    }
  }
}
