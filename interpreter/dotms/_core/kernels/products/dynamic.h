// Dynamic quantization: int8 activations scaled by their own extremes, and their product with int8 weights.
#pragma once

#include <float.h>

#include "codes.h"
#include "patches.h"

#define FLAT_RANGE 0.01f  // As in dynamic_quant.py.

enum { ZERO_POINTS, SCALES, OFFSETS, SUMS, TERM_ROWS };  // As in codes.py.

INLINE void find_record(const float *x, i64 length, bool is_symmetric, float *scale, float *zero_point) {
  vec lows = splat(x[0]), highs = lows;
  ivec has_nan = {0};
  EACH_VECTOR(i, n, length, {
    const vec value = first_lanes(load_some(x + i, n), n, x[0]);
    lows = minimum(value, lows), highs = maximum(value, highs), has_nan |= value != value;
  });
  const float low = -lane_maximum(-lows), high = lane_maximum(highs);
  const float extent = lane_bits(has_nan) ? NAN : is_symmetric ? (high > -low ? high : -low) : high - low;
  *scale = (extent == 0 ? FLAT_RANGE : extent) / (is_symmetric ? 127 : 255);
  if (*scale < FLT_MIN) *scale = FLT_MIN;  // Kernels take subnormal numbers for zero.
  *zero_point = is_symmetric ? 0 : roundf(-128 - low / *scale);
}

static void dynamic_quantize(const DynamicQuantize *shared, Task task) {
  const DynamicQuantize s = *shared;
  const Range slices = piece(task.index, s.task_slices, s.slices);
  for (i64 slice = slices.begin; slice < slices.end; slice++) {
    const i64 start = slice * s.length;
    float scale, zero_point;
    find_record(s.x + start, s.length, s.is_symmetric, &scale, &zero_point);
    const float inverse = 1 / scale;
    EACH_VECTOR(i, n, s.length, {
      vec steps = load_some(s.x + start + i, n) * inverse;
      steps = maximum(steps, splat(-INFINITY)) + zero_point;  // The product is rounded before the sum, not fused.
      const ivec q = round_away(minimum(maximum(steps, splat(-128)), splat(127)));  // NaN gives the lowest.
      if (s.real) store_some(s.real + start + i, (to_float(q) - zero_point) * scale, n);
      else narrow_some(s.y + start + i, q, n);
    });
    if (s.scales) s.scales[slice] = scale, s.zero_points[slice] = zero_point;
  }
}

// A computed matrix, into the panels and terms that `dynamic_gemm` reads. Pairs are widened here.
static void pack_bytes(const PackBytes *shared, Task task) {
  const PackBytes s = *shared;
  const int per_word = s.arithmetic == QUADS ? 4 : 2, bits = 32 / per_word;
  const i64 words = divide_up(s.depth, per_word), pitch = round_up(s.columns, CODE_WIDTH);
  const char *x = s.x + task.index * s.depth * s.columns;
  float *terms = s.terms + task.index * TERM_ROWS * pitch;
  for (i64 column = 0; column < pitch; column += LANES) {
    const i64 n = lesser(LANES, s.columns - column), within = column % CODE_WIDTH;
    word *y = s.y + (task.index * pitch + column - within) * words + within;
    ivec sums = {0};
    for (i64 k = 0; k < s.depth; k += per_word, y += CODE_WIDTH) {
      uvec joined = {0};
      for (int i = 0; i < lesser(per_word, s.depth - k) && n > 0; i++) {
        const ivec step = widen_some(x + (k + i) * s.columns + column, n);
        sums += step, joined |= ((uvec)step & ((1u << bits) - 1)) << bits * i;
      }
      store(y, (vec)joined);
    }
    store(terms + SUMS * pitch + column, to_float(sums));
    for (i64 i = column; i < column + LANES; i++) {
      const i64 record = task.index * s.record_batch + lesser(i, s.columns - 1) * s.record_stride;
      terms[ZERO_POINTS * pitch + i] = s.zero_points[record], terms[SCALES * pitch + i] = s.scales[record];
    }
  }
}

// The rows as words, and for each what `finish_integers` needs of it.
typedef struct {
  float scale, zero_point, sum;  // The sum is of the steps less the zero point.
} RowTerms;

