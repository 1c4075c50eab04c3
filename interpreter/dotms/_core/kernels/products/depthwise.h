// Depthwise convolution, vectorised over channels. A block of neighbouring outputs shares its input loads.
// Inputs are reached through a table of pixel addresses, in which padding is just another pixel.
// int8 is multiplied in float lanes, which is faster, and exact while sums stay below 2^24.
#pragma once

#include "../epilogue.h"

#define WIDEST_BLOCK 8
#define TALLEST_STRIP 4

// The table has lines of `span` addresses. A line is a row of the input or, in the general form, one tap in it.
typedef struct {
  const char *const *table;
  const float *weights;  // Of the first line.
  i64 lines;
} Row;

// Rows of outputs that are computed together, so that the inputs they share are read from L1.
typedef struct {
  const char **inputs;  // The address of each input row under them, or null for a row of padding.
  const char **table;
  Range used;  // Of the inputs.
  Row rows[TALLEST_STRIP];
  i64 height;
  char *y;
} Strip;

// `shift` is added to every address, in elements.
INLINE void filter_vector(const Depthwise *s, const Row *row, i64 shift, const float *weights, char *y, i64 outputs,
                          i64 c, i64 n, int width, int taps, int stride, bool is_int8) {
  const Epilogue *e = &s->epilogue;
  const int span = (width - 1) * stride + taps;
  vec sums[WIDEST_BLOCK];
  UNROLLED for (int i = 0; i < width; i++) sums[i] = bias_at(e, c, n);
  const char *const *line = row->table;
  for (i64 left = row->lines; left; left--, line += span, weights += taps * LANES) {
    vec w[7];
    UNROLLED for (int k = 0; k < taps; k++) w[k] = load(weights + k * LANES);
    UNROLLED for (int i = 0; i < span; i++) {
      vec x = load_either(line[i], shift + c, n, is_int8);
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
  y += c * (is_int8 ? 1 : 4);
  UNROLLED for (int i = 0; i < width; i++, y += pitch) {
    if (i == outputs) break;
    if (is_int8) narrow_some(y, nearest(sums[i]), n);
    else store_some((float *)y, sums[i], n);
  }
}

INLINE void filter_strip(const Depthwise *shared, const Strip *strip, int width, int taps, int stride, bool is_int8) {
  const Depthwise copy = *shared, *s = &copy;  // A local, which the stores to `y` cannot alias.
  const Axis *h = &s->horizontal;
  const i64 pitch = s->channels * (is_int8 ? 1 : 4), lines_per_row = taps == 1 ? h->kernel : 1;
  const i64 step = taps == 1 ? h->stride : 1, reach = (width - 1) * h->stride + (h->kernel - 1) * h->dilation;
  const i64 all_taps = s->vertical.kernel * h->kernel, row_pitch = h->output * pitch;
  const int span = (width - 1) * stride + taps;
  const Row *const end = strip->rows + strip->height;
  bool was_inside = false, has_padding_row = false;
  for (i64 iy = strip->used.begin; iy < strip->used.end; iy++) has_padding_row |= !strip->inputs[iy];
  for (i64 ox = 0, shift = 0; ox < h->output; ox += width) {
    const i64 left = window_start(h, ox), outputs = lesser(width, h->output - ox);
    const bool is_inside = !has_padding_row && left >= 0 && left + reach < h->size;
    if (is_inside && was_inside) {
      shift += width * h->stride * s->channels;
    } else {
      const char **entry = strip->table;
      for (i64 iy = strip->used.begin; iy < strip->used.end; iy++) {
        const char *input = strip->inputs[iy];
        const uint64_t size = input ? h->size : 0;
        for (i64 kx = 0; kx < lines_per_row; kx++) {
          i64 ix = left + kx * h->dilation;
          UNROLLED for (int i = 0; i < span; i++, ix += step) {
            *entry++ = (uint64_t)ix < size ? input + ix * pitch : s->padding;
          }
        }
      }
      shift = 0;
    }
    was_inside = is_inside;
    char *const corner = strip->y + ox * pitch;
    EACH_VECTOR(c, n, s->channels, {
      char *y = corner;
      for (const Row *row = strip->rows; row < end; row++, y += row_pitch) {
        filter_vector(s, row, shift, row->weights + c * all_taps, y, outputs, c, n, width, taps, stride, is_int8);
      }
    });
    for (i64 r = 0; !is_int8 && r < strip->height; r++) {
      activate(&shared->epilogue, (float *)(corner + r * row_pitch), outputs, s->channels, 0, s->channels);
    }
  }
}

typedef struct {
  void (*run)(const Depthwise *, const Strip *);
  i64 lines_per_row, span;
} Filter;

// The kernel widths and strides with a form of their own; the last entry is the general form.
#define EACH_FORM(X, W, I) X(W, I, 3, 1) X(W, I, 3, 2) X(W, I, 5, 1) X(W, I, 5, 2) X(W, I, 7, 1) X(W, I, 1, 1)
#define EACH_FILTER(X) \
  EACH_FORM(X, 8, 0) EACH_FORM(X, 7, 0) EACH_FORM(X, 5, 0) EACH_FORM(X, 8, 1) EACH_FORM(X, 7, 1) EACH_FORM(X, 5, 1)
#define DEFINE_FILTER(W, I, T, S) \
  static void filter_##W##_##I##_##T##_##S(const Depthwise *s, const Strip *strip) { \
    filter_strip(s, strip, W, T, S, I); \
  }
EACH_FILTER(DEFINE_FILTER)

static Filter choose_filter(const Depthwise *s) {
  const Axis *h = &s->horizontal;
  // Each block costs about one output more than it yields.
  const i64 cost_8 = divide_up(h->output, 8) * 9, cost_7 = divide_up(h->output, 7) * 8,
            cost_5 = divide_up(h->output, 5) * 6;
  const int width = cost_5 < lesser(cost_7, cost_8) ? 5 : cost_7 < cost_8 ? 7 : 8;
#define TRY_FILTER(W, I, T, S)                                                                         \
  if (width == W && s->is_int8 == I && (T == 1 || (h->kernel == T && h->stride == S && h->dilation == 1))) \
    return (Filter){filter_##W##_##I##_##T##_##S, T == 1 ? h->kernel : 1, (W - 1) * S + T};
  EACH_FILTER(TRY_FILTER)
  __builtin_unreachable();
}

// Compute some output rows of one image, whose input row r is at row r % `ring_rows` of `x`.
// Scratch holds the addresses of a strip's input rows, then the table.
static void filter_rows(const Depthwise *s, const char *x, i64 ring_rows, Range outputs, char *y, char *scratch) {
  const Axis *v = &s->vertical, *h = &s->horizontal;
  const i64 pitch = s->channels * (s->is_int8 ? 1 : 4);
  const Filter filter = choose_filter(s);
  Strip strip;
  strip.inputs = (const char **)scratch, strip.table = (const char **)(scratch + s->table_at);
  for (i64 oy = outputs.begin; oy < outputs.end; oy += strip.height, y += strip.height * h->output * pitch) {
    const i64 top = window_start(v, oy);
    strip.height = lesser(s->strip_rows, outputs.end - oy), strip.y = y;
    Axis whole = *v;
    whole.kernel += (strip.height - 1) * v->stride;
    // An int8 bias counts on every tap, since a raw zero is not a real one.
    const Range used = strip.used = s->is_int8 ? (Range){0, whole.kernel} : valid_taps(&whole, top);
    for (i64 i = used.begin; i < used.end; i++) {
      const i64 iy = top + i * v->dilation;
      strip.inputs[i] = iy < 0 || iy >= v->size ? NULL : x + (iy < ring_rows ? iy : iy % ring_rows) * h->size * pitch;
    }
    for (i64 r = 0, start = 0; r < strip.height; r++, start += v->stride) {
      const i64 first = greater(start, used.begin), count = greater(0, lesser(start + v->kernel, used.end) - first);
      strip.rows[r] = (Row){strip.table + (first - used.begin) * filter.lines_per_row * filter.span,
                            s->weights + (first - start) * h->kernel * LANES, count * filter.lines_per_row};
    }
    filter.run(s, &strip);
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
