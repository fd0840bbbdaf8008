#!/usr/bin/env bash
# Trains with several processes on this machine, as if each were a host of a cluster.
# Each gets an equal share of the GPUs, if there are any. PORT sets the coordinator's port.
#   launch/local.sh 2 --config=stage1
set -euo pipefail
count=$1
shift

IFS=, read -ra gpus <<<"${CUDA_VISIBLE_DEVICES-$(nvidia-smi --query-gpu=uuid --format=csv,noheader 2>/dev/null | grep ^GPU- | paste -sd,)}"
share=$((${#gpus[@]} / count))
if ((${#gpus[@]} > 0 && share == 0)); then
    echo "$count processes need a GPU each, but there are ${#gpus[@]}." \
        "Start fewer, or set CUDA_VISIBLE_DEVICES='' to use the CPU." >&2
    exit 1
fi

processes=()
trap 'kill "${processes[@]}" 2>/dev/null; exit 130' INT TERM
for ((index = 0; index < count; index++)); do
    devices=$(IFS=, && echo "${gpus[*]:index*share:share}")
    # All processes report their errors, but only the first draws progress bars.
    ((index == 0)) || export TQDM_DISABLE=1
    CUDA_VISIBLE_DEVICES=$devices fishjax "$@" \
        --coordinator="127.0.0.1:${PORT:-29571}" --shard="$index/$count" &
    processes+=($!)
done
status=0
for process in "${processes[@]}"; do wait "$process" || status=1; done
exit "$status"
