// Matrix products and convolutions, float and int8.
#pragma once

#include "codes.h"
#include "patches.h"
#include "sparse.h"

#define CACHED_FLOATS (64 * 1024)
#define SHALLOWEST_PREFETCHING 64  // A shallower tile has no time to spare.

// Where the block's rows of A are: in place, or prepared in scratch. Sets `a` and `a_stride`.
INLINE void find_rows(const Gemm *s, const char *x, Range rows, char *scratch, Product *m) {
  m->a = (const word *)scratch, m->a_stride = s->depth;
  if (s->arithmetic == FLOATS) {
    if (s->gathers) gather_patches(s, x, rows, scratch, s->depth * sizeof(word));
    else m->a = (const word *)x + rows.begin * s->x_stride, m->a_stride = s->x_stride;
    return;
  }
  // Python makes int8 rows that are not whole words go through the gather, which pads them.
  const i64 row_bytes = s->depth * (s->arithmetic == PAIRS ? 2 : 4);
  char *patches = scratch + s->patches_at;
  if (s->gathers) gather_patches(s, x, rows, patches, row_bytes);
  const char *bytes = s->gathers ? patches : x + rows.begin * row_bytes;
  if (s->arithmetic == QUADS && !QUAD_OFFSET) m->a = (const word *)bytes;
  else prepare_integers(bytes, scratch, m->rows * row_bytes, s->arithmetic);
}

INLINE void multiply_words(const Gemm *s, Product *m, char *scratch) {
  if (s->weight_sum && isfinite(*s->weight_sum)) {
    m->columns.begin = multiply_sparse(m, (vec *)(scratch + s->waiting_at), (Mask *)(scratch + s->masks_at));
  }
  if (m->columns.begin < m->columns.end) multiply(m);
}

// Expand a few panels at a time, while the tiles fetch the codes of the next.
static void multiply_codes(const Gemm *s, const Product *whole, char *scratch) {
  if (multiply_streaming(whole, &s->codes)) return;
  float *panels = (float *)(scratch + s->panels_at);
  for (i64 column = whole->columns.begin; column < whole->columns.end; column += s->expanded_columns) {
    Product m = *whole;
    m.columns = (Range){column, lesser(whole->columns.end, column + s->expanded_columns)};
    expand_columns(&s->codes, whole->b, s->depth, m.columns, panels);
    m.b = panels - column * s->depth, m.streams = false;
    m.ahead = code_panel(whole->b, s->depth, m.columns.end, s->codes.format);
    if (m.columns.end < whole->columns.end) m.next_rows = 0;
    multiply_words(s, &m, scratch);
  }
}

// Compute some rows and columns from `x`. `y` and `residual` are at the first of those rows.
static void gemm_block(const Gemm *s, const char *x, const word *weights, const Epilogue *epilogue, Range rows,
                       Range columns, char *y, const float *residual, char *scratch) {
  Product m = {.b = weights, .epilogue = epilogue, .y_stride = s->y_stride, .residual_stride = s->y_stride,
               .depth = s->depth, .block_depth = s->block_depth, .vectors = s->vectors, .arithmetic = s->arithmetic,
               .streams = s->streams,
               .is_large = s->depth >= SHALLOWEST_PREFETCHING && s->rows * (s->depth + s->columns) > CACHED_FLOATS};
  const bool is_contiguous = s->arithmetic == FLOATS && !s->gathers && s->x_stride == s->depth;
  for (i64 row = rows.begin; row < rows.end; row += s->block_rows) {
    const i64 offset = (row - rows.begin) * s->y_stride;
    m.rows = lesser(s->block_rows, rows.end - row);
    m.y = y + offset * (s->arithmetic == FLOATS ? 4 : 1);
    m.residual = residual ? residual + offset : NULL;
    find_rows(s, x, (Range){row, row + m.rows}, scratch, &m);
    m.columns = columns;
    m.next_rows = is_contiguous ? lesser(s->block_rows, rows.end - row - m.rows) : 0;
    if (s->codes.format) multiply_codes(s, &m, scratch);
    else multiply_words(s, &m, scratch);
  }
}

static void gemm(const Gemm *s, Task task) {
  const i64 row_pieces = divide_up(s->rows, s->task_rows), column_pieces = divide_up(s->columns, s->task_columns);
  const i64 batch = task.index / (row_pieces * column_pieces), item = s->arithmetic == FLOATS ? 4 : 1;
  const Range rows = piece(task.index / column_pieces % row_pieces, s->task_rows, s->rows);
  const Range columns = piece(task.index % column_pieces, s->task_columns, s->columns);
  const i64 offset = batch * s->y_batch + rows.begin * s->y_stride, channel = batch * s->epilogue_batch;
  Epilogue e = s->epilogue;
  if (e.bias) e.bias += channel;
  if (e.scales) e.scales += channel;
  if (e.slopes) e.slopes += channel;
  gemm_block(s, s->x + batch * s->x_batch * item, s->weights + batch * s->weights_batch, &e, rows, columns,
             s->y + offset * item, e.residual ? e.residual + offset : NULL, task.scratch);
}
