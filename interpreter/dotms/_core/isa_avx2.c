// The kernels for AVX2 with FMA and F16C.
#ifdef __x86_64__
#include <immintrin.h>
#include <math.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#else
#pragma GCC target("avx2,fma,f16c")
#endif

#include "vectors/avx2.h"

#define KERNEL_SET avx2_kernels
#include "kernels/all.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
