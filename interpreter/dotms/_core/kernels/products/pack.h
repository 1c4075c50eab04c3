// Lay a matrix out in the order in which the microkernel reads it.
#pragma once

#include "../transpose.h"
#include "multiply.h"

// One panel, padded with zeros to whole vectors. One of the two strides is 1.
static void pack_panel(const word *x, word *y, i64 depth, i64 columns, i64 depth_stride, i64 column_stride) {
  const i64 width = round_up(columns, LANES);
  if (column_stride == 1) {
    for (i64 k = 0; k < depth; k++) {
      EACH_VECTOR(i, n, columns, store(y + k * width + i, load_some(x + k * depth_stride + i, n)));
    }
    return;
  }
  if (columns < width) memset(y, 0, depth * width * sizeof(word));
  transpose_words(x, column_stride, y, width, columns, depth);
}

static void pack_columns(const word *x, word *y, i64 depth, Range columns, i64 depth_stride, i64 column_stride,
                         i64 vectors) {
  for (i64 column = columns.begin; column < columns.end; column += vectors * LANES) {
    const i64 count = lesser(vectors * LANES, columns.end - column);
    pack_panel(x + column * column_stride, y + column * depth, depth, count, depth_stride, column_stride);
  }
}

static void pack(const Pack *s, Task task) {
  const i64 task_columns = s->task_panels * s->vectors * LANES, pieces = divide_up(s->columns, task_columns);
  const i64 batch = task.index / pieces;
  pack_columns(s->x + batch * s->x_batch, s->y + batch * packed_size(s->depth, s->columns), s->depth,
               piece(task.index % pieces, task_columns, s->columns), s->depth_stride, s->column_stride, s->vectors);
}
