// A convolution whose groups are narrower than a vector. Each input lane is filtered once for every output of its
// group, as in a depthwise convolution, and only the finished sums change lanes.
#pragma once
#include "../epilogue.h"

#define GROUPED_PARTS 4
#define GROUPED_PIXELS (ACCUMULATORS / GROUPED_PARTS)

// `table` has the address of each tap of each pixel. Surplus pixels are not stored.
INLINE void grouped_vector(const Grouped *s, const float *const *table, i64 taps, i64 first, i64 count, i64 c, i64 n) {
  const Epilogue *e = &s->epilogue;
  const float *weights = s->weights + c * s->group * taps;
  vec totals[GROUPED_PIXELS];
  UNROLLED for (int p = 0; p < GROUPED_PIXELS; p++) totals[p] = bias_at(e, c, n);
  for (int32_t part = 0; part < s->group; part += GROUPED_PARTS) {
    vec sums[GROUPED_PIXELS][GROUPED_PARTS] = {0};
    for (i64 tap = 0; tap < taps; tap++, weights += GROUPED_PARTS * LANES) {
      vec x[GROUPED_PIXELS];
      UNROLLED for (int p = 0; p < GROUPED_PIXELS; p++) x[p] = load_some(table[tap * GROUPED_PIXELS + p] + c, n);
      UNROLLED for (int j = 0; j < GROUPED_PARTS; j++) {
        const vec weight = load(weights + j * LANES);
        UNROLLED for (int p = 0; p < GROUPED_PIXELS; p++) sums[p][j] = add_product(sums[p][j], x[p], weight);
      }
    }
    UNROLLED for (int j = 0; j < GROUPED_PARTS; j++) {
      const ivec from = lane_numbers() ^ (part + j);
      UNROLLED for (int p = 0; p < GROUPED_PIXELS; p++) totals[p] += permute(sums[p][j], from);
    }
  }
  for (i64 p = 0, at = first * s->channels + c; p < count; p++, at += s->channels) {
    const vec total = e->residual ? totals[p] + load_some(e->residual + at, n) : totals[p];
    store_some(s->y + at, clamp(total, e->low, e->high), n);
  }
}

// Scratch holds the table.
static void grouped(const Grouped *shared, Task task) {
  const Grouped copy = *shared, *s = &copy;  // A local, which the stores cannot alias.
  const Axis *v = &s->vertical, *h = &s->horizontal;
  const Range pixels = piece(task.index, s->task_pixels, s->pixels);
  const float **table = (const float **)task.scratch;
  i64 ox = pixels.begin % h->output, oy = pixels.begin / h->output % v->output;
  const float *image = s->x + pixels.begin / h->output / v->output * v->size * h->size * s->channels;
  for (i64 first = pixels.begin; first < pixels.end; first += GROUPED_PIXELS) {
    const i64 count = lesser(GROUPED_PIXELS, pixels.end - first);
    for (i64 p = 0; p < GROUPED_PIXELS; p++) {
      const float **entry = table + p;
      for (i64 ky = 0, iy = window_start(v, oy); ky < v->kernel; ky++, iy += v->dilation) {
        const uint64_t width = p < count && iy >= 0 && iy < v->size ? h->size : 0;
        for (i64 kx = 0, ix = window_start(h, ox); kx < h->kernel; kx++, ix += h->dilation, entry += GROUPED_PIXELS) {
          *entry = (uint64_t)ix < width ? image + (iy * h->size + ix) * s->channels : s->padding;
        }
      }
      if (++ox == h->output && (ox = 0, ++oy == v->output)) oy = 0, image += v->size * h->size * s->channels;
    }
    EACH_VECTOR(c, n, s->channels, grouped_vector(s, table, v->kernel * h->kernel, first, count, c, n));
    activate(&shared->epilogue, s->y + first * s->channels, count, s->channels, 0, s->channels);
  }
}
