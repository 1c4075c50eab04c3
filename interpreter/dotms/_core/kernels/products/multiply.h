// A block of rows times a range of a packed matrix's columns: the loop over panels that every product shares.
#pragma once

#include "tile.h"

// `y`, the residual and the epilogue's vectors start at the layer's column 0; `columns` starts on a panel.
typedef struct {
  const word *a, *b;
  char *y;
  const float *residual;
  const Epilogue *epilogue;
  i64 a_stride, y_stride, residual_stride, rows, depth, block_depth, vectors;
  Range columns;
  i64 next_rows;  // How many follow these in A, and are the next to meet the same columns.
  bool is_large;  // Whether to prefetch them and the output.
  bool streams;
  const char *ahead;  // What to prefetch, if not the next panel of `b`.
  enum Arithmetic arithmetic;
} Product;

#define LONGEST_SUM 8192  // Sums restart at least this often, which keeps their rounding error small.
#define ACTIVATED_COLUMNS 128  // At a time: long enough rows for the function, few enough to be still in cache.

static const Epilogue NO_EPILOGUE = {.low = -INFINITY, .high = INFINITY};

// Panels are `vectors` wide, except that the last has only as many vectors as its columns need.
INLINE i64 packed_size(i64 depth, i64 columns) { return depth * round_up(columns, LANES); }

// One slice of the depth. Until the last, partial sums wait in `y`.
INLINE void multiply_slice(const Product *m, Range slice) {
  const bool is_first = slice.begin == 0, is_last = slice.end == m->depth, is_int8 = m->arithmetic != FLOATS;
  const Epilogue *e = is_last ? m->epilogue : &NO_EPILOGUE;
  const i64 width = m->vectors * LANES;
  Tiling tiling = tiling_of(m->rows, m->vectors);
  const int tiles = tiling.taller + tiling.others;
  Panel p = {.a = m->a + slice.begin, .a_stride = m->a_stride, .y_stride = m->y_stride,
             .residual_stride = is_first ? m->residual_stride : m->y_stride, .depth = slice.end - slice.begin,
             .zero_point = e->zero_point, .low = e->low, .high = e->high, .streams = m->streams,
             .ahead_step = divide_up(8 * width, tiles)};
  Forerunner next_a;
  if (m->is_large) {
    const i64 turns = tiles * divide_up(m->columns.end - m->columns.begin, width);
    next_a = forerunner(m->a + m->rows * m->a_stride, is_last ? m->next_rows * m->a_stride : 0, turns);
    p.next_a = &next_a;
  }
  for (i64 column = m->columns.begin, activated = column; column < m->columns.end; column += width) {
    p.columns = lesser(width, m->columns.end - column);
    const i64 vectors = divide_up(p.columns, LANES);
    if (vectors != m->vectors) tiling = tiling_of(m->rows, vectors);
    p.b = m->b + column * m->depth + slice.begin * vectors * LANES;
    const bool starts_over = column + width >= m->columns.end && (!is_last || m->next_rows);
    p.ahead = (const char *)(starts_over ? m->b + m->columns.begin * m->depth + (is_last ? 0 : slice.end * width)
                                         : p.b + vectors * LANES * m->depth);
    if (m->ahead) p.ahead = m->ahead;
    p.y = m->y + column * (is_int8 ? 1 : 4);
    p.bias = e->bias ? e->bias + column : NULL;
    p.scales = e->scales ? e->scales + column : NULL;
    p.residual = !is_first ? (const float *)p.y : m->residual ? m->residual + column : NULL;
    run_panel(&p, tiling, vectors, m->arithmetic);
    const i64 done = column + p.columns;
    if (done - activated >= ACTIVATED_COLUMNS || done == m->columns.end) {
      activate(e, (float *)m->y + activated, m->rows, m->y_stride, activated, done - activated);
      activated = done;
    }
  }
}

OUT_OF_LINE void multiply(const Product *m) {
  const i64 step = m->block_depth && m->rows > MOST_ROWS ? m->block_depth
                   : m->arithmetic == FLOATS           ? LONGEST_SUM
                                                       : m->depth;
  for (i64 k = 0; k < m->depth; k += step) multiply_slice(m, (Range){k, lesser(k + step, m->depth)});
}
