#!/usr/bin/env bash
# Makes a node's shells find the venv, the cluster and the storage. Usage: environment.sh cuda|cpu STORAGE
set -euo pipefail

cat > ~/.squadtune-environment <<END
export PATH="\$HOME/.squadtune-venv/bin:\$PATH"
export SQUADTUNE_DEVICE=${1@Q} SQUADTUNE_STORAGE=${2@Q} RAY_ADDRESS=auto
# With usage statistics off, Ray still posts a report that says so. Port 9 discards it.
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
END

line='source ~/.squadtune-environment'
grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >> ~/.bashrc
