"""Covariates built from the target of the surrounding samples.

They hold the target, so a training row gets the values that the other groups give at its location. Local variables
leave out one group at a time. Trends and zone means are refitted in folds instead: a wide average without one row
differs from its neighbours' by exactly that row's target, which a tree would learn to read.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from .. import job
from ..arrays import Floats
from ..data import located
from ..errors import InputError, listing
from ..learners.base import Settings, Training
from ..spatial.idw import InverseDistance, merge_replicates
from ..spatial.jenks import jenks_breaks
from ..spatial.kriging import fit_kriging
from ..spatial.moran_window import MoranWindow, check_radius, default_radii
from ..spatial.trend import fit_trend
from ..spatial.variogram import KrigingSettings
from ..storable import require, storable
from .gwr_variable import fit_gwr_variable

PREFIX = "sv_"
AUTOCORRELATION = ("neighbours", "moran")
REGIONALIZATION = ("kriging", "idw", "trend", "zones")
SURFACES = ("kriging", "idw", "trend")
VARIABLES = {
    "neighbours": "distance-weighted mean of the nearest samples",
    "moran": "Moran's I within three radii",
    "kriging": "ordinary kriging",
    "idw": "inverse distance weighting",
    "trend": "polynomial trend surface",
    "zones": "means of Jenks subregions",
    "gwr": "GWR's local coefficients, prediction and interpolated residual",
}
VARIABLE_KEYS = tuple(VARIABLES)
FEWEST_GROUPS = 3
REFIT_FOLDS = 10
SAMPLES_PER_ZONE = 4


@dataclass(frozen=True)
class VariableSettings:
    """The options that a recipe's `variable_settings` may hold. Radii are metres; none scales them to the samples."""

    nearest: int = 3
    radii: tuple[float, ...] = ()
    idw_neighbours: int = 15
    idw_power: float = 2.0
    trend_degree: int = 2
    zone_count: int = 15
    zone_surface: str = "idw"

    def __post_init__(self) -> None:
        amounts = (self.nearest, self.idw_neighbours, self.idw_power, self.trend_degree, self.zone_count, *self.radii)
        if not all(0 < amount < np.inf for amount in amounts):
            raise InputError("The counts, radii, power and degree of the spatial variables must be above 0.")
        if self.zone_surface not in SURFACES:
            raise InputError(f"Zones cannot be cut from '{self.zone_surface}'. Choose from {listing(SURFACES)}.")

    @classmethod
    def of(cls, settings: Settings) -> "VariableSettings":
        """These options out of a recipe's settings, which may also hold those of GWR."""
        return cls(**{option.name: settings[option.name] for option in fields(cls) if option.name in settings})


@storable
@dataclass(frozen=True)
class KrigedSurface:
    """Ordinary kriging without its variance."""

    kriging: Any

    def predict(self, xy: Floats) -> Floats:
        """The kriged mean at these sites."""
        return self.kriging.predict(xy, None, False)[0]


@storable
@dataclass(frozen=True)
class ZoneMeans:
    """The mean of the samples in each of the subregions that `breaks` cut from a surface."""

    surface: Any
    breaks: Floats
    means: Floats

    def __post_init__(self) -> None:
        require(self.means.shape == (len(self.breaks) + 1,), "the zones and their means differ in number")

    def predict(self, xy: Floats) -> Floats:
        """The mean of each site's zone."""
        return self.means[np.searchsorted(self.breaks, self.surface.predict(xy))]


@storable
@dataclass(frozen=True)
class SpatialVariables:
    """Fitted variables: a column for each of `surfaces`, then those of `gwr`. `settings` holds the radii in use."""

    keys: tuple[str, ...]
    settings: dict[str, Any]
    names: tuple[str, ...]
    surfaces: tuple[Any, ...]
    gwr: Any = None

    def compute(self, x: Floats, xy: Floats) -> Floats:
        """The (sites, variables) values. Only `gwr` reads the encoded covariates `x`."""
        rows = [surface.predict(xy) for surface in self.surfaces]
        if self.gwr is not None:
            rows.extend(self.gwr.compute(x, xy).T)
        return np.array(rows).reshape(len(self.names), len(xy)).T

    def refitted(self, training: Training) -> tuple["SpatialVariables", Floats]:
        """`fit_variables` again, on another region's samples that are transformed and encoded as the model's were."""
        variables, cross_fitted = fit_variables(self.keys, training, self.settings)
        if variables.names != self.names:
            raise InputError(
                f"The new samples cannot rebuild {listing(sorted(set(self.names) ^ set(variables.names)))}: "
                "its covariates must vary among them as they did among the model's own samples."
            )
        return variables, cross_fitted


# A surface, and its value at each training row without that row's group.
Fitted = tuple[Any, Floats]


