// AMD GPUs have no multicast. kernels/cpu/multimem.h says what other targets have here.
#pragma once
