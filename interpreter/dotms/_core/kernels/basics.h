// Loads, stores and small helpers that every kernel uses.
#pragma once

INLINE i64 lesser(i64 a, i64 b) { return a < b ? a : b; }
INLINE i64 greater(i64 a, i64 b) { return a > b ? a : b; }
INLINE i64 divide_up(i64 a, i64 b) { return (a + b - 1) / b; }
INLINE i64 round_up(i64 a, i64 b) { return divide_up(a, b) * b; }

// Hides where an address or offset came from. The compiler would otherwise work out many ahead, and spill them.
#define OPAQUE(x) ({ __asm__ volatile("" : "+r"(x)); })

typedef struct {
  i64 begin, end;
} Range;

// The index-th piece of [0, total).
INLINE Range piece(i64 index, i64 piece_size, i64 total) {
  return (Range){index * piece_size, lesser(total, (index + 1) * piece_size)};
}

// The taps of a window that fall inside the input, when its first tap is at `start`.
INLINE Range valid_taps(const Axis *axis, i64 start) {
  if (axis->dilation == 1) return (Range){greater(0, -start), lesser(axis->kernel, axis->size - start)};
  return (Range){divide_up(greater(0, -start), axis->dilation),
                 lesser(axis->kernel, divide_up(greater(0, axis->size - start), axis->dilation))};
}

INLINE i64 window_start(const Axis *axis, i64 output) { return output * axis->stride - axis->before; }

// Run the body for each vector of `count` elements, with its start in `i` and its number of lanes in `n`.
// The body appears twice, so that in the main loop `n` is a constant.
#define EACH_VECTOR(i, n, count, ...)               \
  do {                                              \
    i64 i = 0, total_ = (count);                    \
    for (; i + LANES <= total_; i += LANES) {       \
      __attribute__((unused)) const i64 n = LANES;  \
      __VA_ARGS__;                                  \
    }                                               \
    if (i < total_) {                               \
      const i64 n = total_ - i;                     \
      if (n >= LANES) __builtin_unreachable();      \
      __VA_ARGS__;                                  \
    }                                               \
  } while (0)

INLINE vec splat(float x) { return x - (vec){0}; }
INLINE vec to_float(ivec x) { return __builtin_convertvector(x, vec); }
INLINE vec blend(ivec mask, vec a, vec b) { return (vec)((mask & (ivec)a) | (~mask & (ivec)b)); }
INLINE vec absolute(vec x) { return (vec)((ivec)x & INT32_MAX); }
INLINE vec with_sign_of(vec x, vec sign) { return (vec)((ivec)x | ((ivec)sign & INT32_MIN)); }

typedef float unaligned_vec __attribute__((vector_size(4 * LANES), aligned(1), may_alias));
INLINE vec load(const void *p) { return *(const unaligned_vec *)p; }
INLINE void store(void *p, vec v) { *(unaligned_vec *)p = v; }
INLINE vec load_some(const float *p, i64 n) { return n >= LANES ? load(p) : load_part(p, n); }
INLINE void store_some(float *p, vec v, i64 n) { n >= LANES ? store(p, v) : store_part(p, v, n); }

#ifndef HAS_NARROW_TWO
INLINE void narrow_two(char *p, ivec a, ivec b) { narrow(p, a), narrow(p + LANES, b); }
#endif

#ifndef HAS_DOT_PAIRS_TWO
INLINE void dot_pairs_two(vec *sums, vec a, const vec *b) {
  UNROLLED for (int v = 0; v < 2; v++) sums[v] = dot_pairs(sums[v], a, b[v]);
}
#endif

#ifndef HAS_SMALL_QUADS
#define HAS_SMALL_QUADS 0
#define dot_small_quads_two(sums, a, b) __builtin_trap()
#define add_chosen_bytes(sum, quads, choice, factors) (__builtin_trap(), sum)
#define byte_bits(mask) (__builtin_trap(), 0)
#endif

// Ask for some floats to be brought to L2.
INLINE void prefetch(const float *p, int count) {
  UNROLLED for (int i = 0; i < count; i += 16) __builtin_prefetch(p + i, 0, 2);
}

// Prefetches a long range in `turns` parts, because a processor drops or waits for many requests at once.
typedef struct {
  const float *next, *end;
  i64 step;
} Forerunner;

INLINE Forerunner forerunner(const float *start, i64 count, i64 turns) {
  return (Forerunner){start, start + count, count ? divide_up(count, turns) : 0};
}

