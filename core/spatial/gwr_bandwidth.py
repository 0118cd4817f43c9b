"""Choosing the bandwidth of a geographically weighted regression."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .. import job
from ..arrays import Array, Floats, Integers
from ..data import location_ids
from ..errors import InputError, listing
from ..libraries import scipy
from .gwr import Gwr, LocalFits
from .local_regression import FAMILIES
from .windows import KERNELS, Window

CRITERIA = ("aicc", "cv")
MOST_COVARIATES = 60
MOST_PRODUCTS = 60_000_000
MOST_SCORED_SAMPLES = 10_000
MOST_SCANNED_SAMPLES = 1_000
STRIDE = 1.4
# AICc takes replicates for independent evidence and shrinks the window onto them.
LEAST_DISTINCT_SHARE = 0.8


@dataclass(frozen=True)
class GwrSettings:
    """`bandwidth` is metres, or neighbours if `adaptive`; None searches for the lowest `criterion`."""

    kernel: str = "bisquare"
    adaptive: bool = True
    bandwidth: float | None = None
    criterion: str = "aicc"
    family: str = "gaussian"

    def __post_init__(self) -> None:
        for name, valid in (("kernel", KERNELS), ("criterion", CRITERIA), ("family", FAMILIES)):
            if getattr(self, name) not in valid:
                raise InputError(f"GWR has no {name} '{getattr(self, name)}'. Choose from {listing(valid)}.")
        if self.bandwidth is not None and not 0 < self.bandwidth < np.inf:
            raise InputError("The bandwidth must be above 0. Leave it unset to have it searched for.")


@dataclass(frozen=True)
class Search:
    """The criterion that was used, and its value at each bandwidth tried, in rising order of bandwidth."""

    criterion: str
    bandwidths: Floats
    scores: Floats


def corrected_aic(deviance: float, parameters: float, count: int, family: str = "gaussian") -> float:
    """AICc from the deviance and the trace of the hat matrix; infinite where no degrees of freedom remain."""
    if count - parameters - 2 <= 0:
        return np.inf
    if family != "gaussian":
        return deviance + 2 * parameters * count / (count - parameters - 1)
    likelihood = count * np.log(2 * np.pi * max(deviance / count, 1e-300))
    return float(likelihood + count * (count + parameters) / (count - 2 - parameters))


def criterion_value(model: Gwr, criterion: str, groups: Integers, scored: Integers) -> float:
    """AICc, or the mean held-out deviance (the squared error, if Gaussian), estimated at the samples `scored`."""
    family, z, y = FAMILIES[model.family], model.z[scored], model.y[scored]

    def read(fits: LocalFits, rows: Integers) -> tuple[Array, ...]:
        mean = family.mean(fits.linear(z[rows]))
        return family.deviance(y[rows], mean), fits.leverage(z[rows]) * family.variance(mean)

    deviance, influence = model.each(model.xy[scored], read, (groups, groups[scored]) if criterion == "cv" else None)
    if criterion == "cv":
        return float(deviance.mean())
    count = len(model.y)
    return corrected_aic(deviance.mean() * count, influence.mean() * count, count, model.family)


def bandwidth_range(window: Window, xy: Floats) -> tuple[float, float]:
    """From the narrowest window that most samples can fill, to one that takes in all of them."""
    if window.adaptive:
        return min(window.fewest, len(xy)), len(xy)
    widest = 2 * max(float(np.hypot(*np.ptp(xy, axis=0))), 1.0)
    probes = xy[:: len(xy) // 500 + 1]
    filled = scipy.spatial.cKDTree(xy).query(probes, [min(window.fewest, len(xy))])[0]
    return max(float(np.median(filled)) / KERNELS[window.kernel].inside, widest * 1e-5), widest


def _best(scores: dict[float, float]) -> float:
    return min(scores, key=lambda bandwidth: (scores[bandwidth], -bandwidth))


def _vertex(scores: dict[float, float]) -> float:
    """The lowest point of the parabola, in log bandwidth, through the best score and those on either side of it."""
    bandwidths, best = sorted(scores), _best(scores)
    place = bandwidths.index(best)
    near = bandwidths[max(place - 1, 0) : place + 2]
    x, y = np.log(near), np.array([scores[each] for each in near])
    if len(near) < 3 or not np.isfinite(y).all():
        return float(np.exp(x.mean()))
    left, right = np.diff(y) / np.diff(x)
    return float(np.exp(((x[0] + x[1]) * right - (x[1] + x[2]) * left) / (right - left) / 2)) if right > left else best


def minimise(
    score: Callable[[float], float], rough: Callable[[float], float] | None, low: float, high: float, whole: bool
) -> tuple[float, dict[float, float]]:
    """The best bandwidth, and the score of each one tried.

    The criterion often has several minima, so a geometric scan, by the cheaper `rough` score if there is one, finds
    the valley. A walk then brackets its floor, and parabolas close in.
    """
    tried: dict[float, float] = {}

    def rounded(bandwidth: float) -> float:
        return float(np.clip(round(bandwidth) if whole else float(f"{bandwidth:.5g}"), low, high))

    def value(bandwidth: float) -> float:
        if (bandwidth := rounded(bandwidth)) not in tried:
            job.progress(min(len(tried) / (10 if rough else 30), 1.0))
            tried[bandwidth] = score(bandwidth)
        return tried[bandwidth]

    scan = {each: (rough or value)(each) for each in map(rounded, np.geomspace(low, high, 8 if rough else 16))}
    best = start = _best(scan)
    while True:
        around = rounded(best / STRIDE), best, rounded(best * STRIDE)
        lowest = _best({each: value(each) for each in around})
        if lowest == best:
            break
        best = lowest
    for _ in range(2 if rough else 8):
        value(_vertex(tried))
    if whole and not rough:  # among few samples each added neighbour makes a step in the curve
        for each in _best(tried) + np.arange(-4, 5):
            value(each)
    # Rough scores differ from exact ones by nearly a constant, and serve only to draw the curve's far ends.
    ends = {b: v + value(start) - scan[start] for b, v in scan.items() if not min(tried) <= b <= max(tried)}
    return _best(tried), ends | tried


def usable_criterion(criterion: str, xy: Floats, groups: Integers | None) -> tuple[str, Integers]:
    """The criterion (cross-validation where many samples share their location), and the groups that it leaves out."""
    places = location_ids(xy)
    if criterion == "aicc" and places.max() + 1 < LEAST_DISTINCT_SHARE * len(xy):
        job.log("Many samples share a location, which misleads AICc: the bandwidth is chosen by cross-validation.")
        criterion = "cv"
    return criterion, places if groups is None or np.ptp(groups) == 0 else groups


def starting_model(x: Floats, y: Floats, xy: Floats, settings: GwrSettings) -> Gwr:
    """Check that a GWR can be fitted, and give it the bandwidth of the settings or else a placeholder."""
    count, columns = x.shape
    if columns > MOST_COVARIATES or count * (columns + 1) * (columns + 4) // 2 > MOST_PRODUCTS:
        raise InputError(
            f"{columns:,} covariates (counting each class) with {count:,} samples are too many for GWR, which takes "
            f"at most {MOST_COVARIATES}, and fewer above 30,000 samples. Use fewer covariates, or a selection method."
        )
    if settings.family != "gaussian" and (y.min() < 0 or (settings.family == "binomial" and y.max() > 1)):
        needs = "counts of 0 or more" if settings.family == "poisson" else "values from 0 to 1"
        raise InputError(
            f"The {settings.family} family needs {needs}, but the target runs from {y.min():g} to {y.max():g}. "
            "Choose the gaussian family, or another target."
        )
    model = Gwr.of(x, y, xy, Window(settings.kernel, settings.adaptive, settings.bandwidth or 1.0, 1), settings.family)
    terms, places = model.z.shape[1], int(location_ids(xy).max()) + 1
    if places < 3 or count < terms + 3:
        raise InputError(
            f"GWR with {terms - 1} covariates needs at least {terms + 3} samples at 3 or more locations, and has "
            f"{count} at {places}. Use fewer covariates, or more samples."
        )
    fewest = min(max(2 * terms, terms + 3) * round(count / places), count)
    return replace(model, window=replace(model.window, fewest=fewest))


def fit_gwr(
    x: Floats, y: Floats, xy: Floats, settings: GwrSettings, groups: Integers | None = None
) -> tuple[Gwr, Search | None]:
    """The model, and the search if there was one. Cross-validation leaves out `groups`, by default the locations."""
    model = starting_model(x, y, xy, settings)
    if settings.bandwidth is not None:
        return model, None

    criterion, left_out = usable_criterion(settings.criterion, xy, groups)
    shuffled = np.random.default_rng(0).permutation(len(y))

    def score(bandwidth: float, most: int = MOST_SCORED_SAMPLES) -> float:
        return criterion_value(model.with_bandwidth(bandwidth), criterion, left_out, shuffled[:most])

    rough = partial(score, most=MOST_SCANNED_SAMPLES) if len(y) > MOST_SCANNED_SAMPLES else None
    best, tried = minimise(score, rough, *bandwidth_range(model.window, model.xy), whole=settings.adaptive)
    return model.with_bandwidth(best), Search(criterion, *np.array(sorted(tried.items())).T)
