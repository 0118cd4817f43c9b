"""Fits a variogram by restricted maximum likelihood, which needs no distance classes and allows for a trend."""

from dataclasses import dataclass, replace

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..libraries import scipy
from .variogram import SHAPES, KrigingSettings, Variogram, stretching

# The gain in twice the log likelihood that each shape needs over the exponential. Smoother shapes carry a slope on
# beyond the samples, so they must be clearly better; the Gaussian is too easily unstable to choose unasked.
AUTOMATIC_SHAPES = {"exponential": 0.0, "spherical": 3.0, "matern": 15.0}

# Up to EXACT samples the likelihood is exact. Above, it is a product over blocks: compact ones that see the nugget,
# and scattered ones that see the range. The cost then stops growing with the survey.
EXACT = 260
BLOCK = 96
COMPACT_BLOCKS = 16
SCATTERED_BLOCKS = 4

# Likelihood heeds the short distances, and alone it can put the sill several times above every empirical point. So a
# mean semivariance above the samples' variance is penalised, with this standard deviation of their log ratio. One below
# it is not: a smooth trend has that, and would be broken up into short-range noise.
VARIANCE_SLACK = 0.12

WEAKEST_EVIDENCE = 2.0  # below this gain in twice the log likelihood, the variogram is a pure nugget
ANISOTROPY_EVIDENCE = 6.0
NUGGET_LADDER = (1e-8, 1e-6, 1e-4, 1e-3, 1e-2, 0.03, 0.1, 0.3)


@dataclass(frozen=True)
class _Fit:
    """A variogram, minus twice its log likelihood, and the mean square of its whitened residuals."""

    variogram: Variogram
    cost: float
    misfit: float


class _Likelihood:
    """The restricted likelihood of values with a linear trend, under what the settings hold fixed."""

    def __init__(self, xy: Floats, values: Floats, design: Floats, settings: KrigingSettings) -> None:
        self.settings = settings
        blocks = _blocks(xy)
        self.weight = len(np.unique(blocks)) / blocks.size  # a sample in two blocks still counts once
        self.offsets = xy[blocks][:, :, None] - xy[blocks][:, None]
        self.columns = np.column_stack([design, values - values.mean()])[blocks]
        residuals = values - design @ np.linalg.lstsq(design, values, rcond=None)[0]
        self.variance = float(residuals @ residuals) / max(len(values) - design.shape[1], 1)
        self._lengths: tuple[tuple[float, float], Floats] | None = None

    def _distances(self, angle: float, ratio: float) -> Floats:
        if self._lengths is None or self._lengths[0] != (angle, ratio):
            moved = self.offsets.reshape(-1, 2) @ stretching(angle, ratio)
            lengths = np.sqrt(moved[:, 0] ** 2 + moved[:, 1] ** 2)
            self._lengths = (angle, ratio), lengths.reshape(self.offsets.shape[:-1])
        return self._lengths[1]

    def at(self, trial: Variogram, rescale: bool = True) -> _Fit:
        """The fit of a variogram whose sill, with `rescale`, is first set to the best or the fixed one."""
        job.checkpoint()
        count, size, width = self.columns.shape
        share = trial.structured_share
        # The Cholesky factor of the bordered matrix holds the whitened columns, for all blocks in one call.
        bordered = np.zeros((count, size + width, size + width))
        correlation = trial.correlation(self._distances(trial.angle, trial.ratio) / trial.range)
        np.multiply(correlation, share, out=bordered[:, :size, :size])
        bordered[:, size:, :size] = self.columns.transpose(0, 2, 1)
        diagonal = np.arange(size + width)
        bordered[:, diagonal, diagonal] = np.where(diagonal < size, 1 + 1e-12, 1e200)
        try:
            factor = np.linalg.cholesky(bordered)
        except np.linalg.LinAlgError:
            return _Fit(trial, np.inf, np.inf)
        white = factor[:, size:, :size].transpose(1, 0, 2).reshape(width, -1)
        gram = white @ white.T
        coefficients = np.linalg.lstsq(gram[:-1, :-1], gram[:-1, -1], rcond=1e-12)[0]
        freedom = max(count * size - width + 1, 1)
        variance = max(float(np.sum((white[-1] - coefficients @ white[:-1]) ** 2)) / freedom, 1e-200)
        sill = self._sill(share, variance) if rescale else trial.sill
        strengths = np.linalg.eigvalsh(gram[:-1, :-1])
        determinants = 2 * np.log(factor[:, diagonal[:size], diagonal[:size]]).sum()
        determinants += np.log(strengths[strengths > 1e-12 * strengths[-1]]).sum()
        cost = self.weight * (determinants + freedom * (np.log(sill) + variance / sill))
        if self.settings.partial_sill is None and self.variance > 0 and size > 1:
            alike = share * (correlation[-1].sum() - size) / (size * (size - 1))  # the last block spans the survey
            cost += (np.log(max(sill * (1 - alike) / self.variance, 1)) / VARIANCE_SLACK) ** 2
        fitted = replace(trial, nugget=sill * (1 - share), partial_sill=sill * share) if rescale else trial
        return _Fit(fitted, float(cost), variance / sill)

    def _sill(self, share: float, best: float) -> float:
        nugget, partial_sill = self.settings.nugget, self.settings.partial_sill
        if partial_sill and share > 0:
            return partial_sill / share
        return nugget / (1 - share) if nugget and share < 1 else best


