// The kernels for AVX-512.
#ifdef __x86_64__
#include <immintrin.h>
#include <math.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl"))), \
                             apply_to = function)
#else
#pragma GCC target("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl")
#endif

#include "vectors/avx512.h"

#define KERNEL_SET avx512_kernels
#include "kernels/all.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
