// Data movement: strided copies (transposes, slices, concatenation, padding, broadcasting) and gathers.
#pragma once

#include "transpose.h"

INLINE void copy_items(const char *x, i64 x_stride, char *y, i64 y_stride, i64 count, i64 bytes) {
  for (i64 i = 0; i < count; i++) memcpy(y + i * y_stride, x + i * x_stride, bytes);
}

static void copy_line(const char *x, i64 x_stride, char *y, i64 y_stride, i64 count, i64 bytes) {
  switch (bytes) {  // A constant size makes memcpy one move.
#define CASE(BYTES) \
  case BYTES: return copy_items(x, x_stride, y, y_stride, count, BYTES);
    CASE(1) CASE(2) CASE(4) CASE(8) CASE(12) CASE(16) CASE(32) CASE(64) CASE(128)
#undef CASE
    default: return copy_items(x, x_stride, y, y_stride, count, bytes);
  }
}

// A row is one line along the last axis.
static void copy(const Copy *s, Task task) {
  const int last = s->rank - 1, across = last - 1;
  const Range rows = piece(task.index, s->task_rows, s->rows);
  // An item may be several narrower elements, whose lines need not be whole words apart.
  const bool in_words = s->item_bytes == 4 && s->x_strides[last] % 4 == 0 && s->y_strides[across] % 4 == 0;
  const bool transposes = in_words && s->x_strides[across] == 4 && s->y_strides[last] == 4;
  for (i64 row = rows.begin, count; row < rows.end; row += count) {
    const char *x = s->x;
    char *y = s->y;
    for (i64 axis = across, rest = row; rest; rest /= s->shape[axis--]) {
      x += rest % s->shape[axis] * s->x_strides[axis], y += rest % s->shape[axis] * s->y_strides[axis];
    }
    count = lesser(rows.end - row, s->shape[across] - (row ? row % s->shape[across] : 0));
    if (transposes) {
      for (i64 i = 0; i < s->shape[last]; i += 16) {  // A cache line of the output at a time.
        transpose_words((const word *)(x + i * s->x_strides[last]), s->x_strides[last] / 4, (word *)y + i,
                        s->y_strides[across] / 4, lesser(16, s->shape[last] - i), count);
      }
      continue;
    }
    for (i64 i = 0; i < count; i++, x += s->x_strides[across], y += s->y_strides[across]) {
      copy_line(x, s->x_strides[last], y, s->y_strides[last], s->shape[last], s->item_bytes);
    }
  }
}

static void gather(const Gather *s, Task task) {
  const Range items = piece(task.index, s->task_items, s->items);
  i64 outer = items.begin / s->count, position = items.begin % s->count;
  for (i64 item = items.begin; item < items.end; item++) {
    const i64 given = s->indices[position], index = given < 0 ? given + s->limit : given;
    char *y = s->y + item * s->item_bytes;
    if (index < 0 || index >= s->limit) memset(y, 0, s->item_bytes);
    else copy_line(s->x + (outer * s->limit + index) * s->item_bytes, 0, y, 0, 1, s->item_bytes);
    if (++position == s->count) position = 0, outer++;
  }
}
