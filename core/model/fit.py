"""Fits a recipe to samples. This is the only code of a model that reads the target."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from .. import job
from ..arrays import Floats
from ..data import Samples, Sites, located
from ..errors import InputError
from ..learners.base import Predictor, Training, cross_fit
from ..learners.catalogue import find_learner
from ..spatial.kriging import Kriging, fit_kriging
from ..storable import NOT_SAVED, require, storable
from .applicability import OUTSIDE, Applicability, judge
from .censoring import impute
from .distribution import Distribution
from .encoding import Encoding, fit_encoding
from .features import Features, encoded, fit_features, with_variables
from .products import BANDS, Mappable, Produced, Product, Request
from .recipe import Recipe
from .selection import Selection
from .transforms import Transform, fit_transform
from .tuning import Tuned, tune_and_train
from .uncertainty import Uncertainty, calibrate

CLIPPED = "fell beyond the property's bounds and were clipped to them"


@dataclass(frozen=True)
class Findings:
    """What a fit learnt on the way, for reports. `held_out` and `held_out_variance` are on the model's scale."""

    held_out: Floats
    held_out_variance: Floats | None
    details: Mapping[str, Any]
    selection: Selection | None
    tuned: Tuned | None


@storable
@dataclass(frozen=True)
class Model(Mappable):
    """A fitted recipe: a learner, kriging, or a learner with its residuals kriged.

    `typical_variance` is the mean of the learner's own variance at the samples, 0 if it has none.
    """

    recipe: Recipe
    transform: Transform
    features: Features
    predictor: Predictor | None
    kriging: Kriging | None
    uncertainty: Uncertainty
    training: Training
    typical_variance: float = 0.0
    applicability: Applicability | None = None
    findings: Findings | None = field(default=None, metadata=NOT_SAVED)

    def __post_init__(self) -> None:
        require(self.predictor is not None or self.kriging is not None, "it has nothing to predict with")

    @property
    def encodings(self) -> tuple[Encoding, ...]:
        return (self.features.encoding,)

    @cached_property
    def _target_spread(self) -> float:
        return float(self.training.y.std())

    def estimate(
        self, x: Floats, xy: Floats | None, variance: bool = False, counts: Counter[str] | None = None
    ) -> tuple[Floats, Floats | None]:
        """The prediction on the model's scale from `features.matrix`, and if wanted its uncalibrated variance."""
        mean: Floats | float = 0.0
        own = None
        if self.predictor is not None:
            mean, own = self.predictor.estimate(x, xy, variance, Counter() if counts is None else counts)
        if self.kriging is None:
            return np.asarray(mean), own
        kriged, kriging_variance = self.kriging.predict(located(xy), x, variance)
        return mean + kriged, _joint_variance(kriging_variance, own, self.typical_variance)

    def distribution(self, sites: Sites, spread: bool = True, counts: Counter[str] | None = None) -> Distribution:
        """The value at each site. Without `spread`, only its mean may be asked for. Special cases go in `counts`."""
        return self._distribution(self.features.matrix(sites, counts), sites.xy, spread, counts)

    def _distribution(self, x: Floats, xy: Floats | None, spread: bool, counts: Counter[str] | None) -> Distribution:
        spread = spread or self.transform.kind != "none"  # the mean of a back-transform depends on it
        centre, variance = self.estimate(x, xy, spread, counts)
        centre = np.asarray(centre, float)
        scale = self.uncertainty.spread(centre, variance, xy) if spread else np.full(len(centre), np.nan)
        own_sd = np.sqrt(variance) if variance is not None and self.predictor is None else None
        return Distribution(centre, scale, self.transform, self.uncertainty, own_sd, self._target_spread)

    def products(self) -> dict[str, Product]:
        bands = {"prediction": ("predicted",), "median": ("median",), **BANDS}
        return {key: Product(names) for key, names in bands.items() if key != "applicability" or self.applicability}

    def produce(self, sites: Sites, request: Request) -> Produced:
        counts: Counter[str] = Counter()
        x, wanted, values = self.features.matrix(sites, counts), set(request.products), {}
        if "applicability" in wanted and self.applicability is not None:
            judged, counts[OUTSIDE] = judge([self.applicability], x, sites.xy)
            values["applicability"] = judged[:, 0]
        if wanted == {"applicability"}:
            return Produced(values, counts)
        belief = self._distribution(x, sites.xy, bool(wanted - {"prediction", "applicability"}), counts)
        values["prediction"] = belief.mean[None]
        counts[CLIPPED] = int(belief.clipped.sum())
        if "uncertainty" in wanted:
            values["uncertainty"] = np.array([belief.sd, *belief.interval(request.confidence)])
        if "median" in wanted:
            values["median"] = belief.quantile(0.5)[None]
        if "exceedance" in wanted and request.threshold is not None:
            values["exceedance"] = belief.exceedance(request.threshold)[None]
        return Produced(values, counts)

    def training_of(self, samples: Samples) -> tuple[Features, Training]:
        """Other samples as this model's training data, with the spatial variables built anew from them."""
        y = self.transform.forward(_completed(samples))
        if not np.isfinite(y).all():
            raise InputError(
                f"Some of the samples lie beyond what the model's {self.transform.kind} transform can take."
            )
        training = encoded(self.features.encoding, samples, y, self.recipe.seed)
        if self.features.variables is None:
            return self.features, training
        return with_variables(self.features.encoding, training, *self.features.variables.refitted(training))

    def rebuilt(self, samples: Samples) -> "Model":
        """The model for another region: its spatial variables and kriged residuals come from that region's samples."""
        features, training = self.training_of(samples)
        x, y, kriging = training.x, training.y, self.kriging
        if self.recipe.kriging is not None and training.xy is not None:
            if self.predictor is None:
                kriging = fit_kriging(training.xy, y, self.recipe.kriging, x)
            else:
                residuals = y - self.predictor.predict(x, training.xy)
                kriging = fit_kriging(training.xy, residuals, self.recipe.kriging, of_residuals=True)
        return replace(self, features=features, kriging=kriging, training=training)


