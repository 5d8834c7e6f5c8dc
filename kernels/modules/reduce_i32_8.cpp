#include "reduce_kernels.h"

REDUCE_KERNELS(i32, I32, 8)
