#!/usr/bin/env bash
# Trains on every worker of a Cloud TPU VM that has Python 3.13 or newer. Run it from a clone.
# The data must be at the same path on each. The results are on JAX's process 0.
#   launch/tpu_vm.sh my-tpu europe-west4-b --config=paper/deepfish --data=/mnt/data/DeepFish
set -euo pipefail
tpu=$1 where=(--zone="$2" --worker=all)
shift 2
git archive --prefix=fishjax/ --output="${archive:=$(mktemp -d)/fishjax.tar.gz}" HEAD
gcloud compute tpus tpu-vm scp "$archive" "$tpu:" "${where[@]}"
gcloud compute tpus tpu-vm ssh "$tpu" "${where[@]}" --command="${PYTHON:-python3} -m venv venv &&
    venv/bin/pip install --quiet 'fishjax.tar.gz[tpu]' &&
    venv/bin/fishjax $(printf '%q ' "$@") --coordinator=auto"
