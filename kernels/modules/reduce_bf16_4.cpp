#include "reduce_kernels.h"

FLOAT_REDUCE_KERNELS(bf16, Bf16, 4)
