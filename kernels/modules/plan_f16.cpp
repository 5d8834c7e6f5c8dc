#include "plan.h"

PLAN_KERNELS(f16, F16)
