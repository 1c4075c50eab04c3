// Nearest, linear and cubic resizing, from a table of taps for each axis.
#pragma once
#include "basics.h"

// Dividing in float32, as the official runtime does, makes the nearest pixel the same one.
INLINE float source_of(const ResizeTaps *s, i64 index) {
  const i64 size = s->size - (s->mapping == ALIGN_CORNERS), output = s->output - (s->mapping == ALIGN_CORNERS);
  if (size < 1 || output < 1) return 0;
  const float scale = (float)output / (float)size;
  return s->mapping == HALF_PIXEL ? fmaxf(((float)index + 0.5f) / scale - 0.5f, 0) : (float)index / scale;
}

static void resize_taps(const ResizeTaps *s, Task task) {
  for (i64 i = 0, at = 0; i < s->output; i++) {
    const double source = source_of(s, i), a = s->cubic;
    const i64 first = (i64)(source + (s->taps == 1 && s->mapping == ALIGN_CORNERS ? 0.5 : 0)) - (s->taps == 4);
    for (i64 index = first; index < first + s->taps; index++, at++) {
      const double d = fabs(source - index);
      const double cubic = d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
      s->indices[at] = greater(0, lesser(index, s->size - 1));
      s->weights[at] = s->taps == 1 ? 1 : s->taps == 2 ? 1 - d : cubic;
    }
  }
}

// Partial vectors are slow, so all but the last pixels store whole ones, whose excess the next pixel overwrites.
INLINE void resize_pixels(const Resize *s, const float *row, float *y, Range pixels, int taps, bool is_loose) {
  const i64 channels = s->channels, count = is_loose ? round_up(channels, LANES) : channels;
  for (i64 ox = pixels.begin; ox < pixels.end; ox++) {
    const float *sources[4];
    vec weights[4];
    UNROLLED for (int t = 0; t < taps; t++) {
      sources[t] = row + s->column_indices[ox * taps + t] * channels;
      weights[t] = splat(s->column_weights[ox * taps + t]);
    }
    EACH_VECTOR(c, n, count, {
      vec sum = taps == 1 ? load(sources[0] + c) : load(sources[0] + c) * weights[0];
      UNROLLED for (int t = 1; t < taps; t++) sum += load(sources[t] + c) * weights[t];
      store_some(y + ox * channels + c, sum, n);
    });
  }
}

// First blend the input rows into scratch, then blend that row's pixels.
INLINE void resize_rows(const Resize *shared, Task task, int taps) {
  const Resize copy = *shared, *s = &copy;  // A local, which the stores cannot alias.
  const Range rows = piece(task.index, s->task_rows, s->rows);
  const i64 length = s->width * s->channels, output_length = s->output_width * s->channels;
  const i64 loose = greater(0, s->output_width - divide_up(LANES, s->channels));
  for (i64 row = rows.begin; row < rows.end; row++) {
    const i64 oy = row % s->output_height;
    const float *image = s->x + row / s->output_height * s->height * length, *sources[4];
    float *y = s->y + row * output_length, *blended = (float *)task.scratch;
    if (taps == 1 && oy && row > rows.begin && s->row_indices[oy] == s->row_indices[oy - 1]) {
      memcpy(y, y - output_length, output_length * sizeof *y);
      continue;
    }
    UNROLLED for (int t = 0; t < taps; t++) sources[t] = image + s->row_indices[oy * taps + t] * length;
    EACH_VECTOR(i, n, length, {
      vec sum = taps == 1 ? load_some(sources[0] + i, n) : (vec){0};
      UNROLLED for (int t = 0; t < taps && taps > 1; t++) {
        sum += load_some(sources[t] + i, n) * s->row_weights[oy * taps + t];
      }
      store(blended + i, sum);
    });
    resize_pixels(s, blended, y, (Range){0, loose}, taps, true);
    resize_pixels(s, blended, y, (Range){loose, s->output_width}, taps, false);
  }
}

static void resize(const Resize *s, Task task) {
  if (s->taps == 1) resize_rows(s, task, 1);
  else if (s->taps == 2) resize_rows(s, task, 2);
  else resize_rows(s, task, 4);
}
