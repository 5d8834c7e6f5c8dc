#include "traced.h"

namespace traced {
#include "pipeline.h"

TRACED_KERNEL(pipeline_f32, PipelineArgs, run_pipeline<F32>)
}  // namespace traced
