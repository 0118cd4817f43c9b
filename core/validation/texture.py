"""Held-out scores of a texture model, taken after closing."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from .. import job
from ..arrays import Array, Floats
from ..data import Samples
from ..model.composition import aitchison_distance, close
from ..model.products import Request
from ..model.recipe import Recipe
from ..model.texture import PARTS, TextureModel, fit_texture
from .crossvalidation import HeldOut, cross_validate
from .folds import Folds
from .metrics import METRICS, score
from .study import MEAN, standard_baselines


@dataclass(frozen=True)
class TextureEvaluation:
    """`observed` and `predicted` are (parts, rows), both closed to 100."""

    held_out: HeldOut
    observed: Floats

    @property
    def predicted(self) -> Floats:
        return self.held_out.values["prediction"]

    @property
    def limits(self) -> Floats:
        """(parts, 2, rows) lower and upper ends of the intervals."""
        return self.held_out.values["uncertainty"].reshape(len(PARTS), 3, -1)[:, 1:]

    @cached_property
    def scores(self) -> dict[str, dict[str, float]]:
        """The usual scores of each fraction."""
        # Simulated parts stop just short of 0, which must not put a measured 0 outside its interval.
        limits = np.round(self.limits, 5)
        return {part: score(self.observed[j], self.predicted[j], *limits[j]) for j, part in enumerate(PARTS)}

    @property
    def distances(self) -> Floats:
        """Each row's Aitchison distance."""
        return aitchison_distance(self.observed, self.predicted)

    @cached_property
    def pooled(self) -> dict[str, float]:
        """Scores over the three fractions together; R2 is 1 minus their summed SSE over their summed SST."""
        each = self.scores.values()
        squares, spread = np.mean([one["rmse"] ** 2 for one in each]), self.observed.var(axis=1).mean()
        pooled = {key: float(np.mean([one[key] for one in each])) for key in ("mae", "picp")}
        pooled |= {"rmse": float(np.sqrt(squares)), "r2": float(1 - squares / spread) if spread > 1e-12 else np.nan}
        return pooled | {"aitchison": float(self.distances.mean())}

    def columns(self) -> dict[str, Array]:
        """The fields of the held-out rows."""
        columns: dict[str, Array] = {}
        for j, part in enumerate(PARTS):
            values = self.predicted[j], *self.limits[j], self.observed[j] - self.predicted[j]
            columns |= zip(
                (f"{part}_{key}" for key in ("predicted", "lower", "upper", "residual")), values, strict=True
            )
        return columns | {"aitchison": self.distances, "fold": self.held_out.folds.label(self.held_out.fold)}


@dataclass(frozen=True)
class TextureStudy:
    """`evaluations` has this model under `title` first, then the baselines; it is empty without validation."""

    title: str
    model: TextureModel
    evaluations: dict[str, TextureEvaluation]

    def score_columns(self) -> dict[str, Array]:
        """The score table, a row for each model and fraction. The Aitchison distance is that of all three."""
        rows = [
            {"model": name, "fraction": part, "n": len(each.distances), **scores, "aitchison": each.pooled["aitchison"]}
            for name, each in self.evaluations.items()
            for part, scores in each.scores.items()
        ]
        return {key: np.array([row[key] for row in rows]) for key in ("model", "fraction", "n", *METRICS, "aitchison")}


def evaluate_texture(
    recipe: Recipe, composition: str, samples: Samples, folds: Folds, request: Request
) -> TextureEvaluation:
    """Cross-validate the whole texture model."""
    wanted = Request(("prediction", "uncertainty"), request.confidence)
    fit_function = partial(fit_texture, recipe, composition, None)
    held_out = cross_validate(fit_function, samples, folds, lambda model, sites: model.produce(sites, wanted).values)
    return TextureEvaluation(held_out, close(folds.tested(samples).target[held_out.rows].T).parts)


def run_texture_study(
    title: str,
    recipe: Recipe,
    composition: str,
    silt_limit: int | None,
    samples: Samples,
    folds: Folds | None,
    request: Request,
    compare: bool,
) -> TextureStudy:
    """Fit, then validate; with `compare`, beside the mean and ordinary kriging."""
    with job.stage("Fitting the model", 0, 0.2 if folds else 1):
        model = fit_texture(recipe, composition, silt_limit, samples)
    evaluations = {}
    if folds is not None:
        with job.stage(f"Validating by {folds.description}", 0.2, 0.85):
            evaluations[title] = evaluate_texture(recipe, composition, samples, folds, request)
        with job.stage("Validating the baselines", 0.85, 1):
            bare = samples if samples.sites.xy is None else samples.with_columns({})
            for name, baseline in standard_baselines(recipe, samples).items() if compare else ():
                # In log-ratios even a mean would vary over the map, with the spread that its back-transform takes in.
                evaluations[name] = evaluate_texture(
                    baseline, "closure" if name == MEAN else composition, bare, folds, request
                )
    return TextureStudy(title, model, evaluations)