INLINE void advance(Forerunner *f) {
  const float *next = f->next, *end = next + lesser(f->step, f->end - next);
  for (; next < end; next += 16) prefetch(next, 1);
  f->next = next;
}

#ifndef HAS_BYTE_MASKS
// At most one vector of bytes, without calling memcpy.
INLINE void copy_few(char *to, const char *from, i64 n) {
  UNROLLED for (int size = LANES / 2; size; size /= 2) {
    if (n & size) memcpy(to, from, size), to += size, from += size;
  }
}

INLINE ivec widen_part(const char *p, i64 n) {
  char bytes[LANES] = {0};
  copy_few(bytes, p, n);
  return widen(bytes);
}

INLINE void narrow_part(char *p, ivec v, i64 n) {
  char bytes[LANES];
  narrow(bytes, v);
  copy_few(p, bytes, n);
}
#endif

INLINE ivec widen_some(const char *p, i64 n) { return n >= LANES ? widen(p) : widen_part(p, n); }
INLINE void narrow_some(char *p, ivec v, i64 n) { n >= LANES ? narrow(p, v) : narrow_part(p, v, n); }

// Elements [i, i + n) of a float or int8 array.
INLINE vec load_either(const char *p, i64 i, i64 n, bool is_int8) {
  return is_int8 ? to_float(widen_some(p + i, n)) : load_some((const float *)p + i, n);
}

INLINE ivec lane_numbers(void) {
  static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return (ivec)load(numbers);
}

// The first n lanes of `v`, then `filler`.
INLINE vec first_lanes(vec v, i64 n, float filler) {
  return n >= LANES ? v : blend(lane_numbers() < (int32_t)n, v, splat(filler));
}

INLINE ivec larger_integers(ivec a, ivec b) { return (ivec)blend(a > b, (vec)a, (vec)b); }

// The strict extremes are like NumPy's: NaN if either is. The bounds keep a NaN in `x`, and are not NaN themselves.
#ifdef HAS_STRICT_EXTREMES
INLINE vec at_least(float low, vec x) { return strict_maximum(splat(low), x); }
INLINE vec at_most(float high, vec x) { return strict_minimum(splat(high), x); }
#else
INLINE vec at_least(float low, vec x) { return maximum(splat(low), x); }
INLINE vec at_most(float high, vec x) { return minimum(splat(high), x); }
INLINE vec strict_maximum(vec a, vec b) { return (vec)((ivec)maximum(a, b) | (a != a)); }
INLINE vec strict_minimum(vec a, vec b) { return (vec)((ivec)minimum(a, b) | (a != a)); }
#endif

typedef float quad __attribute__((vector_size(16)));

#ifdef __clang__
#define MIX(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define MIX(a, b, ...) __builtin_shuffle(a, b, (int32_t __attribute__((vector_size(16)))){__VA_ARGS__})
#endif

INLINE quad quad_sum(vec v) {
  quad parts[LANES / 4];
  memcpy(parts, &v, sizeof v);
  UNROLLED for (int i = 1; i < LANES / 4; i++) parts[0] += parts[i];
  return parts[0];
}

INLINE float lane_sum(vec v) {
  const quad sum = quad_sum(v);
  return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

INLINE quad four_lane_sums(const vec *v) {
  const quad a = quad_sum(v[0]), b = quad_sum(v[1]), c = quad_sum(v[2]), d = quad_sum(v[3]);
  const quad first = MIX(a, b, 0, 4, 1, 5) + MIX(a, b, 2, 6, 3, 7);
  const quad second = MIX(c, d, 0, 4, 1, 5) + MIX(c, d, 2, 6, 3, 7);
  return MIX(first, second, 0, 1, 4, 5) + MIX(first, second, 2, 3, 6, 7);
}

// A sum of any number of vectors. Float32 alone would stall after some million terms.
typedef struct {
  vec recent;
  int count;
  double earlier[LANES];
} LongSum;

INLINE void add_term(LongSum *sum, vec term) {
  sum->recent += term;
  if (++sum->count < 256) return;
  for (int i = 0; i < LANES; i++) sum->earlier[i] += sum->recent[i];
  sum->recent = (vec){0}, sum->count = 0;
}

INLINE vec total_of(const LongSum *sum) {
  vec earlier;
  for (int i = 0; i < LANES; i++) earlier[i] = sum->earlier[i];
  return earlier + sum->recent;
}

INLINE float lane_maximum(vec v) {
  UNROLLED for (int width = LANES / 2; width; width /= 2) v = maximum(v, permute(v, lane_numbers() ^ width));
  return v[0];
}
