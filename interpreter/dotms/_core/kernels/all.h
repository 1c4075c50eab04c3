// Every kernel, written once. Each isa_*.c includes this after its own vectors/ header.
#include "copy.h"
#include "dynamic.h"
#include "indexing.h"
#include "lists.h"
#include "pointwise.h"
#include "pooling.h"
#include "products/attention.h"
#include "products/bottleneck.h"
#include "products/bytes.h"
#include "products/codes.h"
#include "products/depthwise.h"
#include "products/gemm.h"
#include "products/grouped.h"
#include "products/overlap_add.h"
#include "products/pack.h"
#include "products/recurrent.h"
#include "products/winograd.h"
#include "quantized.h"
#include "ranking.h"
#include "resize.h"
#include "rows.h"
#include "scan.h"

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

const KernelSet KERNEL_SET = {LANES, MOST_VECTORS, QUAD_OFFSET, kernels};
