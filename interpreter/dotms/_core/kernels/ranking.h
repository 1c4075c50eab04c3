// Finding the best elements: ArgMax and TopK, and the boxes that survive non-maximum suppression.
#pragma once
#include "basics.h"

// Integers that order as the elements do. NaN is the largest, and the two zeros are equal.
INLINE ivec order_of(vec x, bool is_float) {
  if (!is_float) return (ivec)x;
  const ivec size = (ivec)absolute(x), sign = (ivec)x >> 31;
  return (ivec)blend(size > 0x7f800000, (vec)(INT32_MAX + (ivec){0}), (vec)((size ^ sign) - sign));
}

// Greater for a better element. As in NumPy, a search for the one smallest stops at NaN too.
INLINE ivec merit_of(const Rank *s, vec x) {
  const ivec order = order_of(x, s->is_float);
  if (!s->takes_smallest) return order;
  return s->is_float && s->count == 1 ? (ivec)blend(order == INT32_MAX, (vec)order, (vec)~order) : ~order;
}

// An element in a heap. Of equal merits, the lower index makes the greater entry.
INLINE i64 entry_of(int32_t merit, i64 index) { return (i64)merit * 0x100000000 + (UINT32_MAX - index); }
INLINE int32_t index_of(i64 entry) { return ~(uint32_t)entry; }

// Put an entry at `at` or below it, in a heap whose least entry is first.
static void sift(i64 *heap, i64 size, i64 at, i64 entry) {
  for (i64 child; (child = 2 * at + 1) < size; at = child) {
    child += child + 1 < size && heap[child + 1] < heap[child];
    if (entry <= heap[child]) break;
    heap[at] = heap[child];
  }
  heap[at] = entry;
}

static void make_heap(i64 *heap, i64 size) {
  for (i64 at = size / 2; at--;) sift(heap, size, at, heap[at]);
}

INLINE i64 pop(i64 *heap, i64 size) {
  const i64 least = heap[0];
  sift(heap, size - 1, 0, heap[size - 1]);
  return least;
}

INLINE void report(const Rank *s, i64 at, const word *line, int32_t index) {
  if (s->indices) s->indices[at] = index;
  if (s->values) memcpy(s->values + at, line + index * s->inner, sizeof(word));
}

INLINE ivec merits_at(const Rank *s, const word *x, i64 n) {
  const ivec merits = merit_of(s, load_some(x, n));
  return n >= LANES ? merits : (ivec)blend(lane_numbers() < (int32_t)n, (vec)merits, (vec)(INT32_MIN + (ivec){0}));
}

// The usual search, in float arithmetic. Returns -1 if the row may hold NaN, or has nothing above minus infinity.
INLINE int32_t largest_float(const float *x, i64 length) {
  vec best = splat(-INFINITY), total = {0};
  ivec indices = {0};
  EACH_VECTOR(i, n, length, {
    const vec given = load_some(x + i, n), value = first_lanes(given, n, -INFINITY);
    indices = (ivec)blend(value > best, (vec)(lane_numbers() + (int32_t)i), (vec)indices);
    best = maximum(value, best), total += given;
  });
  const float largest = lane_maximum(best);
  unsigned bits = lane_bits(best == largest);
  if (lane_bits(total != total) || largest == -INFINITY) return -1;
  int32_t first = INT32_MAX;
  for (; bits; bits &= bits - 1) first = lesser(first, indices[__builtin_ctz(bits)]);
  return first;
}

INLINE int32_t best_in_row(const Rank *s, const word *x) {
  const int32_t usual = s->is_float && !s->takes_smallest ? largest_float(x, s->length) : -1;
  if (usual >= 0) return usual;
  ivec best = INT32_MIN + (ivec){0};
  EACH_VECTOR(i, n, s->length, best = larger_integers(best, merits_at(s, x + i, n)));
  UNROLLED for (int width = LANES / 2; width; width /= 2) {
    best = larger_integers(best, (ivec)permute((vec)best, lane_numbers() ^ width));
  }
  EACH_VECTOR(i, n, s->length, {
    const unsigned found = lane_bits(merits_at(s, x + i, n) == best);
    if (found) return i + __builtin_ctz(found);
  });
  return 0;
}

INLINE void best_in_columns(const Rank *s, const word *x, i64 at) {
  EACH_VECTOR(i, n, s->inner, {
    ivec best = INT32_MIN + (ivec){0}, indices = {0};
    for (int32_t k = 0; k < s->length; k++) {
      const ivec merits = merit_of(s, load_some(x + k * s->inner + i, n));
      indices = (ivec)blend(merits > best, (vec)(k + (ivec){0}), (vec)indices), best = larger_integers(best, merits);
    }
    for (int lane = 0; lane < n; lane++) report(s, at + i + lane, x + i + lane, indices[lane]);
  });
}

