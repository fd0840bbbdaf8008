#!/usr/bin/env bash
# A survey on all the GPUs of one host, which needs the `cuda` extra. They fit one model together,
# and then each processes its share of the files. Further flags go to the survey.
#   launch/gpus.sh dives out
set -euo pipefail
data=$1 workdir=$2
shift 2
fishjax --config=unsupervised --data="$data" --workdir="$workdir/fit"

IFS=, read -ra gpus <<<"${CUDA_VISIBLE_DEVICES:-$(nvidia-smi --query-gpu=uuid --format=csv,noheader | paste -sd,)}"
shards=()
for index in "${!gpus[@]}"; do
    CUDA_VISIBLE_DEVICES=${gpus[index]} fishjax --config=survey --data="$data" "$@" \
        --model="$workdir/fit" --workdir="$workdir/survey" --shard="$index/${#gpus[@]}" &
    shards+=($!)
done
status=0
for shard in "${shards[@]}"; do wait "$shard" || status=1; done
exit "$status"
