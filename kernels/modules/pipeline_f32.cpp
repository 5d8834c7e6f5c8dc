#include "pipeline.h"

KERNEL(pipeline_f32, PipelineArgs) { run_pipeline<F32>(args); }
