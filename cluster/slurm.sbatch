#!/usr/bin/env bash
# Runs a sweep on the nodes of a Slurm job, and goes on in the next job when this one is requeued or its time ends.
# With the venv active, from a folder that every node mounts:
#
#   sbatch cluster/slurm.sbatch sweeps/dropout_lr.py [FLAG...]
#
# Flags of sbatch override these:
#SBATCH --job-name=squadtune
#SBATCH --nodes=2
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --time=4:00:00
#SBATCH --ntasks-per-node=1
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

most_requeues=50
ray_log=slurm-$SLURM_JOB_ID-ray.log
cpus=$SLURM_CPUS_PER_TASK
gpus=${SLURM_GPUS_ON_NODE:-0}
head_ip=$(getent ahostsv4 "$SLURMD_NODENAME" | awk 'NR == 1 {print $1}') || true
[[ $head_ip && $head_ip != 127.* ]] || head_ip=$(hostname -I | awk '{print $1}')
port=$(python -c 'import socket; print(socket.create_server(("", 0)).getsockname()[1])')
scratch=$(mktemp -d /tmp/squadtune-XXXXXX)  # Short, since Ray's socket paths must fit in 107 bytes.

# Other users share the network and perhaps the nodes, so this job has a token and ports of its own.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_ADDRESS=$head_ip:$port RAY_worker_niceness=0
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
ray_flags=(--block --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0)
((gpus == 0)) || export SQUADTUNE_DEVICE=${SQUADTUNE_DEVICE:-cuda}

# Only what this job started is ended. `ray stop` would also end your other jobs' Ray.
started=()
clean_up() {
  kill "${started[@]}" 2>/dev/null || true
  wait
  rm -rf "$scratch"
}
trap clean_up EXIT

# With this file in its HOME, Ray's head does not ask the cloud providers' metadata addresses where it runs.
echo 'provider: {type: local}' > "$scratch/ray_bootstrap_config.yaml"
HOME=$scratch ray start --head "${ray_flags[@]}" --node-ip-address="$head_ip" --port="$port" --temp-dir="$scratch" \
  --num-cpus=0 --num-gpus=0 --include-dashboard=false >> "$ray_log" 2>&1 &
started+=($!)
until (: < "/dev/tcp/$head_ip/$port") 2>/dev/null; do
  kill -0 "${started[0]}"
  sleep 0.5
done

srun --cpus-per-task="$cpus" --kill-on-bad-exit=0 \
  ray start "${ray_flags[@]}" --address="$RAY_ADDRESS" --num-cpus="$cpus" --num-gpus="$gpus" >> "$ray_log" 2>&1 &
started+=($!)

python - "$SLURM_JOB_NUM_NODES" <<'END'
import sys
import time

import ray

ray.init(logging_level="ERROR")
for _ in range(600):
    if sum(node["Alive"] for node in ray.nodes()) > int(sys.argv[1]):
        sys.exit(0)
    time.sleep(0.5)
sys.exit("Not every node has joined Ray after five minutes.")
END

python "$@" &
sweep=$!
time_is_up=false
trap 'time_is_up=true; kill "$sweep"' USR1
status=0
wait "$sweep" || status=$?
if $time_is_up; then
  wait "$sweep" || true  # The signal ended the first wait.
  if ((${SLURM_RESTART_COUNT:-0} < most_requeues)); then
    echo "The job's time is up. It is requeued, and the sweep goes on there."
    scontrol requeue "$SLURM_JOB_ID"
  fi
fi
exit "$status"
