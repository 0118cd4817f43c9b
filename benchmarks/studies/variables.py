"""The variable sets on Meuse's metals, and the classifiers on the Sierra Nevada and Kola tables.

    python -m soilmap.benchmarks.studies.variables metals
    python -m soilmap.benchmarks.studies.variables classes FOLDER

FOLDER holds sierra_nevada_parent_material/horizons.csv and kola/xrf_horizons.csv.
"""

import sys
from pathlib import Path

import numpy as np

from ...core.data import Samples
from ...core.model.candidates import VARIABLE_SETS, make_candidates
from ...core.model.recipe import Recipe
from ...core.raster import open_bands
from ...core.survey.assembly import TargetSettings, assemble
from ...core.survey.covariates import CovariateSettings
from ...core.tables.reader import read_lab_file
from ...core.validation.classification import evaluate_classifier
from ...core.validation.comparison import compare
from ...core.validation.folds import Folds, FoldSettings, make_folds

MEUSE = Path(__file__).parents[2] / "data" / "meuse"
METALS = ("cadmium", "copper", "lead", "zinc")
CLASSIFIERS = ("svm", "subspace_knn", "bagged_trees")
OXIDES = ("SiO2", "Al2O3", "Fe2O3", "CaO", "MgO", "K2O", "Na2O", "P2O5")
ELEMENTS = tuple(f"{name}_XRF" for name in ("Al", "Ca", "Fe", "K", "Mg", "Mn", "Na", "P", "Si", "Ti"))


def _folds(samples: Samples, scheme: str, count: int | None = None) -> Folds:
    folds = make_folds(samples, FoldSettings(scheme, count))
    assert folds is not None
    return folds


def metals() -> None:
    table = read_lab_file(MEUSE / "points.csv").table.located("x", "y", "EPSG:28992")
    bands = [band for path in sorted((MEUSE / "covariates").glob("*.tif")) for band in open_bands(path)]
    candidates = make_candidates(
        Recipe(transform="log"), ["pls", "random_forest", "kriging"], variable_sets=list(VARIABLE_SETS)
    )
    scores: dict[str, list[str]] = {candidate.name: [] for candidate in candidates}
    for metal in METALS:
        samples = assemble(table, TargetSettings([metal]), CovariateSettings(bands)).samples
        comparison = compare(candidates, samples, _folds(samples, "random"))
        for entry in comparison.entries:
            mark = "**" if entry is comparison.winner else ""
            scores[entry.candidate.name].append(f"{mark}{entry.evaluation.scores['r2']:.2f}{mark}")
    print(f"| Model | {' | '.join(METALS)} |\n|---|---|---|---|---|")
    for name, cells in scores.items():
        print(f"| {name} | {' | '.join(cells)} |")


def classes(folder: Path) -> None:
    sierra, kola = (
        read_lab_file(folder / "sierra_nevada_parent_material/horizons.csv").table,
        read_lab_file(folder / "kola/xrf_horizons.csv").table,
    )
    tasks = (
        ("Sierra Nevada, a profile out", sierra, "parent_material", OXIDES, "profile", "loo"),
        ("Sierra Nevada, horizons at random", sierra, "parent_material", OXIDES, "", "stratified"),
        ("Kola, sites held out", kola, "lithology", ELEMENTS, "id", "stratified"),
    )
    print("| Data | Learner | Accuracy | F score | G-mean | Accuracy, ReliefF's top five |\n|---|---|---|---|---|---|")
    for title, table, target, fields, group, scheme in tasks:
        samples = assemble(table, TargetSettings([target], True, group), CovariateSettings(fields=fields)).samples
        folds, commonest = _folds(samples, scheme), np.unique(samples.target, return_counts=True)[1].max()
        print(f"| {title} ({len(samples):,} rows) | the commonest class | {commonest / len(samples):.2f} | | | |")
        for key in CLASSIFIERS:
            whole, five = (
                evaluate_classifier(recipe, samples, folds).scores
                for recipe in (Recipe(key), Recipe(key, selection=("relieff",), keep=5))
            )
            cells = (whole.accuracy, whole.f_score, whole.g_mean, five.accuracy)
            print(f"| | `{key}` | {' | '.join(f'{cell:.2f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    metals() if sys.argv[1] == "metals" else classes(Path(sys.argv[2]))
