"""OLS, GWR, XGBoost and their hybrid on Edgeroi's sand, silt and clay, held out on the same folds.

python -m soilmap.benchmarks.studies.texture FOLDER, where FOLDER holds points.csv and covariates/*.tif.
"""

import sys
from pathlib import Path

from ...core.model.composition import DEFAULT_TOLERANCE
from ...core.model.hybrid import hybrid_parts, hybrid_recipe
from ...core.model.products import Request
from ...core.model.recipe import AUTOMATIC, ORDINARY_KRIGING, Recipe
from ...core.model.texture import COMPOSITIONS, PARTS
from ...core.raster import Stack, open_bands
from ...core.survey.assembly import assemble
from ...core.survey.covariates import CovariateSettings
from ...core.survey.placement import map_points
from ...core.survey.texture import texture_target
from ...core.tables.reader import read_lab_file
from ...core.validation.folds import FoldSettings, make_folds
from ...core.validation.texture import evaluate_texture


def main(folder: Path) -> None:
    bands = [band for path in sorted(folder.glob("covariates/*.tif")) for band in open_bands(path)]
    table = read_lab_file(str(folder / "points.csv")).table.located("x", "y", bands[0].grid.crs)
    survey = assemble(table, texture_target(PARTS, DEFAULT_TOLERANCE), CovariateSettings(bands))
    folds = make_folds(survey.samples, FoldSettings(map_xy=map_points(Stack.of(bands))))
    if folds is None:
        raise SystemExit("There are too few samples to validate.")
    hybrid = hybrid_recipe({}, {}, None)
    recipes = hybrid_parts(hybrid) | {"GWR-XGBoost": hybrid, "Multiscale GWR": Recipe("mgwr")}
    recipes |= {"Ordinary kriging": ORDINARY_KRIGING, "Automatic map": AUTOMATIC}
    print(f"{len(survey.samples)} samples; {folds.description}.\n")
    print("| Model | Composition | Sand RMSE (R²) | Silt RMSE (R²) | Clay RMSE (R²) | Aitchison | 90 % coverage |")
    print("|---" * 7 + "|")
    for composition in COMPOSITIONS:
        for name, recipe in recipes.items():
            found = evaluate_texture(recipe, composition, survey.samples, folds, Request())
            parts = " | ".join(f"{scores['rmse']:.2f} ({scores['r2']:.2f})" for scores in found.scores.values())
            pooled = f"{found.pooled['aitchison']:.3f} | {found.pooled['picp']:.2f}"
            print(f"| {name} | {composition} | {parts} | {pooled} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
