#define LANES 16
#define MOST_VECTORS 4
#define ACCUMULATORS 24
#define HAS_QUADS 1
#define HAS_BYTE_MASKS 1
#define IN_REGISTER(x) INSTRUCTION("" : "+v"(x))
#include "types.h"

INLINE vec maximum(vec a, vec b) { return _mm512_max_ps(a, b); }
INLINE vec minimum(vec a, vec b) { return _mm512_min_ps(a, b); }
INLINE vec square_root(vec x) { return _mm512_sqrt_ps(x); }
INLINE ivec nearest(vec x) { return (ivec)_mm512_cvtps_epi32(x); }
INLINE vec permute(vec x, ivec from) { return _mm512_permutexvar_ps((__m512i)from, x); }
INLINE unsigned lane_bits(ivec mask) { return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask); }
INLINE ivec widen(const char *p) { return (ivec)_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i_u *)p)); }
INLINE ivec widen_int16(const char *p) { return (ivec)_mm512_cvtepi16_epi32(_mm256_loadu_si256((const __m256i_u *)p)); }
INLINE vec widen_float16(const char *p) { return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i_u *)p)); }
INLINE void narrow(char *p, ivec v) { _mm_storeu_si128((__m128i_u *)p, _mm512_cvtsepi32_epi8((__m512i)v)); }

INLINE __mmask16 mask_for(i64 n) { return (1u << n) - 1; }
INLINE vec load_part(const float *p, i64 n) { return _mm512_maskz_loadu_ps(mask_for(n), p); }
INLINE void store_part(float *p, vec v, i64 n) { _mm512_mask_storeu_ps(p, mask_for(n), v); }
INLINE ivec widen_part(const char *p, i64 n) {
  return (ivec)_mm512_cvtepi8_epi32(_mm_maskz_loadu_epi8(mask_for(n), p));
}
INLINE void narrow_part(char *p, ivec v, i64 n) {
  _mm_mask_storeu_epi8(p, mask_for(n), _mm512_cvtsepi32_epi8((__m512i)v));
}

// Written out, so that a sum stays in its register: the compiler would move sums about, and spill some.
INLINE vec add_product(vec sum, vec a, vec b) {
  INSTRUCTION("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

// Both are written out: left to itself, the compiler reorders the additions and runs out of registers; and this way
// VNNI needs no build of its own.
INLINE vec dot_pairs(vec sum, vec a, vec b) {
  vec products;
  INSTRUCTION("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(a), "v"(b));
  return sum;
}

INLINE vec dot_quads(vec sum, vec a, vec b) {
  INSTRUCTION("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

INLINE void widen_halves(int16_t *to, const char *p) {
  _mm512_storeu_si512(to, _mm512_cvtepi8_epi16(_mm256_loadu_si256((const __m256i_u *)p)));
}
