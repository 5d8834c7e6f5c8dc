#include "traced_reduce.h"

TRACED_REDUCE_KERNELS(2)
