"""Fits a variogram by restricted maximum likelihood, which needs no distance classes and allows for a trend."""

import math
from dataclasses import replace

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..libraries import scipy
from .likelihood import Trial, Whitener, descend
from .variogram import SHAPES, KrigingSettings, Variogram, stretching

# The gain in twice the log likelihood that each shape needs over the exponential. Smoother shapes carry a slope on
# beyond the samples, so they must be clearly better; the Gaussian is too easily unstable to choose unasked.
AUTOMATIC_SHAPES = {"exponential": 0.0, "spherical": 3.0, "matern": 15.0}
# Where their searches start, as changes to the exponential's log odds of structure and log effective range. The
# spherical's likelihood has several peaks along its range.
DEPARTURES = {"spherical": ((-0.6, -1.0), (-0.4, -0.65), (-0.2, -0.3), (0.0, 0.05)), "matern": ((-0.7, -0.4),)}
# Where the first shape's starts: log odds, and the way from the shortest log range to the longest.
SCAN = ((1, 0.2), (1, 0.4), (1, 0.6), (1, 0.8), (-2, 0.7))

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


_Fit = Trial[Variogram]


class _Likelihood:
    """The restricted likelihood of values with a linear trend, under what the settings hold fixed."""

    def __init__(self, xy: Floats, values: Floats, design: Floats, settings: KrigingSettings) -> None:
        self.settings = settings
        blocks = _blocks(xy)
        self.weight = len(np.unique(blocks)) / blocks.size  # a sample in two blocks still counts once
        self.xy = xy[blocks] - xy[0]
        residuals = values - design @ np.linalg.lstsq(design, values, rcond=None)[0]
        self.variance = float(residuals @ residuals) / max(len(values) - design.shape[1], 1)
        self.spread = float(values.var())
        # The blocks may miss a rare class, and so span less of the trend than the survey does.
        basis, strengths, _ = np.linalg.svd(design[blocks.ravel()], full_matrices=False)
        basis = basis[:, strengths > 1e-6 * strengths[0]]
        self.freedom = max(blocks.size - basis.shape[1], 1)
        self.whitener = Whitener(np.column_stack([basis, residuals[blocks.ravel()]]).reshape(*blocks.shape, -1))
        self._lengths: dict[tuple[float, float], Floats] = {}
        self._filled: tuple[object, ...] = ()
        self._alike, self._scratch = 0.0, np.empty(self.whitener.covariances.shape)

    def _correlate(self, trial: Variogram) -> None:
        """Give the whitener the structured part's correlations, unless it has them."""
        direction = (trial.angle, trial.ratio)
        if direction not in self._lengths:
            points = self.xy @ stretching(*direction)
            self._lengths = {direction: np.array([scipy.spatial.distance.cdist(each, each) for each in points])}
        if self._filled != (wanted := (trial.shape, trial.range, direction)):
            correlation = trial.correlation(np.multiply(self._lengths[direction], 1 / trial.range, out=self._scratch))
            self.whitener.covariances[:], self._filled, size = correlation, wanted, correlation.shape[1]
            self._alike = (correlation[-1].sum() - size) / max(size * (size - 1), 1)  # the last block spans the survey

    def at(self, trial: Variogram, rescale: bool = True) -> _Fit:
        """The fit of a variogram whose sill, with `rescale`, is first set to the best or the fixed one."""
        share = trial.structured_share
        scale = max(share, 1e-30)  # the matrix is divided by this, so that the nugget changes only its diagonal
        self._correlate(trial)
        self.whitener.variances[:] = (1 + 1e-12) / scale
        try:
            white, deviations = self.whitener.whiten()
            gram = white[:-1] @ white.T
            errors = white[-1] - np.linalg.solve(gram[:, :-1], gram[:, -1]) @ white[:-1]
        except np.linalg.LinAlgError:
            return Trial(trial, np.inf, np.full(1, np.inf))
        variance = max(float(errors @ errors) / scale / self.freedom, 1e-200)
        sill = self._sill(share, variance) if rescale else trial.sill
        determinants = 2 * deviations.sum() + np.linalg.slogdet(gram[:, :-1])[1]
        deviance = self.weight * (determinants + self.freedom * (math.log(sill * scale) + variance / sill))
        terms = np.concatenate([errors / (sill * scale) ** 0.5, deviations + math.log(sill * scale) / 2])
        excess = 0.0
        if self.settings.partial_sill is None and self.variance > 0:
            excess = math.log(max(sill * (1 - share * self._alike) / self.variance, 1e-9)) / VARIANCE_SLACK
        fitted = replace(trial, nugget=sill * (1 - share), partial_sill=sill * share) if rescale else trial
        return Trial(fitted, float(deviance), terms * self.weight**0.5, excess)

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
        return likelihood.at(noise).model
    gaps = scipy.spatial.cKDTree(xy).query(xy[:: max(len(xy) // 2000, 1)], 2)[0][:, 1]
    # Structure shorter than most gaps cannot be told from the nugget.
    reaches = min(max(float(np.quantile(gaps, 0.25)), extent * 1e-5), extent), 4 * extent
    first, *others = shapes
    best = rough = _search(likelihood, first, reaches)
    for shape in others:
        to_beat = best.cost + shapes[best.model.shape] - shapes[shape]
        fit = _search(likelihood, shape, reaches, rough.model, to_beat)
        best = fit if fit.cost < to_beat else best
    if settings.anisotropy and settings.ratio is None:
        stretched = _search(likelihood, best.model.shape, reaches, best.model, stretch=True)
        best = stretched if best.cost - stretched.cost > ANISOTROPY_EVIDENCE else best
    held = {name: getattr(settings, name) for name in ("nugget", "partial_sill") if getattr(settings, name) is not None}
    best = _stabilised(likelihood, replace(best, model=replace(best.model, **held)))
    if settings.partial_sill is not None:
        return best.model
    likelihood.settings = KrigingSettings()
    unstructured = likelihood.at(noise)
    evidence = unstructured.cost - best.cost
    if evidence < WEAKEST_EVIDENCE and settings.nugget is None and settings.range is None:
        return unstructured.model
    return replace(best.model, evidence=float(evidence))


def _search(
    likelihood: _Likelihood,
    shape: str,
    reaches: tuple[float, float],
    near: Variogram | None = None,
    to_beat: float = np.inf,
    stretch: bool = False,
) -> _Fit:
    """Optimise the free ones of logit structured share, log range and, with `stretch`, the anisotropy."""
    settings = likelihood.settings
    ranges = np.log(reaches) - np.log(SHAPES[shape].effective)
    fixed_share = 1.0 if settings.nugget == 0 else None
    if settings.nugget is not None and settings.partial_sill is not None:
        fixed_share = Variogram(shape, settings.nugget, settings.partial_sill, 1).structured_share
    free = np.array([fixed_share is None, settings.range is None, stretch, stretch])

    def fit_at(point: Floats) -> _Fit:
        odds, length, across, up = point.tolist()
        share = fixed_share or 1 / (1 + math.exp(-odds))
        # Anisotropy as a vector, whose length is the log ratio, has no edge at which the search could stick.
        angle = math.degrees(math.atan2(up, across)) / 2 % 180 if settings.angle is None else settings.angle
        ratio = settings.ratio or math.exp(-math.hypot(across, up))
        return likelihood.at(Variogram(shape, 1 - share, share, settings.range or math.exp(length), angle, ratio))

    if near is None:
        starts = [[odds, ranges[0] + way * np.ptp(ranges), 0, 0] for odds, way in SCAN]
    else:
        odds = np.log(max(near.partial_sill, 1e-99) / max(near.nugget, 1e-99))
        length = np.log(near.effective_range / SHAPES[shape].effective)
        if stretch:
            turns = np.arange(6) * np.pi / 3
            starts = [[odds, length + 0.3, 0.6 * np.cos(turn), 0.6 * np.sin(turn)] for turn in turns]
        else:
            # Where a rough shape needs no nugget, a smoother one may or may not.
            levels = (odds, min(odds, 3))
            starts = [[each + more, length + longer, 0, 0] for each in levels for more, longer in DEPARTURES[shape]]
    return descend(fit_at, np.array(starts), np.array([(-5, 7), ranges, (-2, 2), (-2, 2)]) * free[:, None], to_beat)


def _stabilised(likelihood: _Likelihood, fit: _Fit) -> _Fit:
    """Raise a fixed nugget that close samples flatly contradict: the map would swing far beyond the data."""
    variogram = fit.model
    if likelihood.settings.nugget is None or variogram.structured_share < 0.999:
        return fit
    # The sill that would explain the samples, over their variance. Rough shapes bear any but a singular case.
    errors = fit.terms[: -(-len(fit.terms) // 2)]
    strain = np.mean(errors**2) / likelihood.weight * variogram.sill / max(likelihood.spread, 1e-200)
    if strain < (1e8 if variogram.shape in ("spherical", "exponential") else 100):
        return fit
    shares = [share for share in NUGGET_LADDER if share * variogram.sill > variogram.nugget]
    if likelihood.settings.partial_sill is None:  # the sill was fitted to the contradiction, so start afresh
        likelihood.settings = replace(likelihood.settings, nugget=None)
    trials = [replace(variogram, nugget=share * variogram.sill) for share in shares]
    best = min((likelihood.at(trial, likelihood.settings.nugget is None) for trial in trials), key=lambda f: f.cost)
    job.warn(
        f"Close samples differ too much for a {variogram.shape} variogram with a nugget of {variogram.nugget:.3g}. "
        f"It was raised to {best.model.nugget:.3g} to keep the map stable."
    )
    return best
