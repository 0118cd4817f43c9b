"""Depth slices kriged from horizons, and their validation on whole profiles left out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..data import Samples, Sites, location_ids
from ..errors import InputError
from ..libraries import scipy
from ..spatial.depth_kriging import DepthKriging, fit_depth_kriging
from ..survey.horizons import Horizons, without_overlaps
from .folds import Folds, FoldSettings, make_folds
from .metrics import score

FEWEST_PROFILES = 8
MOST_HORIZONS = 200_000
# Held-out errors correct the kriging standard deviation of each slice as if this many had already confirmed it.
PRIOR_PROFILES = 5


@dataclass(frozen=True)
class ProfileSurvey:
    """Profiles at `xy` (metres, NaN if unknown) with a value, or NaN, for each of their `horizons`.

    `bounds` hold the property, `confidence` is in per cent, and `anisotropy` is metres across for a centimetre down.
    """

    xy: Floats
    horizons: Horizons
    values: Floats
    bounds: tuple[float, float]
    confidence: float
    anisotropy: float | None = None

    def __post_init__(self) -> None:
        if len(self.values) > MOST_HORIZONS:
            raise InputError(f"There are {len(self.values):,} horizons; the limit is {MOST_HORIZONS:,}.")
        if (found := len(np.unique(location_ids(self.xy[self.usable])))) < FEWEST_PROFILES:
            raise InputError(
                f"Kriging by depth needs values at {FEWEST_PROFILES} locations or more; there are {found}."
            )

    @cached_property
    def usable(self) -> Integers:
        """The profiles that have a location and a value."""
        measured = np.unique(self.horizons.profile[np.isfinite(self.values)])
        return measured[np.isfinite(self.xy[measured, 0])]

    def limits(self, mean: Floats, sd: Floats) -> tuple[Floats, Floats, Floats]:
        """The prediction and the two ends of its interval, within the bounds."""
        reach = scipy.special.ndtri(0.5 + self.confidence / 200) * sd
        return np.clip(mean, *self.bounds), np.clip(mean - reach, *self.bounds), np.clip(mean + reach, *self.bounds)

    def fit(self, profiles: Integers) -> DepthKriging:
        """A kriging of these profiles. Those at one location are replicates, and are averaged depth by depth."""
        horizons, place = self.horizons, np.full(len(self.xy), -1)
        place[profiles] = location_ids(self.xy[profiles])
        xy = np.empty((place.max() + 1, 2))
        xy[place[profiles]] = self.xy[profiles]
        if len(xy) < 3:
            raise InputError("A fold leaves fewer than three profiles to krige from. Use more FOLDS.")
        rows = np.flatnonzero((place[horizons.profile] >= 0) & np.isfinite(self.values))
        rows = rows[np.lexsort((horizons.top[rows], place[horizons.profile[rows]]))]
        profile, top, bottom, values = without_overlaps(
            place[horizons.profile[rows]], horizons.top[rows], horizons.bottom[rows], self.values[rows, None]
        )
        return fit_depth_kriging(xy, profile, (top + bottom) / 2, values[:, 0], self.anisotropy)


@dataclass(frozen=True)
class HeldOutProfiles:
    """(profiles, slices) arrays, NaN where a profile was not held out or does not reach the slice.

    `baseline` is the slice's mean in the training profiles, and `sd_factors` correct each slice's kriging sd.
    """

    folds: Folds
    fold: Integers
    observed: Floats
    predicted: Floats
    lower: Floats
    upper: Floats
    baseline: Floats
    sd_factors: Floats

    def scores(self, at: int | None = None) -> dict[str, float]:
        """Of one slice, or of all. Scores are about each slice's own mean: the trend with depth earns nothing."""
        scored = np.isfinite(self.observed + self.predicted)
        centre = np.nansum(np.where(scored, self.observed, 0), axis=0) / np.maximum(scored.sum(axis=0), 1)
        if at is not None:
            scored &= np.arange(scored.shape[1]) == at
        if not scored.any():
            return {"n": 0}
        arrays = [(array - centre)[scored] for array in (self.observed, self.predicted, self.lower, self.upper)]
        baseline = float(np.sqrt(np.mean((self.baseline - self.observed)[scored] ** 2)))
        return {"n": int(scored.sum()), **score(*arrays), "rmse_of_mean": baseline}


def validate_profiles(
    survey: ProfileSurvey, observed: Floats, intervals: Floats, settings: FoldSettings
) -> HeldOutProfiles | None:
    """Refit trend and variogram without each fold's profiles, and predict their `observed` slice means."""
    usable = survey.usable
    means = np.bincount(survey.horizons.profile, np.nan_to_num(survey.values)) / np.bincount(survey.horizons.profile)
    folds = make_folds(Samples.of(Sites(survey.xy[usable]), means[usable]), settings)
    if folds is None:
        return None
    fold = np.full(len(survey.xy), -1)
    fold[usable] = folds.number
    mean, variance, baseline = (np.full(observed.shape, np.nan) for _ in range(3))

    def hold_out(number: int) -> None:
        training, tested = usable[folds.number != number], fold == number
        model = survey.fit(training)
        for at, interval in enumerate(intervals):
            mean[tested, at], variance[tested, at] = model.predict(survey.xy[tested], interval)
        known = np.isfinite(observed[training])
        baseline[tested] = np.nansum(observed[training], axis=0) / np.where(
            known.any(axis=0), known.sum(axis=0), np.nan
        )

    for _ in job.parallel_map(hold_out, range(folds.count)):
        pass
    squared = (observed - mean) ** 2 / np.maximum(variance, 1e-30)

    def factors(errors: Floats) -> Floats:
        return np.sqrt(
            (np.nansum(errors, axis=0) + PRIOR_PROFILES) / (np.isfinite(errors).sum(axis=0) + PRIOR_PROFILES)
        )

    sd = np.sqrt(variance)
    for number in range(folds.count):  # a fold's own errors take no part in the width of its intervals
        sd[fold == number] *= factors(squared[fold != number])
    return HeldOutProfiles(folds, fold, observed, *survey.limits(mean, sd), baseline, factors(squared))
