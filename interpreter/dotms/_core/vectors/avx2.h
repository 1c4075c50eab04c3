#define LANES 8
#define MOST_VECTORS 3
#define ACCUMULATORS 12
#define HAS_NARROW_TWO 1
#define HAS_DOT_PAIRS_TWO 1
#define HAS_SMALL_QUADS 1
#define IN_REGISTER(x) INSTRUCTION("" : "+x"(x))
#include "types.h"

#include "../isa.h"
#define HAS_QUADS ASSEMBLES_AVX_VNNI

INLINE vec maximum(vec a, vec b) { return _mm256_max_ps(a, b); }
INLINE vec minimum(vec a, vec b) { return _mm256_min_ps(a, b); }
INLINE vec square_root(vec x) { return _mm256_sqrt_ps(x); }
INLINE ivec nearest(vec x) { return (ivec)_mm256_cvtps_epi32(x); }
INLINE vec permute(vec x, ivec from) { return _mm256_permutevar8x32_ps(x, (__m256i)from); }
INLINE unsigned lane_bits(ivec mask) { return _mm256_movemask_ps((__m256)mask); }
INLINE unsigned byte_bits(vec mask) { return _mm256_movemask_epi8((__m256i)mask); }
INLINE ivec widen(const char *p) { return (ivec)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i_u *)p)); }
INLINE ivec widen_int16(const char *p) { return (ivec)_mm256_cvtepi16_epi32(_mm_loadu_si128((const __m128i_u *)p)); }
INLINE vec widen_float16(const char *p) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)p)); }

INLINE void narrow(char *p, ivec v) {
  __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)v), _mm256_extracti128_si256((__m256i)v, 1));
  _mm_storel_epi64((__m128i_u *)p, _mm_packs_epi16(halves, halves));
}

INLINE void narrow_two(char *p, ivec a, ivec b) {
  __m256i halves = _mm256_permute4x64_epi64(_mm256_packs_epi32((__m256i)a, (__m256i)b), 0xd8);
  __m128i bytes = _mm_packs_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
  _mm_storeu_si128((__m128i_u *)p, bytes);
}

INLINE vec load_part(const float *p, i64 n) {
  return _mm256_maskload_ps(p, (__m256i)((ivec){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)n));
}

// In pieces, because AMD's masked store is very slow.
INLINE void store_part(float *p, vec v, i64 n) {
  __m128 rest = _mm256_castps256_ps128(v);
  if (n & 4) _mm_storeu_ps(p, rest), rest = _mm256_extractf128_ps(v, 1), p += 4;
  if (n & 2) memcpy(p, &rest, 8), rest = _mm_movehl_ps(rest, rest), p += 2;
  if (n & 1) *p = rest[0];
}

// Written out, so that a sum stays in its register: a full tile leaves the compiler none to move it through.
INLINE vec add_product(vec sum, vec a, vec b) {
  INSTRUCTION("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
  return sum;
}

// Both are written out: left to itself, the compiler reorders the additions and runs out of registers; and this way
// VNNI needs no build of its own.
INLINE vec dot_pairs(vec sum, vec a, vec b) {
  vec products;
  INSTRUCTION("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sum), "=&x"(products) : "x"(a), "x"(b));
  return sum;
}

INLINE vec dot_quads(vec sum, vec a, vec b) {
#if HAS_QUADS
  INSTRUCTION("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#endif
  return sum;
}

// With both multiplications first, the additions take fewer of their turns.
INLINE void dot_pairs_two(vec *sums, vec a, const vec *b) {
  vec first;
  INSTRUCTION("vpmaddwd %4, %3, %2\n\tvpmaddwd %5, %3, %3\n\tvpaddd %2, %0, %0\n\tvpaddd %3, %1, %1"
          : "+x"(sums[0]), "+x"(sums[1]), "=&x"(first), "+&x"(a) : "x"(b[0]), "x"(b[1]));
}

INLINE void dot_small_quads_two(vec *sums, vec a, const vec *b) {
  static const uvec ones = {0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001, 0x10001};
  vec first;
  INSTRUCTION("vpmaddubsw %4, %3, %2\n\tvpmaddubsw %5, %3, %3\n\tvpmaddwd %6, %2, %2\n\tvpmaddwd %6, %3, %3\n\t"
              "vpaddd %2, %0, %0\n\tvpaddd %3, %1, %1"
              : "+x"(sums[0]), "+x"(sums[1]), "=&x"(first), "+&x"(a) : "x"(b[0]), "x"(b[1]), "m"(ones));
}

INLINE vec add_chosen_bytes(vec sum, vec quads, uint32_t choice, uint32_t factors) {
  const __m256i chosen = _mm256_maddubs_epi16(_mm256_set1_epi32(choice), (__m256i)quads);
  return dot_pairs(sum, (vec)chosen, (vec)_mm256_set1_epi32(factors));
}

INLINE void widen_halves(int16_t *to, const char *p) {
  _mm256_storeu_si256((__m256i_u *)to, _mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i_u *)p)));
}
