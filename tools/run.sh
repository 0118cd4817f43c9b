#!/usr/bin/env bash
# Runs a command in the development environment, with this checkout importable as `soilmap` whatever it is called.
root=$(cd "$(dirname "$0")/.." && pwd)
env=${SOILMAP_ENV:-$root/.env}
export PATH="$env/bin:$PATH"
if [ -d "$env/conda-meta" ]; then
    export CONDA_PREFIX=$env
    for script in "$env"/etc/conda/activate.d/*.sh; do . "$script" >/dev/null 2>&1; done
fi
while IFS= read -r folder; do
    PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$folder
done < <(find "$env/profile" -maxdepth 7 -type d -name 'set-*' 2>/dev/null)

SOILMAP_PARENT=$(mktemp -d)
trap 'rm -rf "$SOILMAP_PARENT"' EXIT
ln -s "$root" "$SOILMAP_PARENT/soilmap"
export SOILMAP_PARENT PYTHONPATH=$SOILMAP_PARENT${PYTHONPATH:+:$PYTHONPATH}
export QT_QPA_PLATFORM=offscreen PROJ_NETWORK=OFF
"$@"
