"""Every learner with and without kriging on Edgeroi's pH, and tuning on Brandenburg's carbon.

    python -m soilmap.benchmarks.studies.learners FOLDER [kriging] [tuning]

FOLDER holds edgeroi_ph.csv and brandenburg_soc.csv, with the columns fold, x, y, target and then the covariates.
"""

import csv
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ...core.data import Samples, Sites
from ...core.learners.catalogue import learners_for
from ...core.model.recipe import ORDINARY_KRIGING, Recipe
from ...core.spatial.variogram import KrigingSettings
from ...core.validation.crossvalidation import evaluate
from ...core.validation.folds import FoldSettings, make_folds

TUNED_LEARNERS = ("adaboost", "random_forest", "gbdt", "xgboost")
TRIALS = 20


def scorer(path: Path) -> Callable[[Recipe], str]:
    """A function from a recipe to its held-out RMSE and R2 on the file's own folds, as table cells."""
    with path.open(newline="") as file:
        header, *rows = csv.reader(file)
    table = np.array(rows, float)
    samples = Samples.of(Sites(table[:, 1:3], dict(zip(header[4:], table[:, 4:].T, strict=True))), table[:, 3])
    folds = make_folds(samples, FoldSettings("field", labels=table[:, 0].astype(int).astype(str)))
    assert folds is not None
    print(f"\n{path.name}: {len(samples)} samples, {len(header) - 4} covariates\n")
    return lambda recipe: "{rmse:.3f} | {r2:.2f}".format(**evaluate(recipe, samples, folds).scores)


def kriging(folder: Path) -> None:
    cells = scorer(folder / "edgeroi_ph.csv")
    print("| Learner | RMSE | R² | RMSE, kriged | R², kriged |\n|---|---|---|---|---|")
    print(f"| The mean; ordinary kriging | {cells(Recipe())} | {cells(ORDINARY_KRIGING)} |")
    for key in learners_for(False):
        print(f"| `{key}` | {cells(Recipe(key))} | {cells(Recipe(key, kriging=KrigingSettings()))} |", flush=True)


def tuning(folder: Path) -> None:
    cells = scorer(folder / "brandenburg_soc.csv")
    print("| Learner | RMSE, defaults | R² | RMSE, random | R² | RMSE, TPE | R² |\n|---|---|---|---|---|---|---|")
    print(f"| `linear` | {cells(Recipe('linear'))} | | | | |")
    for key in TUNED_LEARNERS:
        scores = [cells(Recipe(key, tuning=method, trials=TRIALS)) for method in ("none", "random", "tpe")]
        print(f"| `{key}` | {' | '.join(scores)} |", flush=True)


if __name__ == "__main__":
    for study in (kriging, tuning):
        if study.__name__ in sys.argv[2:] or not sys.argv[2:]:
            study(Path(sys.argv[1]))
