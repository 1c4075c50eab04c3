// Every kernel, written once. Each isa_*.c includes this after its own vectors/ header.
#include "attention.h"
#include "bottleneck.h"
#include "codes.h"
#include "copy.h"
#include "depthwise.h"
#include "dynamic.h"
#include "gemm.h"
#include "grouped.h"
#include "indexing.h"
#include "lists.h"
#include "overlap_add.h"
#include "pack.h"
#include "pointwise.h"
#include "pooling.h"
#include "quantized.h"
#include "ranking.h"
#include "recurrent.h"
#include "resize.h"
#include "rows.h"
#include "scan.h"
#include "winograd.h"

#define STRUCT(...)
#define ENUM(...)
#define KERNEL(name, ...) \
  static void run_##name(const void *parameters, Task task) { name(parameters, task); }
#include "../steps.def"
#undef KERNEL

#define KERNEL(name, ...) run_##name,
static const Kernel kernels[] = {
#include "../steps.def"
};

const KernelSet KERNEL_SET = {LANES, MOST_VECTORS, kernels};
