// Nearest, linear and cubic resizing, from tables that Python computes. A task is one output row.
#pragma once

#include "basics.h"

// First blend the input rows into scratch, then blend that row's pixels.
INLINE void resize_row(const Resize *s, Task task, int taps) {
  const i64 oy = task.index % s->output_height, channels = s->channels, length = s->width * channels;
  const float *image = s->x + task.index / s->output_height * s->height * length, *rows[4];
  UNROLLED for (int t = 0; t < taps; t++) rows[t] = image + s->row_indices[oy * taps + t] * length;
  const float *row = taps == 1 ? rows[0] : (float *)task.scratch;
  if (taps > 1) {
    EACH_VECTOR(i, n, length, {
      vec sum = {0};
      UNROLLED for (int t = 0; t < taps; t++) sum += load_some(rows[t] + i, n) * s->row_weights[oy * taps + t];
      store((float *)task.scratch + i, sum);
    });
  }
  float *y = s->y + task.index * s->output_width * channels;
  for (i64 ox = 0; ox < s->output_width; ox++, y += channels) {
    const float *pixels[4];
    vec weights[4];
    UNROLLED for (int t = 0; t < taps; t++) {
      pixels[t] = row + s->column_indices[ox * taps + t] * channels;
      weights[t] = splat(s->column_weights[ox * taps + t]);
    }
    EACH_VECTOR(c, n, channels, {
      vec sum = load_some(pixels[0] + c, n) * weights[0];
      UNROLLED for (int t = 1; t < taps; t++) sum += load_some(pixels[t] + c, n) * weights[t];
      store_some(y + c, sum, n);
    });
  }
}

static void resize(const Resize *s, Task task) {
  if (s->taps == 1) resize_row(s, task, 1);
  else if (s->taps == 2) resize_row(s, task, 2);
  else resize_row(s, task, 4);
}
