#include "reduce_kernels.h"

REDUCE_KERNELS(f16, F16)
