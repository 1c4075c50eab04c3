// Weights that are held in fewer than 32 bits. A few rows expand them in registers, and more rows in scratch.
// Every panel is CODE_WIDTH wide and has an even depth. Two steps of 4-bit codes share a byte: the first in its low
// half, plus 8, and the second in its high half.
#pragma once

#include "multiply.h"

#define CODE_WIDTH (USUAL_VECTORS * LANES)
#define FEW_ROWS 4
#define SHORT_SUM 32  // Sums restart this often: coarse weights make a network magnify rounding errors.
#define LARGEST_STREAMED 0x1p64f  // Scaling comes after the sum, which must not overflow before it.

// Run the body with a constant `known` that equals the format.
#define WITH_FORMAT(format, known, ...)                                     \
  UNROLLED for (int known = BFLOAT16_CODES; known <= INT4_CODES; known++) { \
    if (known == (format)) __VA_ARGS__;                                     \
  }

INLINE int step_bytes(enum Format format) {
  return CODE_WIDTH * (format == INT4_CODES ? 4 : format == INT8_CODES ? 8 : 16) / 8;
}

INLINE const char *code_panel(const word *weights, i64 depth, i64 column, enum Format format) {
  return (const char *)weights + column / CODE_WIDTH * round_up(depth, 2) * step_bytes(format);
}

// Vector `v` of the two steps that start at `p`, less the zero point.
INLINE void load_two(vec *two, const char *p, int v, vec zero_point, enum Format format) {
  if (format == INT4_CODES) {
    const ivec both = widen(p + v * LANES);
    two[0] = to_float(both & 15) - (zero_point + 8), two[1] = to_float(both >> 4) - zero_point;
    return;
  }
  UNROLLED for (int i = 0; i < 2; i++) {
    const char *at = p + i * step_bytes(format) + v * step_bytes(format) / USUAL_VECTORS;
    if (format == BFLOAT16_CODES) two[i] = (vec)((uvec)widen_int16(at) << 16);
    else if (format == FLOAT16_CODES) two[i] = widen_float16(at);
    else two[i] = to_float(format == INT16_CODES ? widen_int16(at) : widen(at)) - zero_point;
  }
}

INLINE void expand_panel(const Codes *c, const char *p, i64 depth, i64 column, float *y, int vectors,
                         enum Format format) {
  vec zero_points[USUAL_VECTORS], scales[USUAL_VECTORS], offsets[USUAL_VECTORS], two[2];
  UNROLLED for (int v = 0; v < USUAL_VECTORS; v++) {
    const i64 at = column + v * LANES;
    zero_points[v] = load(c->zero_points + at), scales[v] = load(c->scales + at), offsets[v] = load(c->offsets + at);
  }
  for (i64 k = 0; k < depth; k += 2, p += 2 * step_bytes(format)) {
    stream(p, 2 * step_bytes(format));
    UNROLLED for (int v = 0; v < USUAL_VECTORS; v++) {
      if (v >= vectors) continue;
      load_two(two, p, v, zero_points[v], format);
      UNROLLED for (int i = 0; i < 2; i++) store(y + ((k + i) * vectors + v) * LANES, two[i] * scales[v] + offsets[v]);
    }
  }
}

// Into the float panels that `multiply` reads. An odd depth writes one step more.
OUT_OF_LINE void expand_columns(const Codes *c, const word *weights, i64 depth, Range columns, float *y) {
  for (i64 column = columns.begin; column < columns.end; column += CODE_WIDTH, y += depth * CODE_WIDTH) {
    const int vectors = lesser(USUAL_VECTORS, divide_up(columns.end - column, LANES));
    const char *panel = code_panel(weights, depth, column, c->format);
    WITH_FORMAT(c->format, format, expand_panel(c, panel, depth, column, y, vectors, format));
  }
}

// A single row has too few sums to hide the latency of a multiply-add, so its odd steps get sums of their own.
INLINE void add_steps(vec *sums, const Product *m, const char *p, i64 k, int steps, const vec *zero_points, int rows,
                      enum Format format) {
  vec two[2];
  UNROLLED for (int v = 0; v < USUAL_VECTORS; v++) {
    load_two(two, p, v, zero_points[v], format);
    UNROLLED for (int i = 0; i < steps; i++) {
      UNROLLED for (int r = 0; r < rows; r++) {
        sums[(rows == 1 ? i : r) * USUAL_VECTORS + v] += m->a[r * m->a_stride + k + i] * two[i];
      }
    }
  }
}

