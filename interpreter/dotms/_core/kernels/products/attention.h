// Attention, a block of queries at a time, so that the scores never leave the cache. Heads are read through strides.
#pragma once
#include "../rows.h"
#include "pack.h"

#define KEYS_AHEAD 16  // How early keys and values that are not packed are prefetched.
#define VALUE_VECTORS 4  // At a time, where the values are not packed.

// A query row, or the first of a block.
typedef struct {
  i64 batch, head, row;
} Query;

INLINE i64 offset_of(const Heads *heads, Query at) {
  return at.batch * heads->batch_stride + at.head * heads->head_stride + at.row * heads->row_stride;
}

INLINE float *row_of(const Heads *heads, Query at) { return heads->data + offset_of(heads, at); }

// Scale and mask a row of scores, which is padded to whole vectors, and return the largest.
INLINE float mask_row(float *scores, const ScoreMask *mask, Query at, i64 keys, float scale, enum MaskKind kind) {
  const i64 offset = offset_of(&mask->heads, at);
  const float *terms = mask->heads.data;
  const vec filler = splat(mask->filler);
  vec largest = splat(-INFINITY);
  EACH_VECTOR(i, n, keys, {
    vec score = load(scores + i) * scale;
    if (kind == ADDED) score += load_some(terms + offset + i, n);
    else score = blend((widen_some((const char *)terms + offset + i, n) == 0) ^ -(kind == KEEPING), score, filler);
    store(scores + i, score), largest = maximum(first_lanes(score, n, -INFINITY), largest);
  });
  return lane_maximum(largest);
}

INLINE float largest_score(const Attention *s, float *scores, Query at) {
  float largest = s->mask_count ? 0 : row_maximum(scores, s->keys), scale = s->scale;
  for (const ScoreMask *mask = s->masks; mask < s->masks + s->mask_count; mask++, scale = 1) {
    largest = mask->kind == ADDED ? mask_row(scores, mask, at, s->keys, scale, ADDED)
                                  : mask_row(scores, mask, at, s->keys, scale, mask->kind);
  }
  return largest;
}

// Turn a row of scores into weights that are not yet normalised, and return their sum.
INLINE float weigh_row(float *scores, i64 keys, float largest, float scale) {
  const float factor = scale * LOG2_E, lowest = -127 / factor;
  vec total = {0};
  EACH_VECTOR(i, n, keys, {
    const vec weight = first_lanes(exp2_of_product(at_least(lowest, load(scores + i) - largest), factor), n, 0);
    store(scores + i, weight), total += weight;
  });
  return keys > LONGEST_SUM ? row_sum(scores, keys, 0, false) : lane_sum(total);
}

INLINE void prefetch_row(const Heads *heads, Query at, i64 size) {
  for (i64 i = 0; i < size; i += 16) prefetch(row_of(heads, at) + i, 1);
}

// All maxima come first, so that no row waits for its own. Meanwhile the same rows of the next head are fetched:
// they are short and far apart, which the processor does not foresee.
static void weigh(const Attention *s, float *scores, Query first, i64 rows, float *totals) {
  for (i64 r = 0; r < rows; r++) {
    totals[r] = largest_score(s, scores + r * s->pitch, (Query){first.batch, first.head, first.row + r});
  }
  Query next = first.head + 1 < s->heads ? (Query){first.batch, first.head + 1, first.row}
                                         : (Query){first.batch + 1, 0, first.row};
  for (i64 r = 0; r < rows; r++, next.row++) {
    prefetch_row(&s->q, next, s->key_size), prefetch_row(&s->y, next, s->value_size);
    if (s->group == 1) prefetch_row(&s->k, next, s->key_size), prefetch_row(&s->v, next, s->value_size);
    totals[r] = weigh_row(scores + r * s->pitch, s->keys, totals[r], s->mask_count ? 1 : s->scale);
  }
}

// One query times keys that lie as they were given, four at a time. Surplus ones repeat the last.
static void score_in_place(const Attention *s, const float *q, const float *keys, float *scores) {
  const i64 count = s->keys, size = s->key_size, stride = s->k.row_stride;
  for (i64 key = 0; key < count; key += 4) {
    const float *rows[4];
    vec sums[4] = {0};
    UNROLLED for (int r = 0; r < 4; r++) rows[r] = keys + lesser(key + r, count - 1) * stride;
    EACH_VECTOR(i, n, size, {
      const vec x = load_some(q + i, n);
      UNROLLED for (int r = 0; r < 4; r++) {
        __builtin_prefetch(rows[r] + i + KEYS_AHEAD * stride);
        sums[r] += x * load_some(rows[r] + i, n);
      }
    });
    const quad totals = four_lane_sums(sums);
    memcpy(scores + key, &totals, sizeof totals);
  }
}

