// Depthwise convolution, vectorised over channels. A block of neighbouring outputs shares its input loads.
// Inputs are reached through a table of pixel addresses, in which padding is just another pixel.
// int8 is multiplied in float lanes, which is faster, and exact while sums stay below 2^24.
#pragma once

#include "epilogue.h"

#define WIDEST_BLOCK 8

// The table has `lines` lines of `span` addresses. A line is a row of the kernel or, in the general form, one tap.
typedef struct {
  const char *const *table;
  const float *weights;  // Of the first line.
  i64 lines, shift;      // `shift` is added to every address, in elements.
  char *y;
  i64 outputs;
} Block;

INLINE void filter_vector(const Depthwise *s, const Block *b, const float *weights, i64 c, i64 n, int width, int taps,
                          int stride, bool is_int8) {
  const Epilogue *e = &s->epilogue;
  const int span = (width - 1) * stride + taps;
  vec sums[WIDEST_BLOCK];
  UNROLLED for (int i = 0; i < width; i++) sums[i] = bias_at(e, c, n);
  const char *const *line = b->table;
  for (i64 left = b->lines; left; left--, line += span, weights += taps * LANES) {
    vec w[7];
    UNROLLED for (int k = 0; k < taps; k++) w[k] = load(weights + k * LANES);
    UNROLLED for (int i = 0; i < span; i++) {
      vec x = load_either(line[i], b->shift + c, n, is_int8);
      IN_REGISTER(x);
      UNROLLED for (int k = 0; k < taps; k++) {
        if (i >= k && (i - k) % stride == 0 && (i - k) / stride < width) sums[(i - k) / stride] += x * w[k];
      }
    }
  }
  if (is_int8) {
    const vec scale = load_some(e->scales + c, n);
    UNROLLED for (int i = 0; i < width; i++) sums[i] = sums[i] * scale + (float)e->zero_point;
  }
  clamp_all(sums, width, e->low, e->high);
  const i64 pitch = s->channels * (is_int8 ? 1 : 4);
  char *y = b->y + c * (is_int8 ? 1 : 4);
  UNROLLED for (int i = 0; i < width; i++, y += pitch) {
    if (i == b->outputs) break;
    if (is_int8) narrow_some(y, nearest(sums[i]), n);
    else store_some((float *)y, sums[i], n);
  }
}

// `rows` holds the address of the input row under each of the kernel's valid rows, or null for a row of padding.
INLINE void filter_row(const Depthwise *shared, const char *const *rows, Range valid, char *y, const char **table,
                       int width, int taps, int stride, bool is_int8) {
  const Depthwise copy = *shared, *s = &copy;  // A local, which the stores to `y` cannot alias.
  const Axis *h = &s->horizontal;
  const i64 pitch = s->channels * (is_int8 ? 1 : 4), lines_per_row = taps == 1 ? h->kernel : 1;
  const i64 step = taps == 1 ? h->stride : 1, reach = (width - 1) * h->stride + (h->kernel - 1) * h->dilation;
  const i64 all_taps = s->vertical.kernel * h->kernel;
  const int span = (width - 1) * stride + taps;
  Block b = {.table = table, .weights = s->weights + valid.begin * h->kernel * LANES,
             .lines = (valid.end - valid.begin) * lines_per_row};
  bool was_inside = false, has_padding_row = false;
  for (i64 ky = valid.begin; ky < valid.end; ky++) has_padding_row |= !rows[ky];
  for (i64 ox = 0; ox < h->output; ox += width) {
    const i64 left = window_start(h, ox);
    const bool is_inside = !has_padding_row && left >= 0 && left + reach < h->size;
    if (is_inside && was_inside) {
      b.shift += width * h->stride * s->channels;
    } else {
      const char **entry = table;
      for (i64 ky = valid.begin; ky < valid.end; ky++) {
        const uint64_t size = rows[ky] ? h->size : 0;
        for (i64 kx = 0; kx < lines_per_row; kx++) {
          i64 ix = left + kx * h->dilation;
          UNROLLED for (int i = 0; i < span; i++, ix += step) {
            *entry++ = (uint64_t)ix < size ? rows[ky] + ix * pitch : s->padding;
          }
        }
      }
      b.shift = 0;
    }
    was_inside = is_inside;
    b.y = y + ox * pitch, b.outputs = lesser(width, h->output - ox);
    EACH_VECTOR(c, n, s->channels, filter_vector(s, &b, b.weights + c * all_taps, c, n, width, taps, stride, is_int8));
    if (!is_int8) activate(&shared->epilogue, (float *)b.y, b.outputs, s->channels, 0, s->channels);
  }
}

