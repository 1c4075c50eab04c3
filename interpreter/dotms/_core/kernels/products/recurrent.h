// LSTM and GRU time steps. Each task keeps the same hidden units, so their weights stay in its core's cache.
#pragma once

#include "multiply.h"

// Where one time step reads and writes.
typedef struct {
  const float *projected, *previous;
  float *y;
  i64 previous_stride, projected_stride, width, blocks;
} Moment;

INLINE Moment moment_of(const Recurrence *r, i64 step, int gates) {
  const i64 time = r->is_backward ? r->steps - 1 - step : step, width = r->vectors * LANES;
  const i64 blocks = divide_up(r->hidden, width), stride = gates * blocks * width;
  float *y = r->y + time * r->y_step;
  const float *previous = !step ? r->initial : r->is_backward ? y + r->y_step : y - r->y_step;
  const i64 previous_stride = step ? r->y_stride : r->hidden;
  return (Moment){r->projected + time * r->batch * stride, previous, y, previous_stride, stride, width, blocks};
}

// Blocks go forward and backward in turn: when the weights exceed the cache, the last ones used are still there.
INLINE i64 zigzag(Range blocks, i64 i, i64 step) { return step % 2 ? blocks.end - 1 - (i - blocks.begin) : i; }

// gates[batch][columns] = state * weights + projected.
INLINE void gate_sums(const Recurrence *r, const Moment *m, const float *state, i64 state_stride, const float *weights,
                      const float *projected, i64 columns, float *gates) {
  multiply(&(Product){.a = state, .a_stride = state_stride, .b = weights, .y = (char *)gates, .y_stride = columns,
                      .residual = projected, .residual_stride = m->projected_stride, .epilogue = &NO_EPILOGUE,
                      .rows = r->batch, .depth = r->hidden, .vectors = r->vectors, .columns = {0, columns}});
}

// A block's gates are input, output, forget, candidate.
static void lstm(const Lstm *s, Task task) {
  const Recurrence *r = &s->layer;
  const Moment m = moment_of(r, task.round, 4);
  const Range blocks = piece(task.index, r->task_blocks, m.blocks);
  float *gates = (float *)task.scratch;
  for (i64 turn = blocks.begin; turn < blocks.end; turn++) {
    const i64 unit = zigzag(blocks, turn, task.round) * m.width;
    gate_sums(r, &m, m.previous, m.previous_stride, r->weights + 4 * unit * r->hidden, m.projected + 4 * unit,
              4 * m.width, gates);
    for (i64 b = 0; b < r->batch; b++) {
      const float *g = gates + b * 4 * m.width;
      float *cell = s->cell + b * r->hidden + unit, *y = m.y + b * r->y_stride + unit;
      EACH_VECTOR(i, n, lesser(m.width, r->hidden - unit), {
        const vec kept = sigmoid(load(g + 2 * m.width + i)) * load_some(cell + i, n);
        const vec state = kept + sigmoid(load(g + i)) * hyperbolic_tangent(load(g + 3 * m.width + i));
        store_some(cell + i, state, n);
        store_some(y + i, sigmoid(load(g + m.width + i)) * hyperbolic_tangent(state), n);
      });
    }
  }
}

// Even rounds compute the update and reset gates; odd ones the candidate, which needs every reset unit.
// In `projected`, the candidate's columns follow all blocks of the other two.
static void gru(const Gru *s, Task task) {
  const Recurrence *r = &s->layer;
  const Moment m = moment_of(r, task.round / 2, 3);
  const Range blocks = piece(task.index, r->task_blocks, m.blocks);
  const bool is_second = task.round % 2;
  float *gates = (float *)task.scratch;
  for (i64 turn = blocks.begin; turn < blocks.end; turn++) {
    const i64 unit = zigzag(blocks, turn, task.round / 2) * m.width, columns = is_second ? m.width : 2 * m.width;
    if (is_second) {
      const float *projected = m.projected + 2 * m.blocks * m.width + unit;
      gate_sums(r, &m, s->reset, r->hidden, s->candidate_weights + unit * r->hidden, projected, columns, gates);
    } else {
      gate_sums(r, &m, m.previous, m.previous_stride, r->weights + 2 * unit * r->hidden, m.projected + 2 * unit,
                columns, gates);
    }
    for (i64 b = 0; b < r->batch; b++) {
      const float *g = gates + b * columns, *previous = m.previous + b * m.previous_stride + unit;
      float *update = s->update + b * r->hidden + unit, *reset = s->reset + b * r->hidden + unit;
      EACH_VECTOR(i, n, lesser(m.width, r->hidden - unit), {
        if (is_second) {
          const vec kept = load_some(update + i, n);
          const vec state = kept * load_some(previous + i, n) + (1 - kept) * hyperbolic_tangent(load(g + i));
          store_some(m.y + b * r->y_stride + unit + i, state, n);
        } else {
          store_some(update + i, sigmoid(load(g + i)), n);
          store_some(reset + i, sigmoid(load(g + m.width + i)) * load_some(previous + i, n), n);
        }
      });
    }
  }
}
