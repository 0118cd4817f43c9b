"""`automap` against the best of four models from R: `python -m soilmap.benchmarks.studies.accuracy [FOLDER]`.

The folder, by default `../shared/data/accuracy`, holds `peers.csv` with the peers' scores and a CSV for each task:
`fold`, `x`, `y`, `target`, then covariates, whose values are numbers or class labels.
"""

import csv
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.data import Samples, Sites
from ...core.model.recipe import AUTOMATIC, Recipe
from ...core.validation.crossvalidation import evaluate
from ...core.validation.folds import Folds

SHARED = Path(__file__).resolve().parents[3] / "shared"
TASKS = SHARED / "data" / "accuracy"
PEERS = ("ordinary_kriging", "regression_kriging", "forest", "forest_kriging")


@dataclass(frozen=True)
class Result:
    """One task's held-out RMSE, and the coverage and mean width of its 90 % intervals, beside the peers' row."""

    peers: dict[str, str]
    rmse: float
    coverage: float
    width: float

    @property
    def best_peer(self) -> str:
        return min(PEERS, key=lambda peer: float(self.peers[peer]))

    @property
    def ratio(self) -> float:
        return self.rmse / float(self.peers[self.best_peer])

    @property
    def width_ratio(self) -> float:
        return self.width / float(self.peers["forest_width90"])


def read_columns(path: Path) -> dict[str, Array]:
    """A CSV's columns as numbers with NaN for blanks, or else as text."""
    with path.open(newline="", encoding="utf-8") as file:
        names, *rows = csv.reader(file)
    columns: dict[str, Array] = {}
    for name, cells in zip(names, np.array(rows).T, strict=True):
        try:
            columns[name] = np.array([float(cell or "nan") for cell in cells])
        except ValueError:
            columns[name] = cells
    return columns


def run_task(folder: Path, peers: dict[str, str], recipe: Recipe = AUTOMATIC) -> Result:
    columns = read_columns(folder / f"{peers['task']}.csv")
    fold, x, y, target = (columns.pop(name) for name in ("fold", "x", "y", "target"))
    classes = frozenset(name for name, column in columns.items() if column.dtype.kind == "U")
    samples = Samples.of(Sites(np.column_stack([x, y]), columns), target, categorical=classes)
    evaluation = evaluate(recipe, samples, Folds("field", "the task's folds", fold.astype(int) - 1))
    width = np.mean(evaluation.held_out.values["upper"] - evaluation.held_out.values["lower"])
    return Result(peers, evaluation.scores["rmse"], evaluation.scores["picp"], float(width))


def print_table(folder: Path, recipe: Recipe = AUTOMATIC) -> None:
    with (folder / "peers.csv").open(newline="", encoding="utf-8") as file:
        results = [run_task(folder, row, recipe) for row in csv.DictReader(file)]
    print("| Task | Samples | Best peer | Its RMSE | `automap` | Ratio | Coverage | ranger's | Width over ranger's |")
    print("|---|--:|---|--:|--:|--:|--:|--:|--:|")
    for each in results:
        row = each.peers
        print(
            f"| {row['task']} | {row['n']} | {each.best_peer.replace('_', ' ')} | {row[each.best_peer]} "
            f"| {each.rmse:.4g} | {each.ratio:.3f} | {100 * each.coverage:.1f} % "
            f"| {100 * float(row['forest_picp90']):.1f} % | {each.width_ratio:.2f} |"
        )
    ratios = [each.ratio for each in results]
    print(
        f"\nThe RMSE ratio has a geometric mean of {np.exp(np.mean(np.log(ratios))):.3f} and is at most "
        f"{max(ratios):.3f}. The mean width ratio is {np.mean([each.width_ratio for each in results]):.2f}."
    )


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 and Path(sys.argv[1]).is_dir() else TASKS
    if (folder / "peers.csv").is_file():
        print_table(folder)
    else:
        print(f"The accuracy table needs tasks and a peers.csv in {folder}.")


if __name__ == "__main__":
    main()
