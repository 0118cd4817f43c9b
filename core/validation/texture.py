"""Held-out scores of a texture model, taken after closing."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..arrays import Array, Floats
from ..data import Samples, Sites
from ..model.composition import WHOLE, aitchison_distance
from ..model.products import Request
from ..model.recipe import Recipe
from ..model.scrambling import scrambling_rises
from ..model.texture import PARTS, TRACE, TextureModel, fit_texture, measured_parts
from .crossvalidation import MOST_SCRAMBLED, FoldNote, HeldOut, cross_validate, rmse_rises, rows_to_scramble
from .folds import Folds
from .metrics import METRICS, score
from .study import MEAN, fit_and_validate, standard_baselines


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
        limits = np.where(self.limits < TRACE, 0, np.where(self.limits > WHOLE - TRACE, WHOLE, self.limits))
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

    def ranks(self) -> Floats:
        """Those of every held-out fraction, in no order; empty unless asked for."""
        return np.concatenate([np.empty(0), *(note.ranks.ravel() for note in self.held_out.notes if note)])

    def importance(self) -> dict[str, Floats]:
        """For each covariate, how much each fraction's RMSE rises when it is scrambled; empty unless asked for."""
        notes = [note for note in self.held_out.notes if note]
        return rmse_rises(notes, ((self.observed - self.predicted) ** 2).mean(axis=1))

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
    recipe: Recipe, composition: str, samples: Samples, folds: Folds, request: Request, explain: bool = False
) -> TextureEvaluation:
    """Cross-validate the whole texture model. With `explain`, also find what `importance` and `ranks` need."""
    wanted = replace(request, products=("prediction", "uncertainty"))

    def inspect(model: TextureModel, training: Samples, held: Samples) -> FoldNote:
        return FoldNote({}, _scrambling_cost(model, training, held), len(held), model.ranks(held))

    held_out = cross_validate(
        partial(fit_texture, recipe, composition, None),
        samples,
        folds,
        lambda model, sites: model.produce(sites, wanted).values,
        inspect if explain else None,
    )
    return TextureEvaluation(held_out, measured_parts(folds.tested(samples))[:, held_out.rows])


def _scrambling_cost(model: TextureModel, training: Samples, held: Samples) -> dict[str, Floats]:
    """The rise in each closed fraction's squared error when held-out rows get one covariate from training rows."""
    recipe, names = model.models[0].recipe, model.covariates
    if recipe.learner == "mean" or not 1 < len(names) <= MOST_SCRAMBLED:
        return {}
    held, donors = rows_to_scramble(training, held, recipe.seed)
    pooled = {name: np.append(held.sites.columns[name], training.sites.columns[name][donors]) for name in names}

    # Each fraction has an encoding of its own, so what is scrambled is the row that a covariate is read from.
    def predict(rows: Array, xy: Floats | None) -> Floats:
        sites = Sites(xy, {name: pooled[name][own] for name, own in zip(names, rows.T, strict=True)})
        return model.produce(sites, Request()).values["prediction"].T

    rows: Array = np.tile(np.arange(len(held))[:, None], len(names))
    return scrambling_rises(predict, rows, held.sites.xy, held.target, rows + len(held), names)


def run_texture_study(
    title: str,
    recipe: Recipe,
    composition: str,
    silt_limit: int | None,
    samples: Samples,
    folds: Folds | None,
    request: Request,
    compare: bool,
    explain: bool = False,
) -> TextureStudy:
    """Fit, then validate; with `compare`, beside the mean and ordinary kriging. `explain` adds applicability."""
    bare = samples if samples.sites.xy is None else samples.with_columns({})
    validations = {title: partial(evaluate_texture, recipe, composition, samples, request=request, explain=explain)}
    for name, baseline in standard_baselines(recipe, samples).items() if compare else ():
        # In log-ratios even a mean would vary over the map, with the spread that its back-transform takes in.
        own = "closure" if name == MEAN else composition
        validations[name] = partial(evaluate_texture, baseline, own, bare, request=request)
    fit_model = partial(fit_texture, recipe, composition, silt_limit, samples)
    model, evaluations = fit_and_validate(fit_model, folds, validations)
    if explain:
        importance = evaluations[title].importance() if evaluations else {}
        numbers = np.full(len(samples), -1) if folds is None else folds.number
        model = model.with_applicability(samples, importance, numbers)
    return TextureStudy(title, model, evaluations)
