#!/usr/bin/env bash
# The head's half of overnight.sh. It ends the cluster however the sweep ends, so nothing here may exit early.
# `ray exec --stop` would not do: it calls `ray teardown`, which no longer exists, and so leaves the workers running.
cd ~/squadtune

log=~/sweep-$(date -u +%Y%m%dT%H%M%SZ).log
trap : INT  # Ctrl-C in tmux stops the sweep, and not this script.
python "$@" 2>&1 | tee --ignore-interrupts "$log"
echo "The sweep ended with status ${PIPESTATUS[0]}." >> "$log"

python - "$log" <<'END'
import os
import sys
from pathlib import Path

from squadtune.storage.store import Store

log = Path(sys.argv[1])
Store.at(os.environ["SQUADTUNE_STORAGE"]).write(f"logs/{log.name}", log.read_bytes())
END

ray stop  # Or the autoscaler could start a worker that outlives the head.
ray down --yes --workers-only ~/ray_bootstrap_config.yaml
ray down --yes ~/ray_bootstrap_config.yaml