typedef void (*RowFilter)(const Depthwise *, const char *const *, Range, char *, const char **);

// The kernel widths and strides with a form of their own; the last entry is the general form.
#define EACH_FORM(X, W, I) X(W, I, 3, 1) X(W, I, 3, 2) X(W, I, 5, 1) X(W, I, 5, 2) X(W, I, 7, 1) X(W, I, 1, 1)
#define EACH_FILTER(X) \
  EACH_FORM(X, 8, 0) EACH_FORM(X, 7, 0) EACH_FORM(X, 5, 0) EACH_FORM(X, 8, 1) EACH_FORM(X, 7, 1) EACH_FORM(X, 5, 1)
#define DEFINE_FILTER(W, I, T, S)                                                                                  \
  static void filter_##W##_##I##_##T##_##S(const Depthwise *s, const char *const *rows, Range valid, char *y,      \
                                           const char **table) {                                                   \
    filter_row(s, rows, valid, y, table, W, T, S, I);                                                              \
  }
EACH_FILTER(DEFINE_FILTER)

static RowFilter choose_filter(const Depthwise *s) {
  const Axis *h = &s->horizontal;
  // Each block costs about one output more than it yields.
  const i64 cost_8 = divide_up(h->output, 8) * 9, cost_7 = divide_up(h->output, 7) * 8,
            cost_5 = divide_up(h->output, 5) * 6;
  const int width = cost_5 < lesser(cost_7, cost_8) ? 5 : cost_7 < cost_8 ? 7 : 8;
#define TRY_FILTER(W, I, T, S)                                                                         \
  if (width == W && s->is_int8 == I && (T == 1 || (h->kernel == T && h->stride == S && h->dilation == 1))) \
    return filter_##W##_##I##_##T##_##S;
  EACH_FILTER(TRY_FILTER)
  __builtin_unreachable();
}

// Compute some output rows of one image, whose input row r is at row r % `ring_rows` of `x`.
// Scratch holds the kernel's row addresses, then the table.
static void filter_rows(const Depthwise *s, const char *x, i64 ring_rows, Range outputs, char *y, char *scratch) {
  const Axis *v = &s->vertical;
  const i64 pitch = s->channels * (s->is_int8 ? 1 : 4);
  const RowFilter filter = choose_filter(s);
  const char **rows = (const char **)scratch;
  for (i64 oy = outputs.begin; oy < outputs.end; oy++, y += s->horizontal.output * pitch) {
    const i64 top = window_start(v, oy);
    Range valid = valid_taps(v, top);
    if (valid.end <= valid.begin) valid = (Range){0, 0};
    if (s->is_int8) valid = (Range){0, v->kernel};  // Its bias counts on every tap, since a raw zero is not a real one.
    for (i64 ky = valid.begin; ky < valid.end; ky++) {
      const i64 iy = top + ky * v->dilation;
      rows[ky] =
          iy < 0 || iy >= v->size ? NULL : x + (iy < ring_rows ? iy : iy % ring_rows) * s->horizontal.size * pitch;
    }
    filter(s, rows, valid, y, rows + v->kernel);
  }
}

static void depthwise(const Depthwise *s, Task task) {
  const Axis *v = &s->vertical, *h = &s->horizontal;
  const i64 pitch = s->channels * (s->is_int8 ? 1 : 4), bands = divide_up(v->output, s->task_rows);
  const i64 image = task.index / bands;
  const Range rows = piece(task.index % bands, s->task_rows, v->output);
  filter_rows(s, s->x + image * v->size * h->size * pitch, v->size, rows,
              s->y + (image * v->output + rows.begin) * h->output * pitch, task.scratch);
}
