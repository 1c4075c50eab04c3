// The GEMM microkernel: a tile of the output stays in registers while the rows of A meet one packed panel of B.
// Floats, int16 pairs and int8 quads all come as 32-bit words, so only the multiply-add and the ending differ.
#pragma once

#include "../epilogue.h"

#define USUAL_VECTORS (MOST_VECTORS == 4 ? 4 : 2)  // The panel width that runs fastest.
#define STREAM_AHEAD 4096  // Bytes. Weights that are read once come faster from memory if asked for this early.
#define MOST_ROWS 8  // More would run out of general registers.
#ifdef HAS_LANE_PRODUCTS  // Each row also holds its inputs in a register, and two are left for the weights.
#define FITTING_ROWS(vectors) (30 / ((vectors) + 1))
#else
#define FITTING_ROWS(vectors) (ACCUMULATORS / (vectors))
#endif
#define TILE_ROWS(vectors) (FITTING_ROWS(vectors) < MOST_ROWS ? FITTING_ROWS(vectors) : MOST_ROWS)

// Some rows of A times one panel of B. Pointers are already at the panel's first column.
// Integer sums with no `scales` are stored as they are, in dense rows of whole vectors.
typedef struct {
  const word *a, *b, *bias;
  const float *residual, *scales;
  char *y;
  i64 a_stride, y_stride, residual_stride, depth, columns;
  float zero_point, low, high;
  const char *ahead;  // The next panel, whose halves are fetched a little at a time while this one is in use.
  i64 ahead_step;     // Bytes for every four steps of depth.
  bool streams;       // Whether a tile of few rows finds its weights in memory rather than in cache.
  Forerunner *next_a;  // The next block of rows; null if the tensors are in cache.
} Panel;

INLINE void stream(const void *p, int bytes) {
  UNROLLED for (int i = 0; i < bytes; i += 64) __builtin_prefetch((const char *)p + STREAM_AHEAD + i);
}

// One word of A times one row of the panel. A tile's only row may take its weights straight from memory.
INLINE void multiply_add(vec *sums, const word *a, const vec *b, int rows, int vectors, enum Arithmetic arithmetic) {
  uint32_t bits;
  memcpy(&bits, a, sizeof bits);
  const vec x = arithmetic == FLOATS ? splat(*a) : (vec)(bits + (uvec){0});
  if (arithmetic == PAIRS && vectors == 2) return dot_pairs_two(sums, x, b);
  if (arithmetic == SMALL_QUADS) return dot_small_quads_two(sums, x, b);
  UNROLLED for (int v = 0; v < vectors; v++) {
    if (arithmetic == FLOATS) sums[v] = rows > 1 ? add_product(sums[v], x, b[v]) : sums[v] + x * b[v];
    else sums[v] = arithmetic == PAIRS ? dot_pairs(sums[v], x, b[v]) : dot_quads(sums[v], x, b[v]);
  }
}

INLINE void accumulate(vec *sums, const word *const *a, const word *b, i64 k, int rows, int vectors,
                       enum Arithmetic arithmetic) {
  vec weights[MOST_VECTORS];
  UNROLLED for (int v = 0; v < vectors; v++) weights[v] = load(b + (k * vectors + v) * LANES);
  UNROLLED for (int r = 0; r < rows; r++) {
    multiply_add(sums + r * vectors, a[r] + k, weights, rows, vectors, arithmetic);
  }
}

INLINE void accumulate_four(vec *sums, const word *const *a, const word *b, i64 k, int rows, int vectors,
                            enum Arithmetic arithmetic) {
#ifdef HAS_LANE_PRODUCTS
  const int turns = arithmetic == PAIRS ? 2 * rows : rows;
  vec x[MOST_ROWS];
  UNROLLED for (int r = 0; r < rows; r++) x[r] = load(a[r] + k);
  vec next = load(b + k * vectors * LANES);  // One ahead, for the cores that run in order.
  UNROLLED for (int i = 0; i < 4 * vectors; i++) {
    const int lane = i / vectors;
    vec weights = next, *column = sums + i % vectors;
    if (i + 1 < 4 * vectors) next = load(b + (k * vectors + i + 1) * LANES);
    if (arithmetic == PAIRS) weights = unzip_pairs(weights);
    UNROLLED for (int turn = 0; turn < turns; turn++) {
      vec *sum = column + turn % rows * vectors;
      if (arithmetic == FLOATS) *sum = add_lane_product(*sum, x[turn], lane, weights);
      else if (arithmetic == QUADS) *sum = dot_lane_quads(*sum, x[turn], lane, weights);
      else *sum = dot_lane_half(*sum, x[turn % rows], lane, turn / rows, weights);
    }
  }
#else
  UNROLLED for (int i = 0; i < 4; i++) accumulate(sums, a, b, k + i, rows, vectors, arithmetic);
#endif
}

