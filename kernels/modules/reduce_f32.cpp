#include "reduce_kernels.h"

REDUCE_KERNELS(f32, F32)
