// Data movement: strided copies (transposes, slices, concatenation, padding, broadcasting).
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
  if (s->x == s->y) return;  // The result has taken the place of a source that nothing else reads.
  const int last = s->rank - 1, across = last - 1;
  const Range rows = piece(task.index, s->task_rows, s->rows);
  // An item may be several narrower elements, whose lines need not be whole words apart.
  const bool in_words = s->item_bytes == 4 && s->axes[last].x_stride % 4 == 0 && s->axes[across].y_stride % 4 == 0;
  const bool transposes =
      in_words && s->axes[across].x_stride == 4 && s->axes[last].y_stride == 4 && s->axes[across].size >= 4;
  for (i64 row = rows.begin, count; row < rows.end; row += count) {
    const char *x = s->x;
    char *y = s->y;
    for (i64 axis = across, rest = row; rest; rest /= s->axes[axis--].size) {
      const i64 index = rest % s->axes[axis].size;
      x += index * s->axes[axis].x_stride, y += index * s->axes[axis].y_stride;
    }
    count = lesser(rows.end - row, s->axes[across].size - (row ? row % s->axes[across].size : 0));
    if (transposes) {
      for (i64 i = 0; i < s->axes[last].size; i += 16) {  // A cache line of the output at a time.
        transpose_words((const word *)(x + i * s->axes[last].x_stride), s->axes[last].x_stride / 4, (word *)y + i,
                        s->axes[across].y_stride / 4, lesser(16, s->axes[last].size - i), count);
      }
      continue;
    }
    for (i64 i = 0; i < count; i++, x += s->axes[across].x_stride, y += s->axes[across].y_stride) {
      copy_line(x, s->axes[last].x_stride, y, s->axes[last].y_stride, s->axes[last].size, s->item_bytes);
    }
  }
}

static void literal(const Literal *s, Task task) {
  for (i64 i = 0; i < s->count; i++) memcpy(s->y + i * s->item_bytes, &s->values[i], s->item_bytes);
}
