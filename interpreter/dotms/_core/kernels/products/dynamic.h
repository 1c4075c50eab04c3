// Dynamic quantization: int8 activations scaled by their own extremes, and their product with int8 weights.
#pragma once

#include <float.h>

#include "codes.h"
#include "patches.h"

#define FLAT_RANGE 0.01f  // As in dynamic_quant.py.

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

// Turn a panel's integer sums into floats, in place.
INLINE void scale_sums(const DynamicGemm *s, vec *sums, Range rows, i64 column) {
  for (i64 row = rows.begin; row < rows.end; row++) {
    const i64 record = row / s->record_rows;
    const float zero_point = s->zero_points[record] + s->input_offset, scale = s->scales[record];
    UNROLLED for (int v = 0; v < USUAL_VECTORS; v++, sums++) {
      const i64 at = column + v * LANES;
      *sums = (to_float((ivec)*sums) - zero_point * load(s->column_sums + at)) * load(s->weight_scales + at) * scale;
    }
  }
}

static void dynamic_gemm(const DynamicGemm *s, Task task) {
  const i64 column_pieces = divide_up(s->columns, s->task_columns), bytes = s->depth * (s->arithmetic == PAIRS ? 2 : 4);
  const Range rows = piece(task.index / column_pieces, s->task_rows, s->rows);
  const Range columns = piece(task.index % column_pieces, s->task_columns, s->columns);
  const Epilogue *e = &s->epilogue;
  vec *sums = (vec *)(task.scratch + s->sums_at);
  for (i64 row = rows.begin; row < rows.end; row += s->block_rows) {
    const i64 count = lesser(s->block_rows, rows.end - row), offset = row * s->columns;
    const Tiling tiling = tiling_of(count, USUAL_VECTORS);
    const Product m = {.y = (char *)(s->y + offset), .y_stride = s->columns, .residual_stride = s->columns,
                       .residual = e->residual ? e->residual + offset : NULL, .epilogue = e};
    prepare_integers(s->x + row * bytes, task.scratch, count * bytes, s->arithmetic);
    for (i64 column = columns.begin; column < columns.end; column += CODE_WIDTH) {
      const char *codes = s->weights + column * bytes;
      const i64 width = lesser(CODE_WIDTH, columns.end - column);
      Panel p = {.a = (const word *)task.scratch, .a_stride = s->depth, .b = (const word *)codes, .depth = s->depth,
                 .y = (char *)sums, .columns = CODE_WIDTH, .streams = s->arithmetic == QUADS,
                 .ahead = codes + CODE_WIDTH * bytes,
                 .ahead_step = count > FEW_ROWS ? divide_up(8 * CODE_WIDTH, tiling.taller + tiling.others) : 0};
      if (s->arithmetic == PAIRS) {
        int16_t *pairs = (int16_t *)(task.scratch + s->panel_at);
        for (i64 i = 0; i < CODE_WIDTH * bytes; i += 2 * LANES) {
          stream(codes + i, 1), widen_halves(pairs + i, codes + i);
        }
        p.b = (const word *)pairs;
      }
      run_panel(&p, tiling, USUAL_VECTORS, s->arithmetic);
      scale_sums(s, sums, (Range){row, row + count}, column);
      const Panel ending = float_ending(&m, column, width);
      finish_ragged(&ending, sums, 0, count, USUAL_VECTORS, false);
      activate(e, s->y + offset + column, count, s->columns, column, width);
    }
  }
}
