#!/usr/bin/env bash
# Checks NCCL or RCCL on all of the job's GPUs, and then times allreduce. Submit it with:
#
#   sbatch --nodes 4 deploy/job.sbatch
#
#SBATCH --job-name p2pbench
#SBATCH --ntasks-per-node 8
#SBATCH --gpus-per-node 8
#SBATCH --exclusive
#SBATCH --time 20
set -euo pipefail

# The ranks authenticate each other with this secret. srun passes it to every task, and other users cannot read it.
P2PBENCH_TOKEN=$(head -c 24 /dev/urandom | base64)
export P2PBENCH_TOKEN

srun p2pbench check --ccl --join
srun p2pbench sweep --join --sizes 8..8G --output "allreduce-$SLURM_JOB_ID.json"
