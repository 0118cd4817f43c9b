"""Depth slices kriged from horizons, and their validation on whole profiles left out."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from .. import job
from ..arrays import Flags, Floats, Integers
from ..data import Samples, Sites, location_ids
from ..errors import InputError
from ..learners.base import INNER_FOLDS, Training
from ..model.applicability import fit_applicability
from ..model.depths import DepthModel, slice_distribution
from ..model.products import Request
from ..model.transforms import Transform
from ..model.uncertainty import Uncertainty, calibrate
from ..spatial.depth_kriging import DepthKriging, fit_depth_kriging
from ..survey.horizons import Horizons, without_overlaps
from .folds import Folds, FoldSettings, make_folds
from .metrics import score

FEWEST_PROFILES = 8
MOST_HORIZONS = 200_000
# A slice with fewer held-out errors than this is calibrated on those of all slices.
FEWEST_ERRORS = 8


@dataclass(frozen=True)
class ProfileSurvey:
    """Profiles at `xy` (metres, NaN if unknown) with a value, or NaN, for each of their `horizons`.

    `bounds` hold the property, and `anisotropy` is metres across for a centimetre down.
    """

    xy: Floats
    horizons: Horizons
    values: Floats
    bounds: Transform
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

    `baseline` is the slice's mean in the training profiles. `exceedance` is NaN without a threshold, and `ranks` are
    the probabilities of a value at most the one observed.
    """

    folds: Folds
    fold: Integers
    observed: Floats
    predicted: Floats
    lower: Floats
    upper: Floats
    exceedance: Floats
    ranks: Floats
    baseline: Floats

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


@dataclass(frozen=True)
class _Trials:
    """The (profiles, slices) `mean` and `variance` that kriging gives each profile without it, and what was `observed`.

    Rows are the survey's usable profiles. NaN in `observed` is a slice that the profile does not reach.
    """

    xy: Floats
    observed: Floats
    mean: Floats
    variance: Floats
    seed: int

    def training(self, cells: Flags) -> Training:
        """These cells of `observed`, grouped by location."""
        xy = self.xy[np.nonzero(cells)[0]]
        return Training(np.empty((len(xy), 0)), self.observed[cells], xy, location_ids(xy), (), (), self.seed)

    def reaching(self, at: int) -> Flags:
        """The cells of one slice that were observed."""
        return np.logical_and(np.isfinite(self.observed), np.arange(self.observed.shape[1]) == at)

    def uncertainty(self, at: int, profiles: Flags) -> Uncertainty:
        """Of one slice, from the errors at these profiles."""
        cells = self.reaching(at) & profiles[:, None]
        if cells.sum() < FEWEST_ERRORS:
            cells = np.isfinite(self.observed) & profiles[:, None]
        if not cells.any():
            raise InputError("One fold holds every profile that reaches DEPTHS. Choose another VALIDATION or SEED.")
        return calibrate(self.training(cells), self.mean[cells], self.variance[cells])


def fit_and_validate(
    survey: ProfileSurvey, name: str, observed: Floats, intervals: Floats, settings: FoldSettings, request: Request
) -> tuple[DepthModel, HeldOutProfiles | None]:
    """A model whose errors are calibrated on whole profiles left out, and its validation unless that is `none`.

    `observed` has the (profiles, slices) means over the `intervals`.
    """
    usable = survey.usable
    sums = np.bincount(survey.horizons.profile, np.nan_to_num(survey.values))
    counts = np.bincount(survey.horizons.profile, np.isfinite(survey.values))
    folds = make_folds(Samples.of(Sites(survey.xy[usable]), sums[usable] / counts[usable]), settings)
    number = np.full(len(usable), -1) if folds is None else folds.number
    trials = _leave_out(survey, observed[usable], intervals, number, settings.seed)
    uncertainties, areas = [], []
    for at in range(len(intervals)):
        cells = trials.reaching(at)
        uncertainties.append(trials.uncertainty(at, np.ones(len(usable), bool)))
        areas.append(fit_applicability(trials.training(cells), np.empty(0), number[cells[:, at]]))
    model = DepthModel(name, intervals, survey.fit(usable), survey.bounds, tuple(uncertainties), tuple(areas))
    return model, None if folds is None else _held_out(survey, observed, trials, folds, request)


def _leave_out(survey: ProfileSurvey, observed: Floats, intervals: Floats, number: Integers, seed: int) -> _Trials:
    """Refit trend and variogram without each fold. Profiles in no fold are split among themselves, for calibration."""
    xy, spare = survey.xy[survey.usable], number < 0
    trials = _Trials(xy, observed, np.empty(observed.shape), np.empty(observed.shape), seed)
    splits = [(number != fold, number == fold) for fold in np.unique(number[~spare])]
    if spare.any():
        inner = np.random.default_rng(seed).permutation(len(xy))[location_ids(xy)]
        inner[spare] = np.unique(inner[spare], return_inverse=True)[1] % INNER_FOLDS
        splits += [(spare & (inner != fold), spare & (inner == fold)) for fold in np.unique(inner[spare])]

    def krige(split: tuple[Flags, Flags]) -> None:
        training, tested = split
        kriging = survey.fit(survey.usable[training])
        for at, interval in enumerate(intervals):
            trials.mean[tested, at], trials.variance[tested, at] = kriging.predict(xy[tested], interval)

    list(job.parallel_map(krige, splits))
    return trials


def _held_out(
    survey: ProfileSurvey, observed: Floats, trials: _Trials, folds: Folds, request: Request
) -> HeldOutProfiles:
    """A fold's own errors take no part in its intervals."""
    fold = np.full(len(survey.xy), -1)
    fold[survey.usable] = folds.number
    predicted, lower, upper, exceedance, ranks, baseline = np.full((6, *observed.shape), np.nan)
    for number, at in product(range(folds.count), range(observed.shape[1])):
        job.checkpoint()
        tested, cells = folds.number == number, (fold == number, at)
        kriged = trials.mean[tested, at], trials.variance[tested, at], trials.xy[tested]
        belief = slice_distribution(*kriged, trials.uncertainty(at, ~tested), survey.bounds)
        predicted[cells] = belief.mean
        lower[cells], upper[cells] = belief.interval(request.confidence)
        ranks[cells] = belief.rank(observed[cells], np.zeros(tested.sum(), bool))
        if request.threshold is not None:
            exceedance[cells] = belief.exceedance(request.threshold)
        if np.isfinite(others := trials.observed[~tested, at]).any():
            baseline[cells] = np.nanmean(others)
    return HeldOutProfiles(folds, fold, observed, predicted, lower, upper, exceedance, ranks, baseline)