def _blocks(xy: Floats) -> Integers:
    if len(xy) <= EXACT:
        return np.arange(len(xy))[None]
    order = scipy.spatial.cKDTree(xy, leafsize=8).indices  # neighbours in this order are neighbours in space
    count = min(-(-len(xy) // BLOCK), COMPACT_BLOCKS)
    compact = order[np.linspace(0, len(xy) - BLOCK, count).astype(int)[:, None] + np.arange(BLOCK)]
    scattered = min(len(xy) // BLOCK, SCATTERED_BLOCKS)
    drawn = order[np.random.default_rng(0).permutation(len(xy))[: scattered * BLOCK]]
    return np.vstack([compact, drawn.reshape(scattered, BLOCK)])


def fit_variogram(xy: Floats, values: Floats, settings: KrigingSettings, design: Floats | None = None) -> Variogram:
    """The most likely variogram of `values` about the trend `design` (n, columns; a constant unless given)."""
    likelihood = _Likelihood(xy, values, np.ones((len(xy), 1)) if design is None else design, settings)
    extent = float(np.hypot(*np.ptp(xy, axis=0))) or 1.0
    shapes = AUTOMATIC_SHAPES if settings.shape == "auto" else {settings.shape: 0.0}
    noise = Variogram(next(iter(shapes)), 1.0, 0.0, settings.range or extent, evidence=0.0)
    if np.ptp(values) == 0 and not (settings.nugget or settings.partial_sill):
        return replace(noise, nugget=0.0)
    if settings.partial_sill == 0 or (len(xy) < 4 and not settings.partial_sill):
        return likelihood.at(noise).variogram
    gaps = scipy.spatial.cKDTree(xy).query(xy[:: max(len(xy) // 2000, 1)], 2)[0][:, 1]
    # Structure shorter than most gaps cannot be told from the nugget.
    reaches = min(max(float(np.quantile(gaps, 0.25)), extent * 1e-5), extent), 4 * extent
    fits = [_search(likelihood, shape, reaches) for shape in shapes]
    best = min(fits, key=lambda fit: fit.cost + shapes[fit.variogram.shape])
    if settings.anisotropy and settings.ratio is None:
        stretched = _search(likelihood, best.variogram.shape, reaches, start=best.variogram)
        best = stretched if best.cost - stretched.cost > ANISOTROPY_EVIDENCE else best
    held = {name: getattr(settings, name) for name in ("nugget", "partial_sill") if getattr(settings, name) is not None}
    best = _stabilised(likelihood, replace(best, variogram=replace(best.variogram, **held)))
    if settings.partial_sill is not None:
        return best.variogram
    likelihood.settings = KrigingSettings()
    unstructured = likelihood.at(noise)
    evidence = unstructured.cost - best.cost
    if evidence < WEAKEST_EVIDENCE and settings.nugget is None and settings.range is None:
        return unstructured.variogram
    return replace(best.variogram, evidence=float(evidence))


def _search(likelihood: _Likelihood, shape: str, reaches: tuple[float, float], start: Variogram | None = None) -> _Fit:
    """Optimise the free ones of log range and logit structured share and, from a `start`, the anisotropy too."""
    settings = likelihood.settings
    ranges = np.log(reaches) - np.log(SHAPES[shape].effective)
    both = settings.nugget is not None and settings.partial_sill is not None
    fixed_share = 1.0 if settings.nugget == 0 else None
    if both:
        fixed_share = Variogram(shape, settings.nugget or 0, settings.partial_sill or 0, 1).structured_share
    free = np.array([settings.range is None, fixed_share is None, start is not None, start is not None])
    low, high = np.array([ranges[0], -5, -2, -2])[free], np.array([ranges[1], 7, 2, 2])[free]

    def fit_at(point: Floats) -> _Fit:
        values = np.zeros(4)
        values[free] = np.clip(point, low, high)
        share = fixed_share or float(1 / (1 + np.exp(-values[1])))
        # Anisotropy as a vector, whose length is the log ratio, has no edge at which the search could stick.
        angle = np.degrees(np.arctan2(values[3], values[2])) / 2 % 180 if settings.angle is None else settings.angle
        ratio = settings.ratio or float(np.exp(-np.hypot(values[2], values[3])))
        length = settings.range or float(np.exp(values[0]))
        return likelihood.at(Variogram(shape, 1 - share, share, length, float(angle), ratio))

    if start is None:
        starts = [[length, 1, 0, 0] for length in np.linspace(ranges[0], ranges[1], 8)[1:-1]]
    else:
        odds = np.log(max(start.partial_sill, 1e-99) / max(start.nugget, 1e-99))
        turns = np.arange(6) * np.pi / 3
        starts = [[np.log(start.range) + 0.3, odds, 0.6 * np.cos(turn), 0.6 * np.sin(turn)] for turn in turns]
    if not free.any():
        return fit_at(np.zeros(0))
    points = np.unique(np.clip(np.array(starts)[:, free], low, high), axis=0)
    point = min(points, key=lambda each: fit_at(each).cost)
    simplex = np.vstack([point, point + np.diag(np.array([0.5, 1.2, 0.4, 0.4])[free])])
    options = {"initial_simplex": simplex, "xatol": 0.15, "fatol": 0.05, "maxfev": 30 * len(point)}
    found = scipy.optimize.minimize(lambda p: min(fit_at(p).cost, 1e300), point, method="Nelder-Mead", options=options)
    return fit_at(found.x)


def _stabilised(likelihood: _Likelihood, fit: _Fit) -> _Fit:
    """Raise a fixed nugget that close samples flatly contradict: the map would swing far beyond the data."""
    variogram = fit.variogram
    if likelihood.settings.nugget is None or variogram.structured_share < 0.999:
        return fit
    # The sill that would explain the samples, over their variance. Rough shapes bear any but a singular case.
    strain = fit.misfit * variogram.sill / max(float(likelihood.columns[..., -1].var()), 1e-200)
    if strain < (1e8 if variogram.shape in ("spherical", "exponential") else 100):
        return fit
    shares = [share for share in NUGGET_LADDER if share * variogram.sill > variogram.nugget]
    if likelihood.settings.partial_sill is None:  # the sill was fitted to the contradiction, so start afresh
        likelihood.settings = replace(likelihood.settings, nugget=None)
    trials = [replace(variogram, nugget=share * variogram.sill) for share in shares]
    best = min((likelihood.at(trial, likelihood.settings.nugget is None) for trial in trials), key=lambda f: f.cost)
    job.warn(
        f"Close samples differ too much for a {variogram.shape} variogram with a nugget of {variogram.nugget:.3g}. "
        f"It was raised to {best.variogram.nugget:.3g} to keep the map stable."
    )
    return best
