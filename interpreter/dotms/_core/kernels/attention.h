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
  const float factor = scale * LOG2_E, lowest = -127 / factor;
  vec total = {0};
  EACH_VECTOR(i, n, keys, {
    const vec weight = first_lanes(exp2_of_product(maximum(splat(lowest), load(scores + i) - largest), factor), n, 0);
    store(scores + i, weight), total += weight;
  });
  return lane_sum(total);
}

INLINE void prefetch_row(const Heads *heads, i64 batch, i64 head, i64 row, i64 size) {
  for (i64 i = 0; i < size; i += 16) prefetch(head_of(heads, batch, head) + row * heads->row_stride + i, 1);
}

// All maxima come first, so that no row waits for its own. Meanwhile the same rows of the next head are fetched:
// they are short and far apart, which the processor does not foresee.
static void weigh(const Attention *s, float *scores, i64 pitch, const float *mask, Range block, i64 next,
                  float *totals) {
  const i64 rows = block.end - block.begin, batch = next / s->heads, head = next % s->heads;
  const i64 keys = s->keys, mask_stride = s->mask.row_stride;
  const float scale = s->scale;
  for (i64 r = 0; r < rows; r++) {
    totals[r] = mask ? mask_row(scores + r * pitch, mask + r * mask_stride, keys, scale)
                     : row_maximum(scores + r * pitch, keys);
  }
  for (i64 r = 0; r < rows; r++) {
    const i64 row = block.begin + r;
    prefetch_row(&s->q, batch, head, row, s->key_size), prefetch_row(&s->y, batch, head, row, s->value_size);
    prefetch_row(&s->k, batch, head, row, s->key_size), prefetch_row(&s->v, batch, head, row, s->value_size);
    totals[r] = weigh_row(scores + r * pitch, keys, totals[r], mask ? 1 : scale);
  }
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
    weigh(s, scores, pitch, s->mask.data ? head_of(&s->mask, batch, head) + row * s->mask.row_stride : NULL,
          (Range){row, row + rows}, batch * s->heads + head + 1, totals);
    multiply(&(Product){.a = scores, .a_stride = pitch, .b = values, .y = (char *)y, .y_stride = s->y.row_stride,
                        .epilogue = &NO_EPILOGUE, .rows = rows, .depth = s->keys, .vectors = USUAL_VECTORS,
                        .columns = {0, s->value_size}});
    for (i64 r = 0; r < rows; r++, y += s->y.row_stride) {
      const float factor = 1 / totals[r];
      EACH_VECTOR(i, n, s->value_size, store_some(y + i, load_some(y + i, n) * factor, n));
    }
  }
}
