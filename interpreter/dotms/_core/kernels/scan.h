// Running sums, and the reductions that have no faster kernel.
#pragma once
#include "basics.h"

#define SCANNED_COLUMNS 64

typedef union {
  double real;
  i64 whole;
} Partial;

INLINE Partial fold(Partial a, const word *x, enum Reduction reduction, bool is_float) {
  int32_t b;
  memcpy(&b, x, sizeof b);
  if (is_float) return (Partial){.real = reduction == PRODUCT ? (float)a.real * *x : a.real + *x};
  if (reduction == LARGEST || reduction == SMALLEST) {
    return (Partial){.whole = reduction == LARGEST ? greater(a.whole, b) : lesser(a.whole, b)};
  }
  return (Partial){.whole = reduction == PRODUCT ? (uint32_t)a.whole * (uint32_t)b : a.whole + b};
}

INLINE void store_partial(word *y, Partial partial, bool is_float) {
  if (is_float) *y = partial.real;
  else memcpy(y, &(uint32_t){partial.whole}, sizeof *y);
}

INLINE void scan_columns(const Scan *shared, i64 row, Range columns, enum Reduction reduction, bool is_float) {
  const Scan s = *shared;  // A local, which the stores cannot alias.
  const i64 count = columns.end - columns.begin;
  const i64 start = reduction == LARGEST ? INT32_MIN : reduction == SMALLEST ? INT32_MAX : reduction == PRODUCT;
  Partial partials[SCANNED_COLUMNS];
  for (i64 c = 0; c < count; c++) partials[c] = is_float ? (Partial){.real = start} : (Partial){.whole = start};
  for (i64 k = 0; k < s.length; k++) {
    const i64 at = (row * s.length + (s.is_reversed ? s.length - 1 - k : k)) * s.inner + columns.begin;
    for (i64 c = 0; c < count; c++) {
      const Partial before = partials[c];
      partials[c] = fold(before, s.x + at + c, reduction, is_float);
      if (s.keeps_all) store_partial(s.y + at + c, s.is_exclusive ? before : partials[c], is_float);
    }
  }
  for (i64 c = 0; c < count && !s.keeps_all; c++) {
    if (reduction == MEAN) partials[c].whole /= s.length;
    store_partial(s.y + row * s.inner + columns.begin + c, partials[c], is_float);
  }
}

// Floats are only summed or multiplied here.
static void scan(const Scan *s, Task task) {
  const Range rows = piece(task.index, s->task_rows, s->rows);
  for (i64 row = rows.begin; row < rows.end; row++) {
    for (i64 block = 0; block * SCANNED_COLUMNS < s->inner; block++) {
      const Range columns = piece(block, SCANNED_COLUMNS, s->inner);
      if (s->reduction != SUM) scan_columns(s, row, columns, s->reduction, s->is_float);
      else s->is_float ? scan_columns(s, row, columns, SUM, true) : scan_columns(s, row, columns, SUM, false);
    }
  }
}