def fit_variables(keys: Iterable[str], training: Training, settings: Settings) -> tuple[SpatialVariables, Floats]:
    """Fit the variables, and give their cross-fitted (rows, variables) values at the training rows.

    For a target of classes each variable is built from each class's 0/1 indicator.
    """
    keys = _checked(tuple(keys), training)
    options = VariableSettings.of(settings)
    if "moran" in keys:
        places = merge_replicates(located(training.xy), training.y)[0]
        options = replace(options, radii=tuple(options.radii) or default_radii(places))
        check_radius(places, max(options.radii))
        settings = {**settings, "radii": options.radii}
    targets = {"": training}
    if training.class_count:
        targets = {f"_c{c + 1}": replace(training, y=1.0 * (training.y == c)) for c in range(training.class_count)}
    with job.quiet():
        fitted = {
            PREFIX + name + suffix: build(target)
            for key, name, build in _builders(options)
            if key in keys
            for suffix, target in targets.items()
        }
    names, columns, gwr = tuple(fitted), [column for _, column in fitted.values()], None
    if "gwr" in keys:
        gwr, local = fit_gwr_variable(training, settings)
        names, columns = (*names, *gwr.names), [*columns, *local.T]
    variables = SpatialVariables(keys, dict(settings), names, tuple(surface for surface, _ in fitted.values()), gwr)
    return variables, np.array(columns).reshape(len(names), len(training.y)).T


def _checked(keys: tuple[str, ...], training: Training) -> tuple[str, ...]:
    if unknown := [key for key in keys if key not in VARIABLE_KEYS]:
        raise InputError(f"There is no spatial variable {listing(unknown)}. Choose from {listing(VARIABLE_KEYS)}.")
    if "gwr" in keys and training.class_count:
        raise InputError(f"The spatial variable 'gwr' is for numbers. For classes use {listing(VARIABLE_KEYS[:-1])}.")
    if len(np.unique(training.groups)) < FEWEST_GROUPS:
        raise InputError(f"Spatial variables need at least {FEWEST_GROUPS} locations or groups of samples.")
    return tuple(key for key in VARIABLE_KEYS if key in keys)


def _builders(options: VariableSettings) -> list[tuple[str, str, Callable[[Training], Fitted]]]:
    """The key, column name and fitting function of each variable."""

    def idw(training: Training) -> Fitted:
        return _local(InverseDistance, training, options.idw_neighbours, options.idw_power)

    def trend(training: Training) -> Fitted:
        return _refitted(lambda part: fit_trend(located(part.xy), part.y, options.trend_degree), training)

    def zones(training: Training) -> Fitted:
        surface = {"kriging": _kriged, "idw": idw, "trend": trend}[options.zone_surface]
        return _refitted(lambda part: _zone_means(*surface(part), part.y, options.zone_count), training)

    def moran(radius: float) -> Callable[[Training], Fitted]:
        return lambda training: _local(MoranWindow, training, radius)

    return [
        ("neighbours", "neighbours", lambda training: _local(InverseDistance, training, options.nearest, 1.0)),
        *(("moran", f"moran_{number}", moran(radius)) for number, radius in enumerate(options.radii, 1)),
        ("kriging", "kriging", _kriged),
        ("idw", "idw", idw),
        ("trend", "trend", trend),
        ("zones", "zones", zones),
    ]


def _local(kind: Any, training: Training, *options: float) -> Fitted:
    xy, values, first, place = merge_replicates(located(training.xy), training.y)
    surface = kind(xy, values, *options)
    return surface, surface.held_out(training.groups[first])[place]


def _kriged(training: Training) -> Fitted:
    kriging = fit_kriging(located(training.xy), training.y, KrigingSettings())
    return KrigedSurface(kriging), kriging.held_out(training.groups)[0]


def _refitted(fit_surface: Callable[[Training], Any], training: Training) -> Fitted:
    folds = training.inner_folds(REFIT_FOLDS)
    held_out = np.empty(len(folds))
    for fold in np.unique(folds):
        job.checkpoint()
        held_out[folds == fold] = fit_surface(training.take(folds != fold)).predict(located(training.xy)[folds == fold])
    return fit_surface(training), held_out


def _zone_means(surface: Any, held_out: Floats, values: Floats, count: int) -> ZoneMeans:
    """Samples join zones by their held-out values: an exact interpolator would sort them by their own target."""
    breaks = jenks_breaks(held_out, min(count, max(len(values) // SAMPLES_PER_ZONE, 2)))
    zone = np.searchsorted(breaks, held_out)
    sizes = np.bincount(zone, minlength=len(breaks) + 1)
    means = np.bincount(zone, values, len(sizes)) / np.maximum(sizes, 1)
    return ZoneMeans(surface, breaks, np.where(sizes > 0, means, values.mean()))
