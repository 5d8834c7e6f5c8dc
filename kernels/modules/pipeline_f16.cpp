#include "pipeline.h"

KERNEL(pipeline_f16, PipelineArgs) { run_pipeline<F16>(args); }