INLINE void prepare_rows(const DynamicGemm *s, Range rows, word *words, RowTerms *terms) {
  for (i64 row = rows.begin; row < rows.end; row++, words += s->words) {
    const char *x = s->x + row * s->depth;
    const float zero_point = s->zero_points[row * s->record_stride];
    ivec sums = {0};
    int32_t sum = 0;
    EACH_VECTOR(i, n, s->depth, sums += widen_some(x + i, n));
    for (int lane = 0; lane < LANES; lane++) sum += sums[lane];
    *terms++ = (RowTerms){s->scales[row * s->record_stride], zero_point + s->input_offset, sum - zero_point * s->depth};
    prepare_integers(x, (char *)words, s->depth, s->arithmetic);
  }
}

// From one panel's integer sums to the floats of some rows. `terms` are at the panel's first column.
INLINE void finish_integers(const DynamicGemm *s, const vec *sums, const RowTerms *row_terms, const float *terms,
                            Range rows, i64 column, i64 width) {
  const Epilogue e = s->epilogue;
  const i64 pitch = round_up(s->columns, CODE_WIDTH), stride = s->columns;
  float *y = s->y;
  for (i64 row = rows.begin; row < rows.end; row++, sums += USUAL_VECTORS) {
    const RowTerms r = *row_terms++;
    const i64 start = row * stride + column;
    EACH_VECTOR(i, n, width, {
      const vec steps = to_float((ivec)sums[i / LANES]) - r.zero_point * load(terms + SUMS * pitch + i);
      vec sum = (steps - r.sum * load(terms + ZERO_POINTS * pitch + i)) * load(terms + SCALES * pitch + i) * r.scale;
      sum += bias_at(&e, column + i, n);
      if (e.residual) sum += load_some(e.residual + start + i, n);
      store_some(y + start + i, clamp(sum, e.low, e.high), n);
    });
  }
  activate(&e, y + rows.begin * stride + column, rows.end - rows.begin, stride, column, width);
}

static void dynamic_gemm(const DynamicGemm *s, Task task) {
  const i64 row_pieces = divide_up(s->rows, s->task_rows), column_pieces = divide_up(s->columns, s->task_columns);
  const i64 batch = task.index / (row_pieces * column_pieces), pitch = round_up(s->columns, CODE_WIDTH);
  const i64 column_bytes = s->words * (s->widens ? 2 : 4);
  const Range rows = piece(task.index / column_pieces % row_pieces, s->task_rows, s->rows);
  const Range columns = piece(task.index % column_pieces, s->task_columns, s->columns);
  vec *sums = (vec *)(task.scratch + s->sums_at);
  RowTerms *row_terms = (RowTerms *)(task.scratch + s->rows_at);
  for (i64 row = rows.begin; row < rows.end; row += s->block_rows) {
    const i64 count = lesser(s->block_rows, rows.end - row);
    const Range block = {batch * s->rows + row, batch * s->rows + row + count};
    const Tiling tiling = tiling_of(count, USUAL_VECTORS);
    prepare_rows(s, block, (word *)task.scratch, row_terms);
    for (i64 column = columns.begin; column < columns.end; column += CODE_WIDTH) {
      const char *codes = s->weights + (batch * pitch + column) * column_bytes;
      Panel p = {.a = (const word *)task.scratch, .a_stride = s->words, .b = (const word *)codes, .depth = s->words,
                 .y = (char *)sums, .columns = CODE_WIDTH, .streams = !s->widens,
                 .ahead = codes + CODE_WIDTH * column_bytes,
                 .ahead_step = count > FEW_ROWS ? divide_up(8 * CODE_WIDTH, tiling.taller + tiling.others) : 0};
      if (s->widens) {
        int16_t *pairs = (int16_t *)(task.scratch + s->panel_at);
        for (i64 i = 0; i < CODE_WIDTH * column_bytes; i += 2 * LANES) {
          stream(codes + i, 1), widen_halves(pairs + i, codes + i);
        }
        p.b = (const word *)pairs;
      }
      const i64 width = lesser(CODE_WIDTH, columns.end - column);
      if (count > FEW_ROWS) {
        for (i64 i = block.begin; i < block.end; i++) prefetch(s->y + i * s->columns + column, CODE_WIDTH);
      }
      run_panel(&p, tiling, USUAL_VECTORS, s->arithmetic);
      finish_integers(s, sums, row_terms, s->terms + batch * TERM_ROWS * pitch + column, block, column, width);
    }
  }
}