// The ending of a tile whose last vector is partly used. It also adds the bias, which whole tiles start from.
OUT_OF_LINE void finish_ragged(const Panel *shared, const vec *sums, i64 first, int rows, int vectors, bool is_int8) {
  const Panel p = *shared;  // A local, which the stores cannot alias.
  EACH_VECTOR(i, n, p.columns, {
    const vec bias = p.bias ? load_some(p.bias + i, n) : (vec){0}, *sum = sums + i / LANES;
    if (is_int8) {
      const vec scale = load_some(p.scales + i, n);
      for (i64 row = first; row < first + rows; row++, sum += vectors) {
        const vec steps = to_float((ivec)((uvec)*sum + (uvec)bias)) * scale + p.zero_point;
        narrow_some(p.y + row * p.y_stride + i, nearest(clamp(steps, p.low, p.high)), n);
      }
    } else {
      for (i64 row = first; row < first + rows; row++, sum += vectors) {
        const vec added = p.residual ? bias + load_some(p.residual + row * p.residual_stride + i, n) : bias;
        store_some((float *)p.y + row * p.y_stride + i, clamp(*sum + added, p.low, p.high), n);
      }
    }
  });
}

INLINE void finish_whole(const Panel *p, vec *sums, i64 row, int rows, int vectors, bool is_int8) {
  const i64 y_stride = p->y_stride, residual_stride = p->residual_stride;
  if (is_int8) {
    UNROLLED for (int i = 0; i < rows * vectors; i++) {
      sums[i] = to_float((ivec)sums[i]) * load(p->scales + i % vectors * LANES) + p->zero_point;
    }
  } else if (p->residual) {
    const float *residual = p->residual + row * residual_stride;
    UNROLLED for (int r = 0; r < rows; r++, residual += residual_stride) {
      UNROLLED for (int v = 0; v < vectors; v++) sums[r * vectors + v] += load(residual + v * LANES);
    }
  }
  clamp_all(sums, rows * vectors, p->low, p->high);
  const i64 row_bytes = y_stride * (is_int8 ? 1 : 4);
  char *y = p->y + row * row_bytes;
  UNROLLED for (int r = 0; r < rows; r++, y += row_bytes) {
    UNROLLED for (int v = 0; v < vectors; v++) {
      const vec *sum = &sums[r * vectors + v];
      if (!is_int8) store((float *)y + v * LANES, *sum);
      else if (v % 2) narrow_two(y + (v - 1) * LANES, nearest(sum[-1]), nearest(*sum));
      else if (v + 1 == vectors) narrow(y + v * LANES, nearest(*sum));
    }
  }
}

// A small tile has too few sums to hide the latency of a multiply-add, so it works on several parts of the depth.
// Narrow vectors need as many streams of weights to keep memory busy; with the widest, one stream is faster.
INLINE i64 accumulate_parts(vec *sums, const word *const *a, const word *b, i64 depth, int rows, int vectors,
                            bool streams, enum Arithmetic arithmetic) {
  const int size = rows * vectors, parts = 4 * size <= ACCUMULATORS ? 4 : 2;
  const i64 length = depth / parts;
  UNROLLED for (int i = size; i < parts * size; i++) sums[i] = (vec){0};
  for (i64 k = 0; k < length; k++) {
    UNROLLED for (int part = 0; part < parts; part++) {
      const i64 step = LANES == 16 ? k * parts + part : k + part * length;
      if (streams) stream(b + step * vectors * LANES, vectors * sizeof(vec));
      accumulate(sums + part * size, a, b, step, rows, vectors, arithmetic);
    }
  }
  UNROLLED for (int i = size; i < parts * size; i++) {
    sums[i % size] = arithmetic == FLOATS ? sums[i % size] + sums[i] : (vec)((uvec)sums[i % size] + (uvec)sums[i]);
  }
  return parts * length;
}

// In a large tensor, the ending would wait for its lines, and the next block's first tiles for their rows.
INLINE void prefetch_for(Panel *p, i64 row, int rows, int width) {
  UNROLLED for (int r = 0; r < rows; r++) {
    if (p->residual) prefetch(p->residual + (row + r) * p->residual_stride, width);
    else prefetch((const float *)p->y + (row + r) * p->y_stride, width);
  }
  advance(p->next_a);
}

