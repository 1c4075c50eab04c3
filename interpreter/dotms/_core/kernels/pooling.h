// Max, mean and sum over windows, vectorised over channels. Padding never counts.
#pragma once

#include "epilogue.h"

#define POOLED_VECTORS 4  // At a time, to hide the latency of the additions.
#define LONGEST_SIDE 512  // Of a window that is summed in float32.

typedef struct {
  const char *first;
  i64 height, width, pitch, row_pitch;
  float scale, lowest;
  char *y;
} Window;

OUT_OF_LINE vec sum_long_window(const Window *w, i64 c, i64 n) {
  LongSum sum = {0};
  for (i64 y = 0; y < w->height; y++) {
    const char *row = w->first + y * w->row_pitch;
    for (i64 x = 0; x < w->width; x++) add_term(&sum, load_either(row + x * w->pitch, c, n, false));
  }
  return total_of(&sum);
}

// `vectors` vectors of channels from `c`; the last has n lanes.
INLINE void pool_vectors(const Pooling *s, const Window *w, i64 c, int vectors, i64 n, bool is_max, bool is_int8) {
  vec totals[POOLED_VECTORS];
  UNROLLED for (int v = 0; v < vectors; v++) totals[v] = splat(is_max ? w->lowest : 0);
  const bool is_long = !is_max && !is_int8 && greater(w->height, w->width) > LONGEST_SIDE;
  if (is_long) UNROLLED for (int v = 0; v < vectors; v++) totals[v] = sum_long_window(w, c + v * LANES, n);
  for (i64 y = 0; y < w->height && !is_long; y++) {
    vec row[POOLED_VECTORS] = {0};  // Summing by rows keeps the rounding error of large windows small.
    const char *pixel = w->first + y * w->row_pitch;
    for (i64 x = 0; x < w->width; x++, pixel += w->pitch) {
      UNROLLED for (int v = 0; v < vectors; v++) {
        const vec value = load_either(pixel, c + v * LANES, n, is_int8);
        if (is_max) totals[v] = strict_maximum(value, totals[v]);
        else row[v] += value;
      }
    }
    if (!is_max) UNROLLED for (int v = 0; v < vectors; v++) totals[v] += row[v];
  }
  UNROLLED for (int v = 0; v < vectors; v++) {
    if (is_int8) {  // A true division, so that an exact half stays one.
      const vec mean = s->reduction == MEAN ? totals[v] / (float)(w->height * w->width) : totals[v];
      const vec steps = clamp(mean * (float)s->scale + (float)s->offset, s->low, s->high);
      narrow_some(w->y + c + v * LANES, round_away(steps), n);
    } else {
      store_some((float *)w->y + c + v * LANES, clamp(totals[v] * w->scale, s->low, s->high), n);
    }
  }
}

INLINE void pool_task(const Pooling *shared, Task task, bool is_max, bool is_int8) {
  const Pooling copy = *shared, *s = &copy;  // A local, which the stores cannot alias.
  const Axis *v = &s->vertical, *h = &s->horizontal;
  const i64 slices = divide_up(s->channels, s->task_channels), pitch = s->channels * (is_int8 ? 1 : 4);
  const Range rows = piece(task.index / slices, s->task_rows, s->rows);
  const Range channels = piece(task.index % slices, s->task_channels, s->channels);
  for (i64 row = rows.begin; row < rows.end; row++) {
    const i64 top = window_start(v, row % v->output), image = row / v->output;
    const Range down = valid_taps(v, top);
    for (i64 ox = 0; ox < h->output; ox++) {
      const i64 left = window_start(h, ox);
      const Range across = valid_taps(h, left);
      Window w = {.pitch = pitch, .row_pitch = h->size * pitch, .scale = 1, .lowest = s->lowest,
                  .y = s->y + (row * h->output + ox) * pitch};
      if (down.end > down.begin && across.end > across.begin) {
        w.first = s->x + ((image * v->size + top + down.begin) * h->size + left + across.begin) * pitch;
        w.height = down.end - down.begin, w.width = across.end - across.begin;
      }
      if (s->reduction == MEAN) w.scale = 1.0f / (w.height * w.width);
      i64 c = channels.begin;
      for (; c + POOLED_VECTORS * LANES <= channels.end; c += POOLED_VECTORS * LANES) {
        pool_vectors(s, &w, c, POOLED_VECTORS, LANES, is_max, is_int8);
      }
      EACH_VECTOR(i, n, channels.end - c, pool_vectors(s, &w, c + i, 1, n, is_max, is_int8));
    }
  }
}

static void pool(const Pooling *s, Task task) {
  if (s->reduction == LARGEST) s->is_int8 ? pool_task(s, task, true, true) : pool_task(s, task, true, false);
  else s->is_int8 ? pool_task(s, task, false, true) : pool_task(s, task, false, false);
}
