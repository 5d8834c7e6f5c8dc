#include "reduce_kernels.h"

REDUCE_KERNELS(bf16, Bf16)
