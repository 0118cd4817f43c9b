#!/usr/bin/env bash
# Builds the development environment in $SOILMAP_ENV: QGIS 3.44 from conda-forge where micromamba, mamba or conda is
# present, else (or with SOILMAP_QGIS=system) a virtual environment over the installed QGIS.
set -euo pipefail
cd "$(dirname "$0")/.."
env=${SOILMAP_ENV:-$PWD/.env}

# The names in one of pyproject.toml's arrays, without versions.
declared() { awk "/^$1 = \\[/,/\\]\$/" pyproject.toml | grep -oE '"[a-z][a-z0-9-]*' | tr -d '"' | sort -u; }

conda=
[ "${SOILMAP_QGIS:-}" = system ] || conda=$(command -v micromamba mamba conda | head -n 1 || true)
if [ -d "$env" ] && [ -n "$(ls -A "$env")" ] && [ ! -d "$env/conda-meta" ] && [ ! -f "$env/pyvenv.cfg" ]; then
    echo "$env is not an environment. Move it away, or set SOILMAP_ENV." >&2
    exit 1
fi

if [ -n "$conda" ]; then
    echo "Setting up QGIS 3.44 and the packages from conda-forge in $env"
    mapfile -t packages < <({ declared dependencies; declared cluster; declared test; } |
        sed -e '/^xgboost-cpu$/d' -e 's/^xgboost$/py-xgboost=*=cpu*/' -e 's/^matplotlib$/matplotlib-base/')
    verb=create
    [ ! -d "$env/conda-meta" ] || verb=install
    "$conda" $verb --yes --quiet --prefix "$env" --override-channels --channel conda-forge \
        python=3.11 qgis=3.44 pip setuptools wheel "${packages[@]}"
else
    python=
    for candidate in python3 /usr/bin/python3; do
        if "$candidate" -c 'import qgis.core' 2>/dev/null; then python=$candidate && break; fi
    done
    if [ -z "$python" ]; then
        echo "Install micromamba, or QGIS with its Python bindings (Debian: apt install qgis python3-qgis python3-venv python3-pip), and run this again." >&2
        exit 1
    fi
    echo "Setting up a virtual environment over the installed QGIS in $env"
    "$python" -m venv --system-site-packages "$env"
    # As for a user, the toolbox installs its own packages, and leaves QGIS's NumPy, SciPy and GDAL alone.
    SOILMAP_ENV=$env bash tools/run.sh python -c 'import os, pathlib
from soilmap.tools import launch
launch.run_command("installpackages", {}, launch.make_profile(pathlib.Path(os.environ["SOILMAP_ENV"], "profile")))'
    rm "$env/profile/profiles/default/python/plugins/soilmap"
    "$env/bin/python" -m pip install --quiet pytest hypothesis ruff mypy bandit openpyxl psutil wheel
fi
touch "$env/ready"
