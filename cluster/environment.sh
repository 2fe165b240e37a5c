#!/usr/bin/env bash
# Makes a node's shells find the venv, the cluster and the storage. Usage: environment.sh cuda|cpu STORAGE [PRICE]
set -euo pipefail

price=${3:-}
cat > ~/.squadtune-environment <<END
export PATH="\$HOME/.squadtune-venv/bin:\$PATH"
export SQUADTUNE_DEVICE=${1@Q} SQUADTUNE_STORAGE=${2@Q} SQUADTUNE_PRICE=${price@Q} RAY_ADDRESS=auto
# At Ray's own 15, any other busy program would starve the trials.
export RAY_worker_niceness=0
# With usage statistics off, Ray still posts a report that says so. Port 9 discards it.
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
END

cat >> ~/.squadtune-environment <<'END'
# A tmux server keeps the environment that it began with. This has new sessions take these from the shell that starts them.
squadtune_place=100
for squadtune_name in SQUADTUNE_{DEVICE,STORAGE,PRICE} RAY_ADDRESS HF_TOKEN MLFLOW_{TRACKING_URI,EXPERIMENT_NAME} LD_LIBRARY_PATH; do
  tmux set-option -g "update-environment[$((squadtune_place++))]" "$squadtune_name" 2>/dev/null || break
done
unset squadtune_name squadtune_place
END

line='source ~/.squadtune-environment'
grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >> ~/.bashrc
