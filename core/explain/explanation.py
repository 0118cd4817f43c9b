"""Why a fitted model predicts what it does: SHAP values at the samples and on the map, and partial dependence.

Everything is on the model's scale, after any transform, because only there do the contributions add up.
"""

import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from .. import job
from ..arrays import Array, Floats, Integers
from ..data import Samples, Sites
from ..errors import InputError
from ..learners.base import Predictor
from ..learners.catalogue import LEARNERS
from ..learners.linear import Linear
from ..model.encoding import Encoding
from ..model.fit import Model
from ..model.products import Mappable, Produced, Product, Request
from ..spatial.kriging import Kriging
from ..validation.crossvalidation import Evaluation, evaluate
from ..validation.folds import FoldSettings, make_folds
from .shapley import Explainer, exact_explainer, sampling_explainer

LOCATION, KRIGED_RESIDUAL, BASE_VALUE = "(location)", "(kriged residual)", "(base value)"
DEPENDENCE_ROWS, DEPENDENCE_STEPS = 300, 25


@dataclass(frozen=True)
class Dependence:
    """The mean prediction when every sample is given each of `values` of a covariate, or each of its `classes`."""

    values: Floats
    predictions: Floats
    classes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Explanation(Mappable):
    """A model and its samples' inputs `x`: the features, then x and y if the learner reads the location.

    It maps as `contributions`, whose bands add up to the model's prediction, and as the `dominant` covariate.
    """

    model: Model
    predictor: Predictor
    x: Floats
    sources: tuple[str, ...]

    @classmethod
    def of(cls, model: Mappable) -> "Explanation":
        """Explain a model against the samples that it was fitted to, whose spatial variables are cross-fitted."""
        if not isinstance(model, Model):
            raise InputError(
                "Only a model of one numeric property can be explained. For texture, explain each part as a TARGET; "
                "for classes, use 'Rank covariates'."
            )
        if not model.features.sources or model.recipe.learner == "mean":
            raise InputError("This model has no covariates to explain: it only interpolates the samples.")
        x, xy, sources = model.training.x, model.training.xy, model.features.sources
        predictor = model.predictor or _trend(cast(Kriging, model.kriging), x)  # it has one or the other
        if model.recipe.learner not in LEARNERS and xy is not None:
            x, sources = np.column_stack([x, xy]), (*sources, LOCATION, LOCATION)
        return cls(model, predictor, x, sources)

    def samples(self) -> Samples:
        """The model's samples with the covariates that it kept, of which it has already taken any logarithms."""
        training, transform = self.model.training, self.model.transform
        columns = {
            name: np.array(classes)[self.values(name)] if (classes := self.classes(name)) else self.values(name)
            for name in self.covariates
        }
        target = transform.clip(transform.backward(training.y))
        return Samples.of(Sites(training.xy, columns), target, training.groups, categorical=self.categorical)

    @property
    def names(self) -> tuple[str, ...]:
        """What shares in a prediction. All the classes of a covariate act as one."""
        return tuple(dict.fromkeys(self.sources))

    @cached_property
    def owners(self) -> Integers:
        """For each column of `x`, its place in `names`."""
        place = {name: index for index, name in enumerate(self.names)}
        return np.array([place[source] for source in self.sources])

    @cached_property
    def explainer(self) -> Explainer:
        """Exact where the predictor's form allows."""
        exact = exact_explainer(self.predictor, self.owners)
        return exact or sampling_explainer(self.predict, self.x, self.owners, self.model.recipe.seed)

    def predict(self, x: Floats) -> Floats:
        """The learner's prediction, without kriged residuals."""
        if self.sources[-1] == LOCATION:
            return self.predictor.predict(x[:, :-2], np.ascontiguousarray(x[:, -2:]))
        return self.predictor.predict(x, None)

    def some_rows(self, most: int) -> Integers:
        """All the samples, or a seeded draw of `most`."""
        return np.sort(np.random.default_rng(self.model.recipe.seed).permutation(len(self.x))[:most])

    def classes(self, name: str) -> tuple[str, ...]:
        """A covariate's classes; none for a number."""
        return next((column.classes for column in self.model.features.encoding.columns if column.name == name), ())

    def values(self, name: str) -> Array:
        """A covariate at the samples, as the learner sees it, or the place of each sample's class in `classes`."""
        columns = self.x[:, np.array(self.sources) == name]
        return columns.argmax(axis=1) if self.classes(name) else columns[:, 0]

    def dependence(self, name: str) -> Dependence:
        """Partial dependence on a covariate, over its quantiles from 2 to 98 %."""
        classes, x = self.classes(name), self.x[self.some_rows(DEPENDENCE_ROWS)]
        if classes:
            values, settings = np.arange(len(classes), dtype=float), np.eye(len(classes))
        else:
            values = np.unique(np.quantile(self.values(name), np.linspace(0.02, 0.98, DEPENDENCE_STEPS)))
            settings = values[:, None]
        means = []
        for batch in job.blocks(len(values), 1_000_000 // x.size):
            job.checkpoint()
            changed = np.tile(x, (len(values[batch]), 1, 1))
            changed[:, :, np.array(self.sources) == name] = settings[batch, None, :]
            means.append(self.predict(changed.reshape(-1, x.shape[1])).reshape(-1, len(x)).mean(axis=1))
        return Dependence(values, np.concatenate(means), classes)

    def sample_columns(self) -> dict[str, Floats]:
        """The base value and the SHAP values of every sample, by field name."""
        parts = self.explainer.contributions(self.x).T
        fields = {
            f"shap_{name.strip('()') if name == LOCATION else name}": part
            for name, part in zip(self.names, parts, strict=True)
        }
        return {"base_value": np.full(len(self.x), self.explainer.base), **fields}

    def log_time(self, cells: int) -> None:
        """Say about how long the contributions of this many cells will take."""
        probe = np.resize(self.x, (256, self.x.shape[1]))
        with job.quiet():
            self.explainer.contributions(probe[:1])
            started = time.process_time()
            self.explainer.contributions(probe)
        seconds = (time.process_time() - started) * cells / len(probe) / job.threads()
        job.log(f"The contributions of up to {cells:,} cells will take about {job.duration(seconds)}.")

    @property
    def encodings(self) -> tuple[Encoding, ...]:
        return self.model.encodings

    def products(self) -> dict[str, Product]:
        kriged = (KRIGED_RESIDUAL,) if self.model.kriging is not None else ()
        return {
            "contributions": Product((*self.names, *kriged, BASE_VALUE)),
            "dominant": Product(("dominant",), dict(enumerate(self.names, 1))),
        }

    def produce(self, sites: Sites, request: Request) -> Produced:
        counts: Counter[str] = Counter()
        x = features = self.model.features.matrix(sites, counts)
        if self.sources[-1] == LOCATION and sites.xy is not None:
            x = np.column_stack([x, sites.xy])
        parts = self.explainer.contributions(x).T
        bands = [*parts]
        if self.model.kriging is not None:
            bands.append(self.model.estimate(features, sites.xy)[0] - self.predict(x))
        bands.append(np.full(len(sites), self.explainer.base))
        return Produced(
            {"contributions": np.array(bands), "dominant": np.abs(parts).argmax(axis=0)[None] + 1.0}, counts
        )


def evaluate_saved(explanation: Explanation, settings: FoldSettings) -> Evaluation | None:
    """Refit the model's recipe in folds of its own samples; None where that is not wanted or would not be honest."""
    recipe, samples = explanation.model.recipe, explanation.samples()
    if settings.scheme in ("field", "independent"):
        raise InputError(f"VALIDATION '{settings.scheme}' needs INPUT and a LEARNER in place of a saved MODEL.")
    if recipe.selection:
        job.warn(
            "The saved model holds only the covariates that it selected, so validating it again would flatter it. "
            "For permutation importance, give INPUT and a LEARNER in place of the MODEL."
        )
        return None
    folds = make_folds(samples, settings)
    return evaluate(replace(recipe, log_covariates=()), samples, folds, explain=True) if folds else None


def _trend(kriging: Kriging, x: Floats) -> Linear:
    """Regression kriging's trend as a linear predictor about the samples' means."""
    trend = Linear(float(kriging.coefficients[0]), kriging.centre, kriging.basis @ kriging.coefficients[1:])
    return replace(trend, intercept=float(trend.predict(x, None).mean()), centre=x.mean(axis=0))
