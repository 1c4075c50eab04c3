#include "isa.h"

#ifdef __x86_64__
#include <cpuid.h>

static bool has_f16c(void) {
  unsigned a, b, c, d;
  return __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
}

static bool has_avx_vnni(void) {
  unsigned a, b, c, d;
  return ASSEMBLES_AVX_VNNI && __get_cpuid_count(7, 0, &a, &b, &c, &d) && a >= 1 &&
         __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & 1u << 4);
}
#endif

int find_instruction_sets(InstructionSet *found) {
  int count = 0;
  found[count++] = (InstructionSet){"baseline", &baseline_kernels, false};
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !has_f16c()) return count;
  found[count++] = (InstructionSet){"avx2", &avx2_kernels, false};
  if (has_avx_vnni()) found[count++] = (InstructionSet){"avx2vnni", &avx2_kernels, true};
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512vl")) {
    return count;
  }
  found[count++] = (InstructionSet){"avx512", &avx512_kernels, false};
  if (__builtin_cpu_supports("avx512vnni")) found[count++] = (InstructionSet){"avx512vnni", &avx512_kernels, true};
#endif
  return count;
}
