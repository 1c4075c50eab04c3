// The second half of a transposed convolution: each output pixel collects the taps that land on it.
#pragma once

#include "../epilogue.h"

#define ACTIVATED_PIXELS 64  // At a time, while they are still in cache.

typedef struct {
  i64 tap, input;
} Contribution;

// An output position of an axis, as the last input that can reach it and the distance from that input's first tap.
typedef struct {
  i64 input, rest;
} Reach;

INLINE Reach reach_of(const Axis *axis, i64 output) {
  const i64 position = output + axis->before, rest = (position % axis->stride + axis->stride) % axis->stride;
  return (Reach){(position - rest) / axis->stride, rest};
}

// Those that land on one output position. Returns how many.
INLINE i64 find_contributions(const Axis *axis, Reach at, Contribution *found) {
  i64 count = 0;
  for (; at.rest <= (axis->kernel - 1) * axis->dilation && at.input >= 0; at.rest += axis->stride, at.input--) {
    if (at.input >= axis->size) continue;
    if (axis->dilation == 1) found[count++] = (Contribution){at.rest, at.input};
    else if (at.rest % axis->dilation == 0) found[count++] = (Contribution){at.rest / axis->dilation, at.input};
  }
  return count;
}

INLINE void collect(const OverlapAdd *s, i64 image, i64 offset, const Contribution *rows, i64 row_count,
                    const Contribution *columns, i64 column_count) {
  const Axis *v = &s->vertical, *h = &s->horizontal;
  const Epilogue *e = &s->epilogue;
  const i64 channels = s->channels, taps = v->kernel * h->kernel;
  EACH_VECTOR(c, n, channels, {
    vec sum = bias_at(e, c, n);
    if (e->residual) sum += load_some(e->residual + offset + c, n);
    for (i64 i = 0; i < row_count; i++) {
      for (i64 j = 0; j < column_count; j++) {
        const i64 pixel = (image * v->size + rows[i].input) * h->size + columns[j].input;
        const i64 tap = rows[i].tap * h->kernel + columns[j].tap;
        const vec x = load_some(s->x + (s->weights ? pixel : pixel * taps + tap) * channels + c, n);
        sum += s->weights ? x * load_some(s->weights + tap * channels + c, n) : x;
      }
    }
    store_some(s->y + offset + c, clamp(sum, e->low, e->high), n);
  });
}

// Scratch holds the two lists of contributions.
static void overlap_add(const OverlapAdd *shared, Task task) {
  const OverlapAdd copy = *shared, *s = &copy;  // A local, which the stores cannot alias.
  const Axis *v = &s->vertical, *h = &s->horizontal;
  const Range pixels = piece(task.index, s->task_pixels, s->pixels);
  Contribution *rows = (Contribution *)task.scratch, *columns = (Contribution *)(task.scratch + s->columns_at);
  for (i64 first = pixels.begin, count; first < pixels.end; first += count) {
    const i64 row = first / h->output, ox = first % h->output, image = row / v->output;
    const i64 row_count = find_contributions(v, reach_of(v, row % v->output), rows);
    count = lesser(ACTIVATED_PIXELS, lesser(h->output - ox, pixels.end - first));
    Reach at = reach_of(h, ox);
    for (i64 i = 0; i < count; i++) {
      collect(s, image, (first + i) * s->channels, rows, row_count, columns, find_contributions(h, at, columns));
      if (++at.rest == h->stride) at = (Reach){at.input + 1, 0};
    }
    activate(&shared->epilogue, s->y + first * s->channels, count, s->channels, 0, s->channels);
  }
}
