"""From samples to a learner's training data, and from any sites to the same columns."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, Floats
from ..data import Samples, Sites, located
from ..errors import InputError
from ..learners.base import Learner, Training
from ..storable import storable
from .encoding import Encoding, fit_encoding
from .recipe import Recipe
from .selection import Selection, select
from .spatial_variables import SpatialVariables, fit_variables


@storable
@dataclass(frozen=True)
class Features:
    """The selected covariates, encoded, followed by the spatial variables."""

    encoding: Encoding
    variables: SpatialVariables | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.encoding.names + (self.variables.names if self.variables else ())

    @property
    def sources(self) -> tuple[str, ...]:
        return self.encoding.sources + (self.variables.names if self.variables else ())

    def matrix(self, sites: Sites, counts: Counter[str] | None = None) -> Floats:
        """(n, columns) at new sites. The samples' own rows are cross-fitted instead: see `fit_features`."""
        x = self.encoding.apply(sites, counts)
        if self.variables is None:
            return x
        return np.vstack([x.T, self.variables.compute(x, located(sites.xy)).T]).T


def encoded(encoding: Encoding, samples: Samples, y: Array, seed: int, class_count: int = 0) -> Training:
    """Training data of the covariates alone."""
    x = encoding.apply(samples.sites).astype(float)
    return Training(x, y, samples.sites.xy, samples.groups, encoding.names, encoding.sources, seed, class_count)


def fit_features(
    recipe: Recipe, learner: Learner, samples: Samples, y: Array, class_count: int = 0
) -> tuple[Features, Training, Selection | None]:
    """Encode, select and add the spatial variables. `y` is the transformed target, or class numbers."""
    if learner.needs_coordinates or recipe.spatial_variables or recipe.kriging:
        located(samples.sites.xy)
    if learner.needs_covariates and not samples.sites.columns and not recipe.spatial_variables:
        raise InputError(f"{learner.title} needs COVARIATES or COVARIATE_FIELDS. Without any, use kriging.")
    encoding = fit_encoding(samples, recipe.log_covariates)
    training = encoded(encoding, samples, y, recipe.seed, class_count)
    selection = None
    if recipe.selection and encoding.columns:
        selection = select(training, recipe.selection, recipe.keep, learner, recipe.settings)
        encoding = encoding.keep(set(training.keep(selection.columns).sources))
        training = encoded(encoding, samples, y, recipe.seed, class_count)
    if not recipe.spatial_variables:
        return Features(encoding), training, selection
    variables = fit_variables(recipe.spatial_variables, training, recipe.variable_settings)
    return *with_variables(encoding, training, *variables), selection


def with_variables(
    encoding: Encoding, training: Training, variables: SpatialVariables, cross_fitted: Floats
) -> tuple[Features, Training]:
    """Add spatial variables, and their values at the training rows."""
    features, x = Features(encoding, variables), np.column_stack([training.x, cross_fitted])
    return features, replace(training, x=x, names=features.names, sources=features.sources)
