// Reading and writing by indices that come from data, and finding such indices.
#pragma once
#include "copy.h"

static void gather(const Gather *shared, Task task) {
  const Gather s = *shared;  // A local, which the stores cannot alias.
  const Range items = piece(task.index, s.task_items, s.items);
  i64 outer = items.begin / s.count, position = items.begin % s.count;
  for (i64 item = items.begin; item < items.end; item++) {
    const i64 given = s.indices[position], index = outer * s.limit + (given < 0 ? given + s.limit : given);
    char *y = s.y + item * s.item_bytes;
    if (given < s.lowest || given >= s.limit) {
      memset(y, 0, s.item_bytes);
      if (s.checks) *task.fault = true;
    } else if (s.item_bytes == 4) {
      memcpy(y, s.x + 4 * index, 4);
    } else {
      copy_line(s.x + index * s.item_bytes, 0, y, 0, 1, s.item_bytes);
    }
    if (++position == s.count) position = 0, outer++;
  }
}

// Floats are added in three rounds: take the rows that are named to `sums`, add to them there, and put them back.
static void scatter(const Scatter *s, Task task) {
  const i64 words = s->item_bytes / 4;
  const char *x = s->x;
  for (i64 outer = 0; outer < s->outer; outer++) {
    for (i64 i = 0; i < s->count; i++, x += s->item_bytes) {
      if (s->indices[i] < 0 || s->indices[i] >= s->limit) return (void)(*task.fault = true);
      const i64 row = outer * s->limit + s->indices[i];
      char *y = s->y + row * s->item_bytes;
      if (!s->adds) copy_line(x, 0, y, 0, 1, s->item_bytes);
      else for (i64 k = 0; k < words; k++) {
        if (!s->sums) ((uint32_t *)y)[k] += ((const uint32_t *)x)[k];
        else if (task.round == 0) s->sums[row * words + k] = ((float *)y)[k];
        else if (task.round == 1) s->sums[row * words + k] += ((const float *)x)[k];
        else ((float *)y)[k] = s->sums[row * words + k];
      }
    }
  }
}

static void find(const Find *s, Task task) {
  const i64 last = s->rank - 1, width = s->shape[last];
  int32_t position[sizeof s->shape / sizeof *s->shape] = {0}, *y = s->y;
  for (const char *x = s->x; x < s->x + s->size; x += width) {
    EACH_VECTOR(i, n, width, {
      for (unsigned bits = lane_bits(widen_some(x + i, n) != 0); bits; bits &= bits - 1) {
        for (i64 axis = 0; axis < last; axis++) *y++ = position[axis];
        *y++ = i + __builtin_ctz(bits);
      }
    });
    for (i64 axis = last - 1; axis >= 0 && ++position[axis] == s->shape[axis]; axis--) position[axis] = 0;
  }
  *s->count = (y - s->y) / s->rank;
}
