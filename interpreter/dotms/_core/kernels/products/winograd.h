// Winograd's convolution: tiles of the input and the 3x3 kernel are transformed so that their convolution becomes
// one product per point, that is one GEMM over channels. 4x4 outputs take 36 products instead of 144; 2x2 take 16.
#pragma once

#include "pack.h"

// The 4x4 form interpolates at 0, infinity, +-NEAR and +-FAR, which rounds far better than the usual +-1 and +-2.
#define NEAR 0.625f
#define FAR 1.5f
#define NEAR_2 (NEAR * NEAR)
#define FAR_2 (FAR * FAR)

INLINE void transform_kernel(const vec *g, vec *out, int unit) {
  if (unit == 2) {
    out[0] = g[0], out[1] = (g[0] + g[2] + g[1]) * 0.5f, out[2] = (g[0] + g[2] - g[1]) * 0.5f, out[3] = g[2];
    return;
  }
  const float near_weight = 1 / (2 * NEAR_2 * (NEAR_2 - FAR_2)), far_weight = 1 / (2 * FAR_2 * (FAR_2 - NEAR_2));
  const vec near = g[0] + NEAR_2 * g[2], far = g[0] + FAR_2 * g[2];
  out[0] = g[0] * (1 / (NEAR_2 * FAR_2));
  out[1] = (near + NEAR * g[1]) * near_weight, out[2] = (near - NEAR * g[1]) * near_weight;
  out[3] = (far + FAR * g[1]) * far_weight, out[4] = (far - FAR * g[1]) * far_weight;
  out[5] = g[2];
}

INLINE void transform_input(const vec *d, vec *out, int unit) {
  if (unit == 2) {
    out[0] = d[0] - d[2], out[1] = d[1] + d[2], out[2] = d[2] - d[1], out[3] = d[3] - d[1];
    return;
  }
  const vec near_even = d[4] - FAR_2 * d[2], near_odd = d[3] - FAR_2 * d[1];
  const vec far_even = d[4] - NEAR_2 * d[2], far_odd = d[3] - NEAR_2 * d[1];
  out[0] = far_even - FAR_2 * (d[2] - NEAR_2 * d[0]);
  out[1] = near_even + NEAR * near_odd, out[2] = near_even - NEAR * near_odd;
  out[3] = far_even + FAR * far_odd, out[4] = far_even - FAR * far_odd;
  out[5] = (d[5] - NEAR_2 * d[3]) - FAR_2 * far_odd;
}

INLINE void transform_output(const vec *m, vec *out, int unit) {
  if (unit == 2) {
    out[0] = m[0] + m[1] + m[2], out[1] = m[1] - m[2] + m[3];
    return;
  }
  const vec near_even = m[1] + m[2], near_odd = NEAR * (m[1] - m[2]), far_even = m[3] + m[4],
            far_odd = FAR * (m[3] - m[4]);
  out[0] = m[0] + near_even + far_even;
  out[1] = near_odd + far_odd;
  out[2] = NEAR_2 * near_even + FAR_2 * far_even;
  out[3] = NEAR_2 * near_odd + (FAR_2 * far_odd + m[5]);
}

// A task is one panel of columns.
static void winograd_weights(const WinogradWeights *s, Task task) {
  const Range columns = piece(task.index, s->vectors * LANES, s->columns);
  const i64 side = s->unit + 2, depth = 9 * s->channels, plane = packed_size(s->channels, s->columns);
  const i64 size = packed_size(s->channels, columns.end - columns.begin);
  float *taps = (float *)task.scratch, *y = s->y + columns.begin * s->channels;
  pack_panel(s->x + columns.begin * depth, taps, depth, columns.end - columns.begin, 1, depth);
  for (i64 i = 0; i < size; i += LANES) {
    vec rows[3][6], out[6];
    for (int ky = 0; ky < 3; ky++) {
      const float *g = taps + 3 * ky * size + i;
      transform_kernel((vec[]){load(g), load(g + size), load(g + 2 * size)}, rows[ky], s->unit);
    }
    for (int px = 0; px < side; px++) {
      transform_kernel((vec[]){rows[0][px], rows[1][px], rows[2][px]}, out, s->unit);
      for (int py = 0; py < side; py++) store(y + (py * side + px) * plane + i, out[py]);
    }
  }
}

// The top left output pixel of a tile.
typedef struct {
  i64 image, y, x;
} Corner;