// The heap holds the best so far, so most vectors are passed over after one comparison with its least.
INLINE void several_best(const Rank *s, const word *x, i64 at, i64 *heap) {
  i64 size = 0;
  EACH_VECTOR(i, n, s->length, {
    const ivec merits = merits_at(s, x + i, n);
    unsigned bits = size < s->count ? (1u << n) - 1 : lane_bits(merits > (int32_t)(heap[0] >> 32));
    for (; bits; bits &= bits - 1) {
      const i64 entry = entry_of(merits[__builtin_ctz(bits)], i + __builtin_ctz(bits));
      if (size == s->count) {
        if (entry > heap[0]) sift(heap, size, 0, entry);
      } else if (heap[size++] = entry, size == s->count) {
        make_heap(heap, size);
      }
    }
  });
  if (!s->sorts) {
    for (i64 i = 0; i < size; i++) heap[i] = entry_of(0, index_of(heap[i]));
    make_heap(heap, size);
  }
  for (; size; size--) report(s, at + size - 1, x, index_of(pop(heap, size)));
}

static void rank(const Rank *shared, Task task) {
  const Rank copy = *shared, *s = &copy;  // A local, which the stores cannot alias.
  const Range rows = piece(task.index, s->task_rows, s->rows);
  for (i64 row = rows.begin; row < rows.end; row++) {
    const word *x = s->x + row * s->length * s->inner;
    if (s->count > 1) several_best(s, x, row * s->count, (i64 *)task.scratch);
    else if (s->inner > 1) best_in_columns(s, x, row * s->inner);
    else report(s, row, x, best_in_row(s, x));
  }
}

// The low corner, the high corner and the area.
INLINE void read_box(const Suppress *s, const float *given, float *box) {
  for (int axis = 0; axis < 2; axis++) {
    const float a = given[axis], b = given[2 + axis];
    const bool swaps = s->box_form == ANY_CORNERS && b < a;
    box[axis] = s->box_form == CENTRE_SIZE ? a - b / 2 : swaps ? b : a;
    box[2 + axis] = s->box_form == CENTRE_SIZE ? a + b / 2 : swaps ? a : b;
  }
  box[4] = (box[2] - box[0]) * (box[3] - box[1]);
}

// `kept` has a row for each of a box's five numbers. A box with no area overlaps nothing.
INLINE bool overlaps_any(const float *box, const float *kept, i64 pitch, i64 count, float most) {
  EACH_VECTOR(i, n, count, {
    vec shared = splat(1);
    UNROLLED for (int axis = 0; axis < 2; axis++) {
      const vec low = strict_maximum(load(kept + axis * pitch + i), splat(box[axis]));
      const vec high = strict_minimum(load(kept + (2 + axis) * pitch + i), splat(box[2 + axis]));
      shared *= strict_maximum(high - low, splat(0));
    }
    const vec overlap = blend(shared > 0, shared / (load(kept + 4 * pitch + i) + box[4] - shared), splat(0));
    if (lane_bits(overlap > most) & ((1u << n) - 1)) return true;
  });
  return false;
}

// A heap of the boxes whose scores pass the threshold. Entries are inverted, so that the best is the least.
INLINE i64 find_candidates(const Suppress *s, const float *scores, i64 *heap) {
  const float threshold = *s->threshold;
  i64 size = 0;
  EACH_VECTOR(i, n, s->box_count, {
    const vec x = load_some(scores + i, n);
    unsigned bits = lane_bits(s->keeps_equal ? x >= threshold : x > threshold) & ((1u << n) - 1);
    for (; bits; bits &= bits - 1) {
      heap[size++] = ~entry_of(order_of(x, true)[__builtin_ctz(bits)], i + __builtin_ctz(bits));
    }
  });
  make_heap(heap, size);
  return size;
}

static void suppress(const Suppress *s, Task task) {
  i64 *heap = (i64 *)task.scratch;
  float *kept = (float *)(task.scratch + s->kept_at), box[5];
  int32_t *y = s->y;
  for (i64 image = 0; image < s->images; image++) {
    for (i64 class = 0; class < s->classes; class++) {
      i64 size = find_candidates(s, s->scores + (image * s->classes + class) * s->box_count, heap);
      for (i64 count = 0; size && count < *s->most; size--) {
        const int32_t index = index_of(~pop(heap, size));
        read_box(s, s->boxes + 4 * (image * s->box_count + index), box);
        if (overlaps_any(box, kept, s->kept_pitch, count, *s->overlap)) continue;
        for (int i = 0; i < 5; i++) kept[i * s->kept_pitch + count] = box[i];
        *y++ = image, *y++ = class, *y++ = index, count++;
      }
    }
  }
  *s->count = (y - s->y) / 3;
}
