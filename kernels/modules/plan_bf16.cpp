#include "plan.h"

PLAN_KERNELS(bf16, Bf16)
