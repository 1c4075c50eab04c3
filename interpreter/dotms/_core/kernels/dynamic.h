// Dynamic quantization: int8 activations scaled by their own extremes.
#pragma once

#include <float.h>

#include "maths.h"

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
