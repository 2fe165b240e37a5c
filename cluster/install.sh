#!/usr/bin/env bash
# Installs the synced checkout into ~/.squadtune-venv. Usage: install.sh head|worker
# The head chooses the versions and writes them down. Ray sends that to each worker, which installs exactly those.
set -euo pipefail

export PATH="$PATH:$HOME/.local/bin" VIRTUAL_ENV=~/.squadtune-venv
command -v uv >/dev/null || curl -LsSf https://astral.sh/uv/install.sh | UV_NO_MODIFY_PATH=1 sh
versions=~/.squadtune-versions
cd ~/squadtune

python_version() { "$VIRTUAL_ENV/bin/python" -c 'import platform; print(platform.python_version())' 2>/dev/null; }

if [ "$1" = head ]; then
  python_version >/dev/null || uv venv --python 3.12 "$VIRTUAL_ENV"
  uv pip install --editable ".[cluster]"
  mkdir -p "$versions"
  python_version > "$versions/python"
  uv pip freeze --exclude-editable > "$versions/packages.txt"
else
  wanted=$(cat "$versions/python")
  [ "$(python_version)" = "$wanted" ] || uv venv --clear --python "$wanted" "$VIRTUAL_ENV"
  uv pip sync "$versions/packages.txt"
  uv pip install --no-deps --editable .
fi
