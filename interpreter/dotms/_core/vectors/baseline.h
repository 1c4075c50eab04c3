// SSE2, or plain C on a processor that has no header of its own.
#define LANES 4
#define MOST_VECTORS 2
#define HAS_QUADS 0
#define ACCUMULATORS 8  // Without FMA, each product needs a register of its own.
#define IN_REGISTER(x) (void)(x)
#include "types.h"

INLINE vec permute(vec x, ivec from) { return (vec){x[from[0]], x[from[1]], x[from[2]], x[from[3]]}; }
INLINE vec add_product(vec sum, vec a, vec b) { return sum + a * b; }

#ifdef __SSE2__
#include <emmintrin.h>

INLINE vec maximum(vec a, vec b) { return _mm_max_ps(a, b); }
INLINE vec minimum(vec a, vec b) { return _mm_min_ps(a, b); }
INLINE vec square_root(vec x) { return _mm_sqrt_ps(x); }
INLINE ivec nearest(vec x) { return (ivec)_mm_cvtps_epi32(x); }
INLINE unsigned lane_bits(ivec mask) { return _mm_movemask_ps((__m128)mask); }
INLINE vec dot_pairs(vec sum, vec a, vec b) { return (vec)((uvec)sum + (uvec)_mm_madd_epi16((__m128i)a, (__m128i)b)); }

INLINE void narrow(char *p, ivec v) {
  __m128i halves = _mm_packs_epi32((__m128i)v, (__m128i)v);
  ivec bytes = (ivec)_mm_packs_epi16(halves, halves);
  memcpy(p, &bytes, LANES);
}
#else
INLINE vec maximum(vec a, vec b) { return (vec)(((a > b) & (ivec)a) | (~(a > b) & (ivec)b)); }
INLINE vec minimum(vec a, vec b) { return (vec)(((a < b) & (ivec)a) | (~(a < b) & (ivec)b)); }
INLINE vec square_root(vec x) { return (vec){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }
INLINE unsigned lane_bits(ivec mask) { return (mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8); }

INLINE ivec nearest(vec x) {
  return __builtin_convertvector(((vec){rintf(x[0]), rintf(x[1]), rintf(x[2]), rintf(x[3])}), ivec);
}

INLINE vec dot_pairs(vec sum, vec a, vec b) {
  const ivec low_a = (ivec)((uvec)a << 16) >> 16, low_b = (ivec)((uvec)b << 16) >> 16;
  return (vec)((uvec)sum + (uvec)(low_a * low_b) + (uvec)(((ivec)a >> 16) * ((ivec)b >> 16)));
}

INLINE void narrow(char *p, ivec v) {
  for (int i = 0; i < LANES; i++) p[i] = (char)(v[i] < -128 ? -128 : v[i] > 127 ? 127 : v[i]);
}
#endif

INLINE ivec widen(const char *p) {
  uint32_t bytes;
  memcpy(&bytes, p, sizeof bytes);
  return (ivec)(uvec){bytes << 24, bytes << 16, bytes << 8, bytes} >> 24;
}

INLINE ivec widen_int16(const char *p) {
  int16_t __attribute__((vector_size(2 * LANES))) values;
  memcpy(&values, p, sizeof values);
  return __builtin_convertvector(values, ivec);
}

// It makes no subnormal float on the way, since kernels take those for zero.
INLINE vec widen_float16(const char *p) {
  const ivec bits = widen_int16(p), size = bits & 0x7fff, is_subnormal = size < 0x400;
  const ivec normal = ((size << 13) + ((127 - 15) << 23)) | ((size >= 0x7c00) & 0x7f800000);
  const ivec subnormal = (ivec)(__builtin_convertvector(size, vec) * 0x1p-24f);
  return (vec)((is_subnormal & subnormal) | (~is_subnormal & normal) | (bits & INT32_MIN));
}

INLINE vec load_part(const float *p, i64 n) { return (vec){p[0], n > 1 ? p[1] : 0, n > 2 ? p[2] : 0, 0}; }

INLINE void store_part(float *p, vec v, i64 n) {
  p[0] = v[0];
  if (n > 1) p[1] = v[1];
  if (n > 2) p[2] = v[2];
}

INLINE vec dot_quads(vec sum, vec a, vec b) { __builtin_trap(); }

INLINE void widen_halves(int16_t *to, const char *p) {
  for (int i = 0; i < 2 * LANES; i++) to[i] = (int8_t)p[i];
}