def _joint_variance(kriged: Floats | None, own: Floats | None, typical: float) -> Floats | None:
    """Kriging knows how far the samples are, and the learner how unusual the covariates are."""
    return kriged if kriged is None or own is None or not typical else kriged * (0.5 + 0.5 * own / typical)


def _completed(samples: Samples) -> Floats:
    values = np.asarray(samples.target, float)
    if samples.censored.any():
        return impute(values, samples.censored, fit_encoding(samples).apply(samples.sites), samples.sites.xy)
    return values


def prepare(recipe: Recipe, samples: Samples) -> tuple[Transform, Features, Training, Selection | None]:
    """The steps before the learner: non-detects, transform, encoding, selection and spatial variables."""
    if len(np.unique(samples.groups)) < 2:
        raise InputError("A model needs samples from at least two locations or groups.")
    learner, values = find_learner(recipe.learner), _completed(samples)
    transform = fit_transform(recipe.transform, values, recipe.minimum, recipe.maximum, recipe.learner)
    return transform, *fit_features(recipe, learner, samples, transform.forward(transform.clip(values)))


def kriges_trend(recipe: Recipe) -> bool:
    """Whether it is ordinary or regression kriging, which need no learner."""
    # A spatial variable of one row holds its neighbours' targets, which least squares with kriging would exploit.
    is_trend = recipe.learner == "mean" or (recipe.learner == "linear" and not recipe.spatial_variables)
    return is_trend and recipe.kriging is not None


def fit(recipe: Recipe, samples: Samples) -> Model:
    """Run every step of the recipe on these samples alone."""
    learner = find_learner(recipe.learner)
    with job.single_threaded_blas():
        transform, features, training, selection = prepare(recipe, samples)
        variance: Floats | None
        if recipe.kriging is not None and kriges_trend(recipe):
            drift = training.x if recipe.learner == "linear" else None
            kriging = fit_kriging(located(training.xy), training.y, recipe.kriging, drift)
            held_out, variance = kriging.held_out(training.groups)
            findings = Findings(held_out, variance, {}, selection, None)
            uncertainty = calibrate(training, held_out, variance)
            return Model(recipe, transform, features, None, kriging, uncertainty, training, findings=findings)
        tuned, trained = tune_and_train(learner, training, recipe)
        if trained.held_out is None:
            held_out, variance = cross_fit(learner.train, training, tuned.settings if tuned else recipe.settings)
        else:
            held_out, variance = trained.held_out, trained.held_out_variance
        findings = Findings(held_out, variance, trained.details, selection, tuned)
        return _after_learner(recipe, transform, features, trained.predictor, training, findings)


def with_kriged_residuals(model: Model, recipe: Recipe) -> Model:
    """What `fit` gives for `recipe`, from a model just fitted by the same recipe without its kriging."""
    findings = cast(Findings, model.findings)
    with job.single_threaded_blas():
        return _after_learner(recipe, model.transform, model.features, model.predictor, model.training, findings)


def _after_learner(
    recipe: Recipe,
    transform: Transform,
    features: Features,
    predictor: Predictor | None,
    training: Training,
    findings: Findings,
) -> Model:
    """Krige the learner's residuals if the recipe says so, and calibrate."""
    held_out, variance, kriging, typical = findings.held_out, findings.held_out_variance, None, 0.0
    if recipe.kriging is not None:
        # In-sample residuals would be far too small: a forest all but repeats its training targets.
        kriging = fit_kriging(located(training.xy), training.y - held_out, recipe.kriging, of_residuals=True)
        residuals, kriged = kriging.held_out(training.groups)
        typical = 0.0 if variance is None else float(variance.mean())
        held_out, variance = held_out + residuals, _joint_variance(kriged, variance, typical)
    findings = replace(findings, held_out=held_out, held_out_variance=variance)
    uncertainty = calibrate(training, held_out, variance)
    return Model(recipe, transform, features, predictor, kriging, uncertainty, training, typical, None, findings)