INLINE void mix_vectors(const Attention *s, const float *weights, const float *values, float *y, int vectors, i64 n) {
  const i64 count = s->keys, stride = s->v.row_stride;
  vec totals[VALUE_VECTORS] = {0};
  for (i64 start = 0; start < count; start += CHUNK) {
    vec sums[VALUE_VECTORS] = {0};
    for (i64 key = start, end = lesser(count, start + CHUNK); key < end; key++) {
      const float *row = values + key * stride;
      UNROLLED for (int v = 0; v < vectors; v++) {
        __builtin_prefetch(row + v * LANES + KEYS_AHEAD * stride);
        sums[v] += weights[key] * load_some(row + v * LANES, n);
      }
    }
    UNROLLED for (int v = 0; v < vectors; v++) totals[v] += sums[v];
  }
  UNROLLED for (int v = 0; v < vectors; v++) store_some(y + v * LANES, totals[v], n);
}

// One row of weights times values that lie as they were given.
static void mix_in_place(const Attention *s, const float *weights, const float *values, float *y) {
  i64 c = 0;
  for (; c + VALUE_VECTORS * LANES <= s->value_size; c += VALUE_VECTORS * LANES) {
    mix_vectors(s, weights, values + c, y + c, VALUE_VECTORS, LANES);
  }
  EACH_VECTOR(i, n, s->value_size - c, mix_vectors(s, weights, values + c + i, y + c + i, 1, n));
}

static void attend(const Attention *s, Query at, i64 rows, const float *keys, const float *values, float *scratch) {
  float *scores = scratch + s->scores_at, *totals = scratch + s->totals_at, *y = row_of(&s->y, at);
  const float *q = row_of(&s->q, at);
  if (s->packs) {
    multiply(&(Product){.a = q, .a_stride = s->q.row_stride, .b = keys, .y = (char *)scores, .y_stride = s->pitch,
                        .epilogue = &NO_EPILOGUE, .rows = rows, .depth = s->key_size, .vectors = USUAL_VECTORS,
                        .columns = {0, round_up(s->keys, LANES)}});
  } else {
    for (i64 r = 0; r < rows; r++) score_in_place(s, q + r * s->q.row_stride, keys, scores + r * s->pitch);
  }
  weigh(s, scores, at, rows, totals);
  if (s->packs) {
    multiply(&(Product){.a = scores, .a_stride = s->pitch, .b = values, .y = (char *)y, .y_stride = s->y.row_stride,
                        .epilogue = &NO_EPILOGUE, .rows = rows, .depth = s->keys, .vectors = USUAL_VECTORS,
                        .columns = {0, s->value_size}});
  }
  for (i64 r = 0; r < rows; r++, y += s->y.row_stride) {
    if (!s->packs) mix_in_place(s, scores + r * s->pitch, values, y);
    const float factor = 1 / totals[r];
    EACH_VECTOR(i, n, s->value_size, store_some(y + i, load_some(y + i, n) * factor, n));
  }
}

static void attention(const Attention *s, Task task) {
  const i64 all_rows = s->group * s->queries, pieces = divide_up(all_rows, s->task_rows);
  const i64 shared_heads = s->heads / s->group;
  const Query shared = {task.index / pieces / shared_heads, task.index / pieces % shared_heads, 0};
  const Range rows = piece(task.index % pieces, s->task_rows, all_rows);
  float *scratch = (float *)task.scratch, *keys = row_of(&s->k, shared), *values = row_of(&s->v, shared);
  if (s->packs) {
    pack_columns(keys, scratch, s->key_size, (Range){0, s->keys}, 1, s->k.row_stride, USUAL_VECTORS);
    pack_columns(values, scratch + s->values_at, s->keys, (Range){0, s->value_size}, s->v.row_stride, 1, USUAL_VECTORS);
    keys = scratch, values = scratch + s->values_at;
  }
  for (i64 row = rows.begin, count; row < rows.end; row += count) {
    const Query at = {shared.batch, shared.head * s->group + row / s->queries, row % s->queries};
    count = lesser(s->block_rows, lesser(rows.end - row, s->queries - at.row));
    attend(s, at, count, keys, values, scratch);
  }
}