INLINE Corner corner_of(const Winograd *s, i64 tile, int unit) {
  const i64 across = divide_up(s->horizontal.output, unit), down = divide_up(s->vertical.output, unit);
  return (Corner){tile / across / down, tile / across % down * unit, tile % across * unit};
}

INLINE void step_corner(const Winograd *s, Corner *corner, int unit) {
  if ((corner->x += unit) < s->horizontal.output) return;
  corner->x = 0;
  if ((corner->y += unit) >= s->vertical.output) corner->y = 0, corner->image++;
}

// Both transforms read too many lines at once for the processor to foresee, so they fetch what the next tile needs.
INLINE void input_vector(const float *const *pixels, i64 shift, i64 ahead, float *to, i64 plane, i64 n, int unit) {
  const int side = unit + 2;
  vec columns[6][6], line[6], out[6];
  OPAQUE(pixels);
  UNROLLED for (int x = 0; x < side; x++) {
    UNROLLED for (int y = 0; y < side; y++) {
      line[y] = load_some(pixels[y * side + x] + shift, n);
      if (x >= 2) __builtin_prefetch(pixels[y * side + x] + ahead);
    }
    transform_input(line, columns[x], unit);
  }
  UNROLLED for (int y = 0; y < side; y++) {
    UNROLLED for (int x = 0; x < side; x++) line[x] = columns[x][y];
    transform_input(line, out, unit);
    UNROLLED for (int x = 0; x < side; x++, to += plane) OPAQUE(to), store(to, out[x]);
  }
}

// Pixels are reached through a table of addresses. Among tiles without padding, one table serves, shifted.
INLINE void input_tiles(const Winograd *s, Part part, Range tiles, float *to, i64 plane, int unit) {
  const Axis *v = &s->vertical, *h = &s->horizontal;
  const int side = unit + 2;
  const float *pixels[36];
  Corner corner = corner_of(s, tiles.begin, unit);
  bool was_inner = false;
  for (i64 t = tiles.begin, origin = 0; t < tiles.end; t++, to += round_up(s->channels, LANES)) {
    const i64 top = corner.y - v->before, left = corner.x - h->before;
    const i64 start = ((corner.image * v->size + top) * h->size + left) * part.pixel_stride;
    const bool is_inner = top >= 0 && top + side <= v->size && left >= 0 && left + side <= h->size;
    if (!is_inner || !was_inner) {
      origin = start;
      for (int y = 0; y < side; y++) {
        const uint64_t width = top + y >= 0 && top + y < v->size ? h->size : 0;
        const float *row = part.data + start + y * h->size * part.pixel_stride;
        UNROLLED for (int x = 0; x < side; x++) {
          pixels[y * side + x] = (uint64_t)(left + x) < width ? row + x * part.pixel_stride : s->padding;
        }
      }
    }
    EACH_VECTOR(c, n, part.channels, {
      const i64 shift = start - origin + c;
      input_vector(pixels, shift, shift + unit * part.pixel_stride, to + c, plane, n, unit);
    });
    was_inner = is_inner, step_corner(s, &corner, unit);
  }
}

INLINE void output_vector(const Winograd *s, const float *from, i64 plane, i64 offset, i64 height, i64 width, i64 c,
                          i64 n, int unit) {
  const Epilogue *e = &s->epilogue;
  const int side = unit + 2;
  const vec bias = bias_at(e, c, n);
  const float low = e->low, high = e->high, *residual = e->residual;
  vec rows[6][4], line[6], out[4];
  UNROLLED for (int y = 0; y < side; y++) {
    UNROLLED for (int x = 0; x < side; x++, from += plane) {
      OPAQUE(from), line[x] = load(from), __builtin_prefetch(from + 16);
    }
    transform_output(line, rows[y], unit);
  }
  UNROLLED for (int x = 0; x < unit; x++) {
    if (x == width) break;
    UNROLLED for (int y = 0; y < side; y++) line[y] = rows[y][x];
    transform_output(line, out, unit);
    i64 at = offset + x * s->columns + c;
    UNROLLED for (int y = 0; y < unit; y++, at += s->horizontal.output * s->columns) {
      if (y == height) break;
      OPAQUE(at);
      const vec sum = residual ? out[y] + bias + load_some(residual + at, n) : out[y] + bias;
      store_some(s->y + at, clamp(sum, low, high), n);
    }
  }
}

