// Prepare rows of A in scratch: the patches of a convolution, and int8 in the form that the multiply-add takes.
#pragma once

#include "../basics.h"

// Copy in whole vectors where the source allows. Scratch has slack, and later rows overwrite the excess.
INLINE void copy_loosely(char *to, const char *from, i64 bytes, const char *source_end) {
  if (source_end - from < bytes + (i64)sizeof(vec)) return (void)memcpy(to, from, bytes);
  FEW_TURNS for (i64 i = 0; i < bytes; i += sizeof(vec)) store(to + i, load(from + i));
}

INLINE void fill_loosely(char *to, i64 bytes, uvec filler) {
  FEW_TURNS for (i64 i = 0; i < bytes; i += sizeof filler) store(to + i, (vec)filler);
}

// The sizes of a patch, in bytes. A line is the taps of one row of the kernel.
typedef struct {
  i64 tap, line, pitch, row_pitch;
  const char *x_end;
  bool is_dense;  // Whether a line's taps are neighbours in the input.
} PatchShape;

// Any patch, padding and all.
INLINE void gather_patch(const Gemm *s, const PatchShape *p, const char *image, i64 top, i64 left, char *to) {
  const Axis *v = &s->vertical, *h = &s->horizontal;
  const uvec filler = (uint8_t)s->padding * 0x01010101u + (uvec){0};
  const Range across = valid_taps(h, left);
  for (i64 ky = 0, iy = top; ky < v->kernel; ky++, iy += v->dilation, to += p->line) {
    if (iy < 0 || iy >= v->size || across.end <= across.begin) {
      fill_loosely(to, p->line, filler);
      continue;
    }
    const char *from = image + iy * p->row_pitch + (left + across.begin * h->dilation) * p->pitch;
    fill_loosely(to, across.begin * p->tap, filler);
    if (p->is_dense) {
      copy_loosely(to + across.begin * p->tap, from, (across.end - across.begin) * p->tap, p->x_end);
    } else {
      for (i64 kx = across.begin; kx < across.end; kx++) {
        copy_loosely(to + kx * p->tap, from + (kx - across.begin) * h->dilation * p->pitch, p->tap, p->x_end);
      }
    }
    fill_loosely(to + across.end * p->tap, p->line - across.end * p->tap, filler);
  }
}

// Neighbouring patches with dense lines and no padding. A network's first layer spends much of its time here.
INLINE void gather_inner_patches(const char *from, i64 step, i64 count, char *to, i64 row_bytes, i64 lines, i64 line,
                                 i64 line_step, i64 vectors) {
  for (; count; count--, from += step, to += row_bytes) {
    for (i64 ky = 0; ky < lines; ky++) {
      FEW_TURNS for (i64 i = 0; i < vectors; i++) {
        store(to + ky * line + i * sizeof(vec), load(from + ky * line_step + i * sizeof(vec)));
      }
    }
  }
}

// One row of `row_bytes` per output pixel, holding its taps in the weights' order.
OUT_OF_LINE void gather_patches(const Gemm *shared, const char *x, Range pixels, char *to, i64 row_bytes) {
  const Gemm copy = *shared, *s = &copy;  // A local, which the stores cannot alias.
  const Axis *v = &s->vertical, *h = &s->horizontal;
  const i64 item = s->arithmetic == FLOATS ? 4 : 1, tap = s->channels * item, pitch = s->x_stride * item;
  const PatchShape p = {.tap = tap, .line = h->kernel * tap, .pitch = pitch, .row_pitch = h->size * pitch,
                        .x_end = s->x + s->x_bytes, .is_dense = h->dilation == 1 && tap == pitch};
  const i64 vectors = divide_up(p.line, sizeof(vec)), step = h->stride * pitch, line_step = v->dilation * p.row_pitch;
  i64 ox = pixels.begin % h->output, oy = pixels.begin / h->output % v->output;
  const char *image = x + pixels.begin / h->output / v->output * v->size * p.row_pitch;
  for (i64 pixel = pixels.begin, count; pixel < pixels.end; pixel += count, to += count * row_bytes) {
    const i64 left = window_start(h, ox), top = window_start(v, oy), bottom = top + (v->kernel - 1) * v->dilation;
    count = 0;
    if (p.is_dense && top >= 0 && bottom < v->size && left >= 0 && left + h->kernel <= h->size) {
      const char *from = image + top * p.row_pitch + left * pitch;
      count = lesser(lesser(pixels.end - pixel, h->output - ox), (h->size - h->kernel - left) / h->stride + 1);
      const i64 reach = (count - 1) * step + (v->kernel - 1) * line_step + vectors * sizeof(vec);
      if (reach > p.x_end - from) count = 0;
      else if (v->kernel == 3 && vectors == 1)
        gather_inner_patches(from, step, count, to, row_bytes, 3, p.line, line_step, 1);
      else if (v->kernel == 3 && vectors == 2)
        gather_inner_patches(from, step, count, to, row_bytes, 3, p.line, line_step, 2);
      else gather_inner_patches(from, step, count, to, row_bytes, v->kernel, p.line, line_step, vectors);
    }
    if (!count) gather_patch(s, &p, image, top, left, to), count = 1;
    if ((ox += count) == h->output) {
      ox = 0;
      if (++oy == v->output) oy = 0, image += v->size * p.row_pitch;
    }
  }
}

// Pairs are int16. Quads get QUAD_OFFSET added, which Python takes out of the bias.
OUT_OF_LINE void prepare_integers(const char *restrict x, char *restrict to, i64 count, enum Arithmetic arithmetic) {
  if (arithmetic == QUADS) {
    const uint32_t offsets = QUAD_OFFSET * 0x01010101u;
    i64 i = 0;
    for (; i + (i64)sizeof(vec) <= count; i += sizeof(vec)) store(to + i, (vec)((uvec)load(x + i) ^ offsets));
    for (; i < count; i++) to[i] = (char)(x[i] ^ QUAD_OFFSET);
    return;
  }
  int16_t *wide = (int16_t *)to;
  i64 i = 0;
  for (; i + 2 * LANES <= count; i += 2 * LANES) widen_halves(wide + i, x + i);
  for (; i < count; i++) wide[i] = (int8_t)x[i];
}
