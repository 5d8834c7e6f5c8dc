#include "reduce_kernels.h"

FLOAT_REDUCE_KERNELS(f16, F16, 16)
