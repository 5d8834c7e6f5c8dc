#include "plan.h"

PLAN_KERNELS(i32, I32)
