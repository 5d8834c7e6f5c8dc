#include "reduce_kernels.h"

FLOAT_REDUCE_KERNELS(f32, F32, 8)
