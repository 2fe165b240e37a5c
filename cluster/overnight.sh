#!/usr/bin/env bash
# Starts the cluster, runs one sweep on it, and has it end itself. Results and the log stay in the storage.
# Usage, from the checkout: bash cluster/overnight.sh sweeps/dropout_lr.py [FLAG...]
set -euo pipefail

config=${SQUADTUNE_CLUSTER:-cluster.yaml}
if [[ ! -f ${1:-} ]]; then
  echo "Give a sweep file and its flags, as in: bash cluster/overnight.sh sweeps/dropout_lr.py --cost 20" >&2
  exit 2
fi

ray up --yes --disable-usage-stats "$config"
ray exec --tmux "$config" "bash ~/squadtune/cluster/run-then-down.sh ${*@Q}"
echo "The sweep is starting, and this machine may now go offline. The cluster ends when the sweep does."
