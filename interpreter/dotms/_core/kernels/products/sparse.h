// A product that skips the zeros of A, which after a ReLU are often most of it.
// A tile is only two rows high, so that they have zeros in common, and several panels wide to make up for it.
// Such a tile reads the weights fast, so the depth goes by in slices whose weights stay in L1.
#pragma once

#include "multiply.h"

#define SPARSE_ROWS 2
#define SPARSE_SUMS (ACCUMULATORS < 16 ? ACCUMULATORS : 16)
#define SPARSE_PANELS (SPARSE_SUMS / SPARSE_ROWS / USUAL_VECTORS)
#define SPARSE_WIDTH (USUAL_VECTORS * LANES)
#define SLICE 64
#define HIGHEST_DENSITY 0.75  // Beyond this, the dense tiles are faster.

typedef uint64_t Mask;  // A bit for each step of a slice at which some row of a tile is not zero.

// Surplus rows of the last tile repeat the last real one.
INLINE i64 tile_row(const Product *m, i64 tile, int r) { return lesser(tile * SPARSE_ROWS + r, m->rows - 1); }

INLINE Mask mask_of(const float *const *a, i64 start, i64 count) {
  Mask mask = 0;
  EACH_VECTOR(k, n, count, {
    ivec bits = {0};
    UNROLLED for (int r = 0; r < SPARSE_ROWS; r++) bits |= (ivec)load_some(a[r] + start + k, n);
    mask |= (Mask)lane_bits((vec)bits != 0) << k;
  });
  return mask;
}

// Fill masks[slice][tile]; a slice's extra last mask joins its others. Gives up early if there are too few zeros.
static bool find_zeros(const Product *m, Mask *masks) {
  const i64 tiles = divide_up(m->rows, SPARSE_ROWS), depth = m->depth, allowance = depth * HIGHEST_DENSITY;
  i64 excess = 0;
  for (i64 tile = 0; tile < tiles && excess < depth; tile++, excess -= allowance) {
    const float *a[SPARSE_ROWS];
    UNROLLED for (int r = 0; r < SPARSE_ROWS; r++) a[r] = m->a + tile_row(m, tile, r) * m->a_stride;
    Mask *slice = masks;
    for (i64 k = 0; k < depth; k += SLICE, slice += tiles + 1) {
      const Mask mask = k + SLICE <= depth ? mask_of(a, k, SLICE) : mask_of(a, k, depth - k);
      slice[tile] = mask, slice[tiles] = tile ? slice[tiles] | mask : mask;
      excess += __builtin_popcountll(mask);
    }
  }
  return excess <= 0;
}

INLINE void accumulate_sparse(vec *sums, const float *const *a, const float *const *b, Mask mask, int vectors) {
  for (; mask; mask &= mask - 1) {
    const unsigned k = __builtin_ctzll(mask);
    size_t offset = k * (unsigned)(SPARSE_WIDTH * sizeof(float));
    OPAQUE(offset);  // One index for all panels, rather than an addition for each.
    vec x[SPARSE_ROWS];
    UNROLLED for (int r = 0; r < SPARSE_ROWS; r++) x[r] = splat(a[r][k]);
    UNROLLED for (int v = 0; v < vectors; v++) {
      vec weight = load((const char *)(b[v / USUAL_VECTORS] + v % USUAL_VECTORS * LANES) + offset);
      IN_REGISTER(weight);
      UNROLLED for (int r = 0; r < SPARSE_ROWS; r++) sums[r * vectors + v] += x[r] * weight;
    }
  }
}

// Every residual is read before any sum is stored, since the two may share memory and rows may repeat.
INLINE void finish_sparse(const Product *m, vec *sums, i64 tile, i64 column, int vectors) {
  if (m->residual) UNROLLED for (int r = 0; r < SPARSE_ROWS; r++) {
    const float *residual = m->residual + tile_row(m, tile, r) * m->residual_stride + column;
    UNROLLED for (int v = 0; v < vectors; v++) sums[r * vectors + v] += load(residual + v * LANES);
  }
  clamp_all(sums, SPARSE_ROWS * vectors, m->epilogue->low, m->epilogue->high);
  UNROLLED for (int r = 0; r < SPARSE_ROWS; r++) {
    float *y = (float *)m->y + tile_row(m, tile, r) * m->y_stride + column;
    UNROLLED for (int v = 0; v < vectors; v++) store(y + v * LANES, sums[r * vectors + v]);
  }
}

// All rows times some whole panels. Between slices, the sums wait in `waiting`.
INLINE void sparse_panels(const Product *shared, i64 column, const Mask *masks, vec *waiting, int panels) {
  const Product copy = *shared, *m = &copy;  // A local, which the stores cannot alias.
  const int vectors = panels * USUAL_VECTORS, size = SPARSE_ROWS * vectors;
  const i64 tiles = divide_up(m->rows, SPARSE_ROWS), prefetches = divide_up(SLICE, tiles);
  const Mask *first_masks = masks;
  for (i64 k = 0; k < m->depth; k += SLICE, masks += tiles + 1) {
    const bool is_last = k + SLICE >= m->depth;
    const float *b[SPARSE_PANELS];
    UNROLLED for (int p = 0; p < panels; p++) b[p] = m->b + (column + p * SPARSE_WIDTH) * m->depth + k * SPARSE_WIDTH;
    const i64 ahead = (is_last ? panels * m->depth - k : SLICE) * SPARSE_WIDTH;
    Mask wanted = is_last ? first_masks[tiles] : masks[2 * tiles + 1];
    for (i64 tile = 0; tile < tiles; tile++) {
      for (i64 i = 0; i < prefetches && wanted; i++, wanted &= wanted - 1) {
        UNROLLED for (int p = 0; p < panels; p++) {
          prefetch(b[p] + ahead + __builtin_ctzll(wanted) * SPARSE_WIDTH, SPARSE_WIDTH);
        }
      }
      const float *a[SPARSE_ROWS];
      UNROLLED for (int r = 0; r < SPARSE_ROWS; r++) a[r] = m->a + tile_row(m, tile, r) * m->a_stride + k;
      vec sums[SPARSE_SUMS];
      if (k) UNROLLED for (int i = 0; i < size; i++) sums[i] = waiting[tile * size + i];
      else UNROLLED for (int i = 0; i < size; i++) sums[i] = bias_at(m->epilogue, column + i % vectors * LANES, LANES);
      accumulate_sparse(sums, a, b, masks[tile], vectors);
      if (is_last) finish_sparse(m, sums, tile, column, vectors);
      else UNROLLED for (int i = 0; i < size; i++) waiting[tile * size + i] = sums[i];
    }
  }
}

// Returns the first column that is left for the dense tiles.
OUT_OF_LINE i64 multiply_sparse(const Product *m, vec *waiting, Mask *masks) {
  i64 column = m->columns.begin, left = (m->columns.end - column) / SPARSE_WIDTH;
  // One row waits for memory, which serves whole panels faster than scattered lines.
  if (!left || m->rows == 1 || !find_zeros(m, masks)) return column;
  for (i64 panels; left; left -= panels, column += panels * SPARSE_WIDTH) {
    panels = divide_up(left, divide_up(left, SPARSE_PANELS));
    UNROLLED for (int known = 1; known <= SPARSE_PANELS; known++) {
      if (panels == known) sparse_panels(m, column, masks, waiting, known);
    }
    activate(m->epilogue, (float *)m->y + column, m->rows, m->y_stride, column, panels * SPARSE_WIDTH);
  }
  return column;
}
