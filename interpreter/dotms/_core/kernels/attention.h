// Attention, a block of queries at a time, so that the scores never leave the cache. Heads are read through strides.
#pragma once

#include "pack.h"
#include "rows.h"

INLINE float *head_of(const Heads *heads, i64 batch, i64 head) {
  return heads->data + batch * heads->batch_stride + head * heads->head_stride;
}

// Scale and mask a row of scores, which is padded to whole vectors, and return the largest.
INLINE float mask_row(float *scores, const float *mask, i64 keys, float scale) {
  vec largest = splat(-INFINITY);
  EACH_VECTOR(i, n, keys, {
    const vec score = load(scores + i) * scale + load_some(mask + i, n);
    store(scores + i, score), largest = maximum(first_lanes(score, n, -INFINITY), largest);
  });
  return lane_maximum(largest);
}

// Turn a row of scores into weights that are not yet normalised, and return their sum.
INLINE float weigh_row(float *scores, i64 keys, float largest, float scale) {
  const float factor = scale * LOG2_E;
  vec total = {0};
  EACH_VECTOR(i, n, keys, {
    const vec weight = first_lanes(exp2_bounded(maximum(splat(-127), (load(scores + i) - largest) * factor)), n, 0);
    store(scores + i, weight), total += weight;
  });
  return lane_sum(total);
}

// All maxima come first, so that no row waits for its own.
static void weigh(const Attention *s, float *scores, i64 pitch, const float *mask, i64 rows, float *totals) {
  const i64 keys = s->keys, mask_stride = s->mask.row_stride;
  const float scale = s->scale;
  for (i64 r = 0; r < rows; r++) {
    totals[r] = mask ? mask_row(scores + r * pitch, mask + r * mask_stride, keys, scale)
                     : row_maximum(scores + r * pitch, keys);
  }
  for (i64 r = 0; r < rows; r++) totals[r] = weigh_row(scores + r * pitch, keys, totals[r], mask ? 1 : scale);
}

// Scratch holds the packed keys, the packed values, a block of scores and their sums. The scale is positive.
static void attention(const Attention *s, Task task) {
  const i64 pieces = divide_up(s->queries, s->task_rows), head = task.index / pieces % s->heads;
  const i64 batch = task.index / pieces / s->heads, padded_keys = round_up(s->keys, LANES), pitch = padded_keys + 16;
  const Range queries = piece(task.index % pieces, s->task_rows, s->queries);
  float *keys = (float *)task.scratch, *values = keys + packed_size(s->key_size, s->keys);
  float *scores = values + packed_size(s->keys, s->value_size), *totals = scores + s->block_rows * pitch;
  pack_columns(head_of(&s->k, batch, head), keys, s->key_size, (Range){0, s->keys}, 1, s->k.row_stride,
               USUAL_VECTORS);
  pack_columns(head_of(&s->v, batch, head), values, s->keys, (Range){0, s->value_size}, s->v.row_stride, 1,
               USUAL_VECTORS);
  for (i64 row = queries.begin; row < queries.end; row += s->block_rows) {
    const i64 rows = lesser(s->block_rows, queries.end - row);
    float *y = head_of(&s->y, batch, head) + row * s->y.row_stride;
    multiply(&(Product){.a = head_of(&s->q, batch, head) + row * s->q.row_stride, .a_stride = s->q.row_stride,
                        .b = keys, .y = (char *)scores, .y_stride = pitch, .epilogue = &NO_EPILOGUE, .rows = rows,
                        .depth = s->key_size, .vectors = USUAL_VECTORS, .columns = {0, padded_keys}});
    weigh(s, scores, pitch, s->mask.data ? head_of(&s->mask, batch, head) + row * s->mask.row_stride : NULL, rows,
          totals);
    multiply(&(Product){.a = scores, .a_stride = pitch, .b = values, .y = (char *)y, .y_stride = s->y.row_stride,
                        .epilogue = &NO_EPILOGUE, .rows = rows, .depth = s->keys, .vectors = USUAL_VECTORS,
                        .columns = {0, s->value_size}});
    for (i64 r = 0; r < rows; r++, y += s->y.row_stride) {
      const float factor = 1 / totals[r];
      EACH_VECTOR(i, n, s->value_size, store_some(y + i, load_some(y + i, n) * factor, n));
    }
  }
}
