// Kernels that reduce a row and then rewrite it: softmax, layer normalisation, and plain reductions.
#pragma once

#include "maths.h"

#define SHORT_ROW 4  // Vectors.
#define CHUNK 1024  // Sums restart this often, which keeps the rounding error of long rows small.

// The sum of x - shift, or of its squares.
INLINE float row_sum(const float *x, i64 length, float shift, bool squares) {
  double total = 0;
  for (i64 start = 0; start < length; start += CHUNK) {
    const i64 end = lesser(length, start + CHUNK);
    vec sums[4] = {0};
    i64 at = start;
    for (; at + 4 * LANES <= end; at += 4 * LANES) {
      UNROLLED for (int v = 0; v < 4; v++) {
        const vec term = load(x + at + v * LANES) - shift;
        sums[v] += squares ? term * term : term;
      }
    }
    EACH_VECTOR(i, n, end - at, {
      const vec term = first_lanes(load_some(x + at + i, n) - shift, n, 0);
      sums[0] += squares ? term * term : term;
    });
    total += lane_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
  return total;
}

// May miss a NaN. Softmax does not mind: the NaN reaches its sum.
INLINE float row_maximum(const float *x, i64 length) {
  vec best[2] = {splat(-INFINITY), splat(-INFINITY)};
  i64 at = 0;
  for (; at + 2 * LANES <= length; at += 2 * LANES) {
    UNROLLED for (int v = 0; v < 2; v++) best[v] = maximum(load(x + at + v * LANES), best[v]);
  }
  EACH_VECTOR(i, n, length - at, best[0] = maximum(first_lanes(load_some(x + at + i, n), n, -INFINITY), best[0]));
  return lane_maximum(maximum(best[0], best[1]));
}

static void softmax_row(const float *x, float *y, i64 length) {
  const float largest = row_maximum(x, length);
  EACH_VECTOR(i, n, length, store_some(y + i, exp_nonpositive(load_some(x + i, n) - largest), n));
  const float factor = 1 / row_sum(y, length, 0, false);
  EACH_VECTOR(i, n, length, store_some(y + i, load_some(y + i, n) * factor, n));
}

// The peak's own 1 stays out of the sum, so that a near certainty keeps its digits.
static void log_softmax_row(const float *x, float *y, i64 length) {
  const float largest = row_maximum(x, length);
  ivec peaks = {0};
  EACH_VECTOR(i, n, length, {
    const vec below = first_lanes(load_some(x + i, n) - largest, n, -1);
    peaks -= below == 0;
    store_some(y + i, blend(below == 0, splat(0), exp_nonpositive(below)), n);
  });
  const vec shift = logarithm_of_one_plus(splat(row_sum(y, length, 0, false) + (lane_sum(to_float(peaks)) - 1)));
  EACH_VECTOR(i, n, length, store_some(y + i, load_some(x + i, n) - largest - shift, n));
}

// A short row stays in registers: reading back a partial vector that was just stored would stall.
INLINE void softmax_short_row(const float *x, float *y, i64 length, int vectors) {
  vec row[SHORT_ROW] = {0}, largest = splat(-INFINITY), total = {0};
  const i64 rest = length - (vectors - 1) * LANES;
  UNROLLED for (int v = 0; v < vectors; v++) {
    const i64 n = v + 1 < vectors ? LANES : rest;
    row[v] = first_lanes(load_some(x + v * LANES, n), n, -INFINITY), largest = maximum(row[v], largest);
  }
  const float peak = lane_maximum(largest);
  UNROLLED for (int v = 0; v < vectors; v++) total += row[v] = exp_nonpositive(row[v] - peak);
  const float factor = 1 / lane_sum(total);
  UNROLLED for (int v = 0; v < vectors; v++) store_some(y + v * LANES, row[v] * factor, v + 1 < vectors ? LANES : rest);
}

static void softmax_columns(const float *x, float *y, i64 length, i64 inner) {
  EACH_VECTOR(i, n, inner, {
    vec largest = splat(-INFINITY);
    LongSum sum = {0};
    for (i64 k = 0; k < length; k++) largest = maximum(load_some(x + k * inner + i, n), largest);
    for (i64 k = 0; k < length; k++) {
      const vec weight = exp_nonpositive(load_some(x + k * inner + i, n) - largest);
      store_some(y + k * inner + i, weight, n), add_term(&sum, weight);
    }
    const vec total = total_of(&sum);
    for (i64 k = 0; k < length; k++) store_some(y + k * inner + i, load_some(y + k * inner + i, n) / total, n);
  });
}

static void softmax(const Softmax *s, Task task) {
  const Range rows = piece(task.index, s->task_rows, s->rows);
  const i64 size = s->length * s->inner;
  UNROLLED for (int vectors = 1; vectors <= SHORT_ROW; vectors++) {
    if (s->inner > 1 || s->is_log || divide_up(size, LANES) != vectors) continue;
    for (i64 row = rows.begin; row < rows.end; row++) {
      softmax_short_row(s->x + row * size, s->y + row * size, size, vectors);
    }
    return;
  }
  for (i64 row = rows.begin; row < rows.end; row++) {
    if (s->inner == 1) (s->is_log ? log_softmax_row : softmax_row)(s->x + row * size, s->y + row * size, s->length);
    else softmax_columns(s->x + row * size, s->y + row * size, s->length, s->inner);
  }
}

static void layer_norm(const LayerNorm *shared, Task task) {
  const LayerNorm s = *shared;
  const Range rows = piece(task.index, s.task_rows, s.rows);
  for (i64 row = rows.begin; row < rows.end; row++) {
    const float *x = s.x + row * s.length;
    float *y = s.y + row * s.length;
    const float mean = s.centres ? row_sum(x, s.length, 0, false) / s.length : 0;
    const float factor = 1 / sqrtf(row_sum(x, s.length, mean, true) / s.length + (float)s.epsilon);
    if (s.parameter_rows) {
      const float gamma = s.gamma[row % s.parameter_rows] * factor, beta = s.beta[row % s.parameter_rows];
      EACH_VECTOR(i, n, s.length, store_some(y + i, (load_some(x + i, n) - mean) * gamma + beta, n));
    } else {
      EACH_VECTOR(i, n, s.length, {
        const vec normal = (load_some(x + i, n) - mean) * factor;
        store_some(y + i, normal * load_some(s.gamma + i, n) + load_some(s.beta + i, n), n);
      });
    }
  }
}

static void reduce_rows(const ReduceRows *s, Task task) {
  const Range rows = piece(task.index, s->task_rows, s->rows);
  for (i64 row = rows.begin; row < rows.end; row++) {
    const float *x = s->x + row * s->length;
    if (s->reduction == LARGEST) {
      ivec nans = {0};
      EACH_VECTOR(i, n, s->length, nans |= load_some(x + i, n) != load_some(x + i, n));
      s->y[row] = lane_sum(to_float(nans)) ? NAN : row_maximum(x, s->length);
    } else {
      s->y[row] = row_sum(x, s->length, 0, false) / (s->reduction == MEAN ? s->length : 1);
    }
  }
}
