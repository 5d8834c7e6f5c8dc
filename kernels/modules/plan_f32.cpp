#include "plan.h"

PLAN_KERNELS(f32, F32)
