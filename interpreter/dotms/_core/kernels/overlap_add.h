// The second half of a transposed convolution: each output pixel collects the taps that land on it.
#pragma once

#include "epilogue.h"

typedef struct {
  i64 tap, input;
} Contribution;

// Those that reach one output position of an axis. Returns how many.
static i64 find_contributions(const Axis *axis, i64 output, Contribution *found) {
  i64 count = 0;
  for (i64 tap = 0; tap < axis->kernel; tap++) {
    const i64 position = output + axis->before - tap * axis->dilation;
    if (position >= 0 && position % axis->stride == 0 && position / axis->stride < axis->size) {
      found[count++] = (Contribution){tap, position / axis->stride};
    }
  }
  return count;
}

// A task is one output row. Scratch holds the two lists of contributions.
static void overlap_add(const OverlapAdd *s, Task task) {
  const Axis *v = &s->vertical, *h = &s->horizontal;
  const Epilogue *e = &s->epilogue;
  const i64 channels = s->channels, image = task.index / v->output, taps = v->kernel * h->kernel;
  Contribution *rows = (Contribution *)task.scratch, *columns = rows + v->kernel;
  const i64 row_count = find_contributions(v, task.index % v->output, rows);
  for (i64 ox = 0; ox < h->output; ox++) {
    const i64 column_count = find_contributions(h, ox, columns), offset = (task.index * h->output + ox) * channels;
    EACH_VECTOR(c, n, channels, {
      vec sum = bias_at(e, c, n);
      if (e->residual) sum += load_some(e->residual + offset + c, n);
      for (i64 i = 0; i < row_count; i++) {
        for (i64 j = 0; j < column_count; j++) {
          const i64 pixel = (image * v->size + rows[i].input) * h->size + columns[j].input;
          const i64 tap = rows[i].tap * h->kernel + columns[j].tap;
          if (s->weights)
            sum += load_some(s->x + pixel * channels + c, n) * load_some(s->weights + tap * channels + c, n);
          else sum += load_some(s->x + (pixel * taps + tap) * channels + c, n);
        }
      }
      store_some(s->y + offset + c, clamp(sum, e->low, e->high), n);
    });
  }
  activate(e, s->y + task.index * h->output * channels, h->output, channels, 0, channels);
}