INLINE void output_tiles(const Winograd *s, Range tiles, const float *from, i64 plane, Range columns, int unit) {
  const Axis *v = &s->vertical, *h = &s->horizontal;
  const i64 count = columns.end - columns.begin;
  Corner corner = corner_of(s, tiles.begin, unit);
  for (i64 t = tiles.begin, waiting = 0; t < tiles.end; t++, from += s->task_columns) {
    const i64 height = lesser(unit, v->output - corner.y), width = lesser(unit, h->output - corner.x);
    const i64 offset = ((corner.image * v->output + corner.y) * h->output + corner.x) * s->columns;
    EACH_VECTOR(c, n, count, output_vector(s, from + c, plane, offset, height, width, columns.begin + c, n, unit));
    step_corner(s, &corner, unit), waiting += width;
    if (corner.x && t + 1 < tiles.end && waiting * count < 2 * ACTIVATED_COLUMNS) continue;
    float *y = s->y + offset + (width - waiting) * s->columns + columns.begin;
    for (i64 row = 0; row < height; row++, y += h->output * s->columns) {
      activate(&s->epilogue, y, waiting, s->columns, columns.begin, count);
    }
    waiting = 0;
  }
}

// Tiles go through a tensor about evenly, a row of them at a time. This is the part for `count` tiles from `first`.
INLINE Forerunner share_of(const float *tensor, i64 size, i64 first, i64 count, i64 all_tiles, i64 turns) {
  const i64 each = size / all_tiles;
  return forerunner(tensor + first * each, greater(0, lesser(count, all_tiles - first)) * each, turns);
}

// Scratch holds a plane of transformed inputs per point, then a plane of products per point.
INLINE void winograd_task(const Winograd *shared, Task task, int unit) {
  const Winograd copy = *shared, *s = &copy;  // A local, which the stores cannot alias.
  const Axis *v = &s->vertical, *h = &s->horizontal;
  const i64 across = divide_up(h->output, unit), all_tiles = s->images * divide_up(v->output, unit) * across;
  const i64 column_pieces = divide_up(s->columns, s->task_columns), points = (unit + 2) * (unit + 2);
  const Range tiles = piece(task.index / column_pieces, s->task_tiles, all_tiles);
  const Range columns = piece(task.index % column_pieces, s->task_columns, s->columns);
  const i64 count = tiles.end - tiles.begin, in_pitch = round_up(s->channels, LANES), out_pitch = s->task_columns;
  const i64 in_plane = s->in_plane, out_plane = s->out_plane;
  float *inputs = (float *)task.scratch, *products = (float *)(task.scratch + s->products_at);
  for (i64 i = 0, channel = 0; i < s->part_count; channel += shared->parts[i++].channels) {
    input_tiles(s, shared->parts[i], tiles, inputs + channel, in_plane, unit);
  }
  // Whole vectors: the padding columns have zero weights.
  Product m = {.a = inputs, .a_stride = in_pitch, .b = s->weights + columns.begin * s->channels, .y = (char *)products,
               .y_stride = out_pitch, .rows = count, .depth = s->channels, .epilogue = &NO_EPILOGUE,
               .vectors = s->vectors, .columns = {0, round_up(columns.end - columns.begin, LANES)}};
  // The products leave memory idle, so they fetch the pixels of a later row of tiles.
  const i64 later = column_pieces == 1 ? tiles.begin + across : all_tiles;
  Forerunner next[1 + sizeof s->parts / sizeof(Part)];
  next[0] = share_of(s->y, s->images * v->output * h->output * s->columns, later, count, all_tiles, points);
  for (i64 i = 0; i < s->part_count; i++) {
    const i64 size = s->images * v->size * h->size * shared->parts[i].pixel_stride;
    next[1 + i] = share_of(shared->parts[i].data, size, later + count, count, all_tiles, points);
  }
  for (i64 point = 0; point < points; point++) {
    for (i64 i = 0; i <= s->part_count; i++) advance(&next[i]);
    multiply(&m);
    m.a += in_plane, m.b += packed_size(s->channels, s->columns), m.y += out_plane * sizeof(float);
  }
  output_tiles(s, tiles, products, out_plane, columns, unit);
}

static void winograd(const Winograd *s, Task task) {
  if (s->unit == 4) winograd_task(s, task, 4);
  else winograd_task(s, task, 2);
}
