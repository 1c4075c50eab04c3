// The kernels for AVX2 with FMA.
#ifdef __x86_64__
#include <immintrin.h>
#include <math.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#include "vectors/avx2.h"

#define KERNEL_SET avx2_kernels
#include "kernels/all.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
