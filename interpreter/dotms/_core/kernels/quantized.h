// Elementwise int8 kernels.
#pragma once

#include "epilogue.h"

static void add_int8(const AddInt8 *shared, Task task) {
  const AddInt8 s = *shared;
  const Range range = piece(task.index, s.task_size, s.size);
  EACH_VECTOR(i, n, range.end - range.begin, {
    const vec a = load_either(s.a, range.begin + i, n, true), b = load_either(s.b, range.begin + i, n, true);
    const vec sum = a * (float)s.a_scale + (b * (float)s.b_scale + (float)s.offset);
    narrow_some(s.y + range.begin + i, round_away(clamp(sum, s.low, s.high)), n);
  });
}

static void dequantize(const Dequantize *shared, Task task) {
  const Dequantize s = *shared;
  const Range range = piece(task.index, s.task_size, s.size);
  EACH_VECTOR(i, n, range.end - range.begin, {
    const vec steps = to_float(widen_some(s.x + range.begin + i, n) & (s.is_unsigned ? 255 : -1)) - (float)s.zero_point;
    store_some(s.y + range.begin + i, steps * (float)s.scale, n);
  });
}

static void quantize(const Quantize *shared, Task task) {
  const Quantize s = *shared;
  const Range range = piece(task.index, s.task_size, s.size);
  EACH_VECTOR(i, n, range.end - range.begin, {
    // The format rounds the product before it adds; the clamp between them keeps the compiler from fusing the two.
    // It also turns NaN into the lowest value.
    const vec steps = maximum(load_some(s.x + range.begin + i, n) * (float)s.inverse_scale, splat(-0x1p30f));
    narrow_some(s.y + range.begin + i, round_away(clamp(steps + (float)s.zero_point, -128, 127)), n);
  });
}

static void look_up(const LookUp *shared, Task task) {
  const LookUp s = *shared;
  const Range range = piece(task.index, s.task_size, s.size);
  for (i64 i = range.begin; i < range.end; i++) s.y[i] = s.table[s.x[i]];
}
