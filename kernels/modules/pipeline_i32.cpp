#include "pipeline.h"

KERNEL(pipeline_i32, PipelineArgs) { run_pipeline<I32>(args); }
