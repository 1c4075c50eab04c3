// The processor is asked directly: under Zig, `__builtin_cpu_supports` is always false.
#include "isa.h"

#include "system.h"

#ifdef __x86_64__
#include <cpuid.h>

#define SAVES_AVX 0x06
#define SAVES_AVX512 0xe6
#define AVX_VNNI_BIT (1u << 4)
#define AMD_CACHES 0x8000001d
#define INTEL_CACHES 4

typedef struct {
  unsigned a, b, c, d;
} Leaf;

// Zeros if the processor has no such leaf.
static Leaf ask(unsigned number, unsigned part) {
  Leaf leaf = {0};
  __get_cpuid_count(number, part, &leaf.a, &leaf.b, &leaf.c, &leaf.d);
  return leaf;
}

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// The registers that the system keeps for each thread.
static unsigned saved_registers(void) {
  unsigned low, high;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

int find_instruction_sets(InstructionSet *found) {
  int count = 0;
  found[count++] = (InstructionSet){"baseline", &baseline_kernels, false};
  const Leaf features = ask(7, 0);
  if (!has_all(ask(1, 0).c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C) || !has_all(saved_registers(), SAVES_AVX) ||
      !has_all(features.b, bit_AVX2)) {
    return count;
  }
  found[count++] = (InstructionSet){"avx2", &avx2_kernels, false};
  if (ASSEMBLES_AVX_VNNI && features.a >= 1 && has_all(ask(7, 1).a, AVX_VNNI_BIT)) {
    found[count++] = (InstructionSet){"avx2vnni", &avx2_kernels, true};
  }
  if (!has_all(features.b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL) ||
      !(has_all(saved_registers(), SAVES_AVX512) || system_enables_avx512_late())) {
    return count;
  }
  found[count++] = (InstructionSet){"avx512", &avx512_kernels, false};
  if (has_all(features.c, bit_AVX512VNNI)) found[count++] = (InstructionSet){"avx512vnni", &avx512_kernels, true};
  return count;
}

i64 find_l2_bytes(void) {
  const unsigned caches = ask(AMD_CACHES, 0).a ? AMD_CACHES : INTEL_CACHES;
  for (unsigned part = 0; part < 8; part++) {
    const Leaf cache = ask(caches, part);
    const i64 ways = (cache.b >> 22) + 1, partitions = (cache.b >> 12 & 0x3ff) + 1, line = (cache.b & 0xfff) + 1;
    if ((cache.a >> 5 & 7) == 2) return ways * partitions * line * (cache.c + 1);
  }
  return system_l2_bytes();
}

#else
int find_instruction_sets(InstructionSet *found) {
  int count = 0;
  found[count++] = (InstructionSet){"baseline", &baseline_kernels, false};
#ifdef __aarch64__
  if (system_has_dot_products()) found[count++] = (InstructionSet){"dotprod", &baseline_kernels, true};
#endif
  return count;
}

i64 find_l2_bytes(void) { return system_l2_bytes(); }
#endif