INLINE void stream_panel(const Product *m, const Codes *c, i64 column, const float *row_sums, vec *totals, int rows,
                         enum Format format) {
  vec zero_points[USUAL_VECTORS];
  UNROLLED for (int v = 0; v < USUAL_VECTORS; v++) zero_points[v] = load(c->zero_points + column + v * LANES);
  UNROLLED for (int i = 0; i < rows * USUAL_VECTORS; i++) totals[i] = (vec){0};
  const char *p = code_panel(m->b, m->depth, column, format);
  for (i64 k = 0, depth = m->depth; k < depth;) {
    vec sums[FEW_ROWS * USUAL_VECTORS] = {0};
    for (const i64 end = lesser(k + SHORT_SUM, depth) - 1; k < end; k += 2, p += 2 * step_bytes(format)) {
      stream(p, 2 * step_bytes(format));
      add_steps(sums, m, p, k, 2, zero_points, rows, format);
    }
    if (k + 1 == depth) add_steps(sums, m, p, k++, 1, zero_points, rows, format);
    UNROLLED for (int i = 0; i < rows * USUAL_VECTORS; i++) {
      totals[i] += rows == 1 ? sums[i] + sums[USUAL_VECTORS + i] : sums[i];
    }
  }
  UNROLLED for (int i = 0; i < rows * USUAL_VECTORS; i++) {
    const i64 at = column + i % USUAL_VECTORS * LANES;
    totals[i] = totals[i] * load(c->scales + at) + row_sums[i / USUAL_VECTORS] * load(c->offsets + at);
  }
}

// The product of a few rows, with no scratch. Returns false, having done nothing, if they do not suit it.
OUT_OF_LINE bool multiply_streaming(const Product *m, const Codes *c) {
  if (m->rows > FEW_ROWS || m->depth > SHORT_SUM * LONGEST_SUM) return false;
  float row_sums[FEW_ROWS];
  for (i64 r = 0; r < m->rows; r++) {
    vec sum = {0}, size = {0};
    EACH_VECTOR(i, n, m->depth, {
      const vec x = load_some(m->a + r * m->a_stride + i, n);
      sum += x, size += absolute(x);
    });
    if (!(lane_sum(size) < LARGEST_STREAMED)) return false;
    row_sums[r] = lane_sum(sum);
  }
  const Epilogue *e = m->epilogue;
  for (i64 column = m->columns.begin; column < m->columns.end; column += CODE_WIDTH) {
    vec results[FEW_ROWS * USUAL_VECTORS];
    UNROLLED for (int rows = 1; rows <= FEW_ROWS; rows++) {
      if (rows == m->rows) WITH_FORMAT(c->format, format, stream_panel(m, c, column, row_sums, results, rows, format));
    }
    const Panel ending = {.y = m->y + 4 * column, .y_stride = m->y_stride, .residual_stride = m->residual_stride,
                          .columns = lesser(CODE_WIDTH, m->columns.end - column), .low = e->low, .high = e->high,
                          .bias = e->bias ? e->bias + column : NULL,
                          .residual = m->residual ? m->residual + column : NULL};
    finish_ragged(&ending, results, 0, m->rows, USUAL_VECTORS, false);
  }
  const i64 first = m->columns.begin;
  activate(e, (float *)m->y + first, m->rows, m->y_stride, first, m->columns.end - first);
  return true;
}

INLINE vec terms_at(const GatherCodes *s, const float *terms, i64 row, i64 column) {
  return s->is_by_row ? splat(terms[row]) : load(terms + column);
}

static void gather_codes(const GatherCodes *s, Task task) {
  const Codes *c = &s->codes;
  const Range items = piece(task.index, s->task_items, s->count);
  for (i64 item = items.begin; item < items.end; item++) {
    const i64 k = s->indices[item] + (s->indices[item] < 0 ? s->depth : 0);
    float *y = s->y + item * s->columns;
    if (k < 0 || k >= s->depth) {
      memset(y, 0, s->columns * sizeof(float));
      continue;
    }
    EACH_VECTOR(i, n, s->columns, {
      const char *p = code_panel(s->weights, s->depth, i, c->format) + (k - k % 2) * step_bytes(c->format);
      vec two[2];
      load_two(two, p, i % CODE_WIDTH / LANES, terms_at(s, c->zero_points, k, i), c->format);
      store_some(y + i, two[k % 2] * terms_at(s, c->scales, k, i) + terms_at(s, c->offsets, k, i), n);
    });
  }
}
