#include <arm_neon.h>

#define LANES 4
#define MOST_VECTORS 4
#define ACCUMULATORS 24
#define HAS_QUADS 1
#define QUAD_OFFSET 0
#define HAS_LANE_PRODUCTS 1
#define HAS_STRICT_EXTREMES 1
#define HAS_NARROW_TWO 1
#define IN_REGISTER(x) (void)(x)
#include "types.h"

INLINE vec maximum(vec a, vec b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
INLINE vec minimum(vec a, vec b) { return vbslq_f32(vcltq_f32(a, b), a, b); }
INLINE vec strict_maximum(vec a, vec b) { return vmaxq_f32(a, b); }
INLINE vec strict_minimum(vec a, vec b) { return vminq_f32(a, b); }
INLINE vec square_root(vec x) { return vsqrtq_f32(x); }
INLINE ivec nearest(vec x) { return vcvtnq_s32_f32(x); }
INLINE unsigned lane_bits(ivec mask) { return vaddvq_s32(mask & (ivec){1, 2, 4, 8}); }

INLINE vec permute(vec x, ivec from) {
  return (vec)vqtbl1q_u8((uint8x16_t)x, (uint8x16_t)(from * 0x04040404 + 0x03020100));
}

// The lookup puts each byte at the top of its lane.
INLINE ivec widen(const char *p) {
  vec bytes;
  __asm__("ldr %s0, %1" : "=w"(bytes) : "m"(*(const char(*)[LANES])p));
  return (ivec)vqtbl1q_u8((uint8x16_t)bytes, (uint8x16_t)(uvec){0x00ffffff, 0x01ffffff, 0x02ffffff, 0x03ffffff}) >> 24;
}

INLINE ivec widen_int16(const char *p) { return vmovl_s16((int16x4_t)vld1_s8((const int8_t *)p)); }
INLINE vec widen_float16(const char *p) { return vcvt_f32_f16((float16x4_t)vld1_s8((const int8_t *)p)); }
INLINE void widen_halves(int16_t *to, const char *p) { vst1q_s16(to, vmovl_s8(vld1_s8((const int8_t *)p))); }

INLINE int8x8_t narrowed(ivec a, ivec b) { return vqmovn_s16(vqmovn_high_s32(vqmovn_s32(a), b)); }
INLINE void narrow_two(char *p, ivec a, ivec b) { vst1_s8((int8_t *)p, narrowed(a, b)); }

INLINE void narrow(char *p, ivec v) {
  __asm__("sqxtn %1.4h, %1.4s\n\tsqxtn %1.8b, %1.8h\n\tstr %s1, %0" : "=m"(*(char(*)[LANES])p), "+w"(v));
}

INLINE vec load_part(const float *p, i64 n) { return (vec){p[0], n > 1 ? p[1] : 0, n > 2 ? p[2] : 0, 0}; }

INLINE void store_part(float *p, vec v, i64 n) {
  p[0] = v[0];
  if (n > 1) p[1] = v[1];
  if (n > 2) p[2] = v[2];
}

INLINE vec add_product(vec sum, vec a, vec b) { return vfmaq_f32(sum, a, b); }

INLINE vec dot_pairs(vec sum, vec a, vec b) {
  const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
  return (vec)vaddq_s32((ivec)sum, vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
}

// Written out, so that the dot products need no build of their own.
#if defined(__ARM_FEATURE_DOTPROD)
#define SDOT "sdot "
#elif defined(__clang__)
#define SDOT ".arch_extension dotprod\n\tsdot "
#else
#define SDOT ".arch armv8.2-a+dotprod\n\tsdot "
#endif

INLINE vec dot_quads(vec sum, vec a, vec b) {
  __asm__(SDOT "%0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
  return sum;
}

// Volatile, because in any other order the compiler would load all the weights first, and spill sums.
#define BY_LANE(lane, instruction, constraint)                                    \
  switch (lane) {                                                                 \
    case 0: __asm__ volatile(instruction "[0]" : "+w"(sum) : "w"(b), constraint(a)); break; \
    case 1: __asm__ volatile(instruction "[1]" : "+w"(sum) : "w"(b), constraint(a)); break; \
    case 2: __asm__ volatile(instruction "[2]" : "+w"(sum) : "w"(b), constraint(a)); break; \
    default: __asm__ volatile(instruction "[3]" : "+w"(sum) : "w"(b), constraint(a));       \
  }

INLINE vec add_lane_product(vec sum, vec a, int lane, vec b) {
  BY_LANE(lane, "fmla %0.4s, %1.4s, %2.s", "w");
  return sum;
}

INLINE vec dot_lane_quads(vec sum, vec a, int lane, vec b) {
  BY_LANE(lane, SDOT "%0.4s, %1.16b, %2.4b", "w");
  return sum;
}

// The first int16 of each word, then the second of each.
INLINE vec unzip_pairs(vec b) {
  return (vec)vqtbl1q_u8((uint8x16_t)b, (uint8x16_t){0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15});
}

#define PAIR_CASE(lane, first, second)                                                                    \
  case lane:                                                                                              \
    if (half) __asm__ volatile("smlal2 %0.4s, %1.8h, %2.h[" #second "]" : "+w"(sum) : "w"(b), "x"(a));    \
    else __asm__ volatile("smlal %0.4s, %1.4h, %2.h[" #first "]" : "+w"(sum) : "w"(b), "x"(a));           \
    break;

// Half of `dot_pairs`, for a `b` that is unzipped.
INLINE vec dot_lane_half(vec sum, vec a, int lane, int half, vec b) {
  switch (lane) { PAIR_CASE(0, 0, 1) PAIR_CASE(1, 2, 3) PAIR_CASE(2, 4, 5) PAIR_CASE(3, 6, 7) }
  return sum;
}
