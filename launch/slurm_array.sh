#!/usr/bin/env bash
# A survey, predict or enhance as an array of jobs. The last to finish writes the tables.
#   sbatch --array=0-15 launch/slurm_array.sh --config=survey --model=fit --data=dives --workdir=out
# After a failure, submit the whole array again: finished files are skipped.
#SBATCH --job-name=fishjax
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=12:00:00
set -euo pipefail
fishjax "$@" --shard="$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN))/$SLURM_ARRAY_TASK_COUNT"
