#!/usr/bin/env bash
# The programs that `make bench` races against. PyKrige, mgwr and scikit-learn come with the environment.
set -euo pipefail
cd "$(dirname "$0")/.."
if ! { command -v saga_cmd gdaldem && Rscript -e 'library(gstat); library(ranger); library(terra)'; } >/dev/null 2>&1; then
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo apt-get update -qq
    $sudo apt-get install -y -qq --no-install-recommends r-cran-gstat r-cran-ranger r-cran-terra saga gdal-bin
fi
bash tools/run.sh python -m pip install --quiet --no-deps skrebate mpspline clhs
