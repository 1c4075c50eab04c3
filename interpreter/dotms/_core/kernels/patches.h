// Prepare rows of A in scratch: the patches of a convolution, and int8 in the form that the multiply-add takes.
#pragma once

#include "basics.h"

// Copy in whole vectors where the source allows. Scratch has slack, and later rows overwrite the excess.
INLINE void copy_loosely(char *to, const char *from, i64 bytes, const char *source_end) {
  if (source_end - from < bytes + (i64)sizeof(vec)) return (void)memcpy(to, from, bytes);
  for (i64 i = 0; i < bytes; i += sizeof(vec)) memcpy(to + i, from + i, sizeof(vec));
}

INLINE void fill_loosely(char *to, i64 bytes, uvec filler) {
  for (i64 i = 0; i < bytes; i += sizeof filler) memcpy(to + i, &filler, sizeof filler);
}

// One row of `row_bytes` per output pixel, holding its taps in the weights' order.
OUT_OF_LINE void gather_patches(const Gemm *s, const char *x, Range pixels, char *to, i64 row_bytes) {
  const Axis v = s->vertical, h = s->horizontal;
  const i64 item = s->arithmetic == FLOATS ? 4 : 1, tap = s->channels * item, pitch = s->x_stride * item;
  const i64 line = h.kernel * tap;
  const bool is_dense = h.dilation == 1 && tap == pitch;
  const char *x_end = s->x + s->x_bytes;
  const uvec filler = (uint8_t)s->padding * 0x01010101u + (uvec){0};
  i64 ox = pixels.begin % h.output, oy = pixels.begin / h.output % v.output, image = pixels.begin / h.output / v.output;
  for (i64 pixel = pixels.begin; pixel < pixels.end; pixel++, to += row_bytes) {
    const i64 left = window_start(&h, ox), top = window_start(&v, oy);
    const bool is_inside = is_dense && left >= 0 && left + h.kernel <= h.size;
    for (i64 ky = 0, iy = top; ky < v.kernel; ky++, iy += v.dilation) {
      char *taps = to + ky * line;
      if (iy < 0 || iy >= v.size) {
        fill_loosely(taps, line, filler);
        continue;
      }
      const char *source = x + (image * v.size + iy) * h.size * pitch;
      if (is_inside) {
        copy_loosely(taps, source + left * pitch, line, x_end);
        continue;
      }
      for (i64 kx = 0, ix = left; kx < h.kernel; kx++, ix += h.dilation, taps += tap) {
        if (ix < 0 || ix >= h.size) fill_loosely(taps, tap, filler);
        else copy_loosely(taps, source + ix * pitch, tap, x_end);
      }
    }
    if (++ox == h.output) {
      ox = 0;
      if (++oy == v.output) oy = 0, image++;
    }
  }
}

// Pairs are int16. Quads are unsigned, so they get 128 added, which Python takes out of the bias.
OUT_OF_LINE void prepare_integers(const char *restrict x, char *restrict to, i64 count, enum Arithmetic arithmetic) {
  if (arithmetic == QUADS) {
    i64 i = 0;
    for (; i + (i64)sizeof(vec) <= count; i += sizeof(vec)) {
      uvec bytes;
      memcpy(&bytes, x + i, sizeof bytes);
      bytes ^= 0x80808080u;
      memcpy(to + i, &bytes, sizeof bytes);
    }
    for (; i < count; i++) to[i] = (char)(x[i] ^ 0x80);
    return;
  }
  int16_t *wide = (int16_t *)to;
  i64 i = 0;
  for (; i + 2 * LANES <= count; i += 2 * LANES) widen_halves(wide + i, x + i);
  for (; i < count; i++) wide[i] = (int8_t)x[i];
}
