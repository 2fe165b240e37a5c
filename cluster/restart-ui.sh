#!/usr/bin/env bash
# Serves MLflow on the head, in a tmux server of its own, so that each `ray up` gives it the present environment.
set -euo pipefail

mkdir -p ~/squadtune/results
cd ~/squadtune
tmux -L squadtune-ui kill-server 2>/dev/null || true
flock --timeout 30 results/.ui.lock true || true  # Until the old one has let go.
tmux -L squadtune-ui new -d 'squadtune ui --port 5000'
