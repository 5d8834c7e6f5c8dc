#include "pipeline.h"

KERNEL(pipeline_bf16, PipelineArgs) { run_pipeline<Bf16>(args); }
