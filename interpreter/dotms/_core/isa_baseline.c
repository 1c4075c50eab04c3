// The kernels for any processor, in 128-bit vectors: SSE2 on x86-64, NEON on ARM64.
#ifdef __aarch64__
#include "vectors/neon.h"
#else
#include "vectors/baseline.h"
#endif

#define KERNEL_SET baseline_kernels
#include "kernels/all.h"