INLINE void run_tiles(Panel *p, i64 row, i64 count, int rows, int vectors, enum Arithmetic arithmetic) {
  const int size = rows * vectors, width = vectors * LANES;
  const bool is_whole = p->columns == width;
  const i64 depth = p->depth, ahead_step = p->ahead_step, half_panel = depth * width * 2;
  const char *ahead = p->ahead;
  for (; count; count--, row += rows) {
    vec sums[ACCUMULATORS];
    const word *a[MOST_ROWS], *b = p->b;
    UNROLLED for (int r = 0; r < rows; r++) a[r] = p->a + (row + r) * p->a_stride;
    UNROLLED for (int v = 0; v < vectors; v++) {
      vec start = is_whole && p->bias ? load(p->bias + v * LANES) : (vec){0};
      UNROLLED for (int r = 0; r < rows; r++) sums[r * vectors + v] = start;
    }
    if (arithmetic == FLOATS && p->next_a) prefetch_for(p, row, rows, width);
    i64 k = 0;
    if (size <= 4 && p->streams) {
      k = accumulate_parts(sums, a, b, depth, rows, vectors, true, arithmetic);
    } else if (size <= 4 && arithmetic == FLOATS) {
      k = accumulate_parts(sums, a, b, depth, rows, vectors, false, arithmetic);
    } else {
      for (const i64 end = depth & ~3; k < end; k += 4, ahead += ahead_step) {
        i64 at = 0;
        do __builtin_prefetch(ahead + at, 0, 2), __builtin_prefetch(ahead + at + half_panel, 0, 2);
        while ((at += 64) < ahead_step);
        accumulate_four(sums, a, b, k, rows, vectors, arithmetic);
      }
    }
    for (; k < depth; k++) accumulate(sums, a, b, k, rows, vectors, arithmetic);
    if (arithmetic != FLOATS && !p->scales) {
      UNROLLED for (int i = 0; i < size; i++) store(p->y + (row * vectors + i) * sizeof(vec), sums[i]);
    } else if (is_whole) {
      finish_whole(p, sums, row, rows, vectors, arithmetic != FLOATS);
    } else {
      vec spilled[ACCUMULATORS];  // A copy, so that `sums` never needs an address.
      UNROLLED for (int i = 0; i < size; i++) spilled[i] = sums[i];
      finish_ragged(p, spilled, row, rows, vectors, arithmetic != FLOATS);
    }
  }
  p->ahead = ahead;
}

// One function per arithmetic and tile size; those that this instruction set cannot hold are empty.
#define EACH_HEIGHT(X, A, V) X(A, V, 1) X(A, V, 2) X(A, V, 3) X(A, V, 4) X(A, V, 5) X(A, V, 6) X(A, V, 7) X(A, V, 8)
#define EACH_WIDTH(X, A) EACH_HEIGHT(X, A, 1) EACH_HEIGHT(X, A, 2) EACH_HEIGHT(X, A, 3) EACH_HEIGHT(X, A, 4)
#define EACH_TILE(X) EACH_WIDTH(X, FLOATS) EACH_WIDTH(X, PAIRS) EACH_WIDTH(X, QUADS) EACH_HEIGHT(X, SMALL_QUADS, 2)
#define HAS_ARITHMETIC(A) (A == QUADS ? HAS_QUADS : A != SMALL_QUADS || HAS_SMALL_QUADS)
#define DEFINE_TILES(A, V, R)                                                                          \
  static void tiles_##A##_##V##_##R(Panel *p, i64 row, i64 count) {                                    \
    if (V <= MOST_VECTORS && R <= TILE_ROWS(V) && HAS_ARITHMETIC(A)) run_tiles(p, row, count, R, V, A); \
  }
#define LIST_TILES(A, V, R) [A][V - 1][R - 1] = tiles_##A##_##V##_##R,
EACH_TILE(DEFINE_TILES)
static void (*const tile_functions[4][4][MOST_ROWS])(Panel *, i64, i64) = {EACH_TILE(LIST_TILES)};

// Rows shared evenly among the fewest tiles, so that none is left with too few to run at full speed.
typedef struct {
  int height, taller, others;  // `taller` tiles have one row more than `height`.
} Tiling;

INLINE Tiling tiling_of(int rows, int vectors) {
  static const int heights[] = {TILE_ROWS(1), TILE_ROWS(2), TILE_ROWS(3), TILE_ROWS(4)};
  int tiles = (rows + heights[vectors - 1] - 1) / heights[vectors - 1];
  return (Tiling){rows / tiles, rows % tiles, tiles - rows % tiles};
}

INLINE void run_panel(Panel *p, Tiling tiling, int vectors, enum Arithmetic arithmetic) {
  if (tiling.taller) tile_functions[arithmetic][vectors - 1][tiling.height](p, 0, tiling.taller);
  tile_functions[arithmetic][vectors - 1][tiling.height - 1](p, tiling.taller * (tiling.height + 1), tiling.others);
}
