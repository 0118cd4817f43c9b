"""Sand, silt and clay from one recipe, fitted to each fraction or to their log-ratios."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..data import Samples, Sites
from ..errors import InputError
from ..libraries import scipy
from ..storable import require, storable
from .applicability import OUTSIDE, Applicability, fit_applicability, judge
from .censoring import impute
from .composition import CLIPPED, WHOLE, close, from_log_ratios, to_log_ratios
from .distribution import Distribution
from .encoding import Encoding, fit_encoding
from .features import encoded
from .fit import Model, fit
from .products import BANDS, Mappable, Produced, Product, Request
from .recipe import Recipe
from .texture_classes import SYSTEMS

PARTS = ("sand", "silt", "clay")
COMPOSITIONS = {
    "closure": "map each fraction, then rescale the three to 100",
    "ilr": "map two isometric log-ratios, and transform back to the mean composition",
}
DRAWS = 256
SITES_AT_ONCE = 256
# Simulated parts stop just short of 0, and below this many per cent they count as 0.
TRACE = 1e-5
AVERAGED = "had no positive fraction, and were given the samples' mean texture"


@storable
@dataclass(frozen=True)
class TextureModel(Mappable):
    """Three models of fractions, or two of log-ratios. `silt_limit` is in microns, None if it was not declared.

    `nodes` (for the mean) and `draws` (for the spread) are (models, count) equally likely joint standardised errors.
    `with_applicability` adds an area of applicability for each fraction, over the columns of `encoding`.
    """

    models: tuple[Model, ...]
    nodes: Floats
    draws: Floats
    typical: Floats
    silt_limit: int | None
    encoding: Encoding | None = None
    applicabilities: tuple[Applicability, ...] = ()

    def __post_init__(self) -> None:
        require(len(self.models) == len(self.nodes) == len(self.draws) in (2, 3), "its fractions do not match")
        require(self.silt_limit is None or self.silt_limit in SYSTEMS, "its silt limit is unknown")
        require(len(self.applicabilities) == (len(PARTS) if self.encoding else 0), "its applicability is incomplete")

    @property
    def uses_ratios(self) -> bool:
        return len(self.models) < len(PARTS)

    @property
    def encodings(self) -> tuple[Encoding, ...]:
        return tuple(model.features.encoding for model in self.models)

    def products(self) -> dict[str, Product]:
        products = {"prediction": Product(PARTS)}
        for key, bands in BANDS.items():
            if key != "applicability" or self.applicabilities:
                products[key] = Product(tuple(f"{part}_{band}" for part in PARTS for band in bands))
        if self.silt_limit is not None:
            system = SYSTEMS[self.silt_limit]
            products["classes"] = Product(("texture_class",), system.legend, colours=system.colours)
        return products

    def produce(self, sites: Sites, request: Request) -> Produced:
        wanted, values = set(request.products), {}
        counts: Counter[str] = Counter()
        if "applicability" in wanted and self.encoding is not None:
            judged, outside = judge(self.applicabilities, self.encoding.apply(sites), sites.xy)
            values["applicability"] = judged.swapaxes(0, 1).reshape(-1, len(sites))
            counts[f"{OUTSIDE} of one fraction or more"] = outside
        if wanted == {"applicability"}:
            return Produced(values, counts)
        uncertain = bool(wanted & {"uncertainty", "exceedance"})
        beliefs = []
        for model in self.models:
            own: Counter[str] = Counter()
            beliefs.append(model.distribution(sites, uncertain or self.uses_ratios, own))
            counts |= own
        blocks = job.blocks(len(sites), SITES_AT_ONCE)
        if self.uses_ratios:
            mean = close(np.hstack([self._simulate(beliefs, self.nodes, rows).mean(axis=2) for rows in blocks])).parts
        else:
            closed = close(np.array([belief.mean for belief in beliefs]))
            mean = np.where(closed.empty, self.typical[:, None], closed.parts)
            counts[AVERAGED] = int(closed.empty.sum())
            counts[CLIPPED] = int(np.any([belief.clipped & (belief.mean == 0) for belief in beliefs], axis=0).sum())
        values["prediction"] = mean
        if uncertain:
            sd, lower, upper, above = np.concatenate([self._spread(beliefs, rows, request) for rows in blocks], 2)
            values["uncertainty"] = np.stack([sd, np.minimum(lower, mean), np.maximum(upper, mean)], 1).reshape(9, -1)
            if request.threshold is not None:
                values["exceedance"] = above
        if self.silt_limit is not None and "classes" in request.products:
            values["classes"] = SYSTEMS[self.silt_limit].classify(mean)[None]
        return Produced(values, counts)

    def _simulate(self, beliefs: list[Distribution], errors: Floats, rows: slice) -> Floats:
        """(parts, sites, errors) possible compositions."""
        job.checkpoint()
        values = np.empty((len(beliefs), rows.stop - rows.start, errors.shape[1]), np.float32)
        for belief, error, out in zip(beliefs, errors.astype(np.float32), values, strict=True):
            centre, scale = (each[rows, None].astype(np.float32) for each in (belief.centre, belief.scale))
            out[:] = belief.transform.backward(centre + scale * error)
        if self.uses_ratios:
            return from_log_ratios(values)
        np.clip(values, 1e-9, WHOLE, out=values)
        return values * (WHOLE / values.sum(axis=0))

    def _spread(self, beliefs: list[Distribution], rows: slice, request: Request) -> Floats:
        """(sd, lower, upper, the probability above the threshold if there is one) by part and site."""
        possible = self._simulate(beliefs, self.draws, rows)
        possible.sort(axis=2)
        last = possible.shape[2] - 1
        place = float(np.clip((1 - request.confidence / 100) / 2 * (last + 1) - 0.5, 0, last - 1))
        index, share = int(place), place % 1
        lower = (1 - share) * possible[..., index] + share * possible[..., index + 1]
        upper = (1 - share) * possible[..., last - index] + share * possible[..., last - index - 1]
        above = np.full_like(lower, np.nan)
        if request.threshold is not None:
            above = (possible > request.threshold + TRACE).mean(axis=2)
        return np.array([possible.std(axis=2), lower, np.minimum(upper, WHOLE), above])

    def ranks(self, samples: Samples) -> Floats:
        """(parts, n) probabilities of a fraction at most the one measured.

        A value at 0 or 100, or below a limit, stands for a range of ranks and takes the one nearest the middle.
        """
        beliefs = [model.distribution(samples.sites) for model in self.models]
        measured, ranges = close(samples.target.T).parts[..., None], []
        for rows in job.blocks(len(samples), SITES_AT_ONCE):
            possible = self._simulate(beliefs, self.draws, rows)
            ranges.append([(possible < measured[:, rows] + gap).mean(axis=2) for gap in (-TRACE, TRACE)])
        least, most = np.concatenate(ranges, axis=2)
        return np.clip(0.5, np.where(samples.censored.T, 0, least), most)

    def with_applicability(self, samples: Samples, importance: Mapping[str, Floats], folds: Integers) -> "TextureModel":
        """The model with its areas of applicability. `importance` has each covariate's weight for each fraction."""
        recipe = self.models[0].recipe
        # Ordinary kriging ignores the covariates that it is given, and is judged by location.
        used = () if recipe.learner == "mean" else self.covariates
        encoding = fit_encoding(samples, recipe.log_covariates).keep(used)
        training = encoded(encoding, samples, samples.target, recipe.seed)
        weights = np.array([importance.get(source, np.zeros(len(PARTS))) for source in encoding.sources])
        areas = tuple(fit_applicability(training, own, folds) for own in weights.reshape(-1, len(PARTS)).T)
        return replace(self, encoding=encoding, applicabilities=areas)


def measured_parts(samples: Samples, use_sites: bool = False) -> Floats:
    """(3, n) closed fractions, in which a non-detect has its expected value below its limit.

    With `use_sites`, covariates and neighbours inform that value. Scores do without, to be the same for any model.
    """
    parts = samples.target.T
    if samples.censored.any():
        x, xy = (fit_encoding(samples).apply(samples.sites), samples.sites.xy) if use_sites else (None, None)
        parts = np.array([impute(*column, x, xy) for column in zip(parts, samples.censored.T, strict=True)])
    return close(parts).parts


def fit_texture(recipe: Recipe, composition: str, silt_limit: int | None, samples: Samples) -> TextureModel:
    """Fit the recipe to (n, 3) sand, silt and clay."""
    parts = measured_parts(samples, use_sites=True)
    if composition == "ilr":
        if recipe.transform not in ("none", "auto"):
            raise InputError("Log-ratios are a transform already. Set TRANSFORM to none, or COMPOSITION to closure.")
        recipe, targets = replace(recipe, transform="none", minimum=-np.inf, maximum=None), to_log_ratios(parts)
    else:
        recipe, targets = replace(recipe, minimum=0.0, maximum=WHOLE), parts
    measured = replace(samples, censored=np.zeros(len(samples), bool))
    models = tuple(job.parallel_map(lambda target: fit(recipe, replace(measured, target=target)), targets))
    correlation = _error_correlation(models, targets)
    probabilities = (np.arange(DRAWS) + 0.5) / DRAWS
    nodes = _joined(np.array([model.uncertainty.nodes for model in models]), correlation)
    draws = _joined(np.array([model.uncertainty.quantile(probabilities) for model in models]), correlation)
    return TextureModel(models, nodes, draws, parts.mean(axis=1), silt_limit)


def _error_correlation(models: tuple[Model, ...], targets: Floats) -> Floats:
    """Of the held-out errors. Between fractions it is strongly negative: too much sand is too little of the rest."""
    errors = np.array(
        [
            model.transform.forward(y) - model.findings.held_out
            for model, y in zip(models, targets, strict=True)
            if model.findings
        ]
    )
    errors -= errors.mean(axis=1, keepdims=True)
    errors /= np.maximum(np.linalg.norm(errors, axis=1, keepdims=True), 1e-100)
    correlation = errors @ errors.T
    np.fill_diagonal(correlation, 1 + 1e-6)
    return correlation


def _joined(ordered: Floats, correlation: Floats) -> Floats:
    """Pair up each model's sorted errors as evenly spread normal points with this correlation pair theirs."""
    count = ordered.shape[1]
    even = scipy.stats.qmc.Sobol(len(ordered), scramble=False).random(count).T + 0.5 / count
    normal = np.linalg.cholesky(correlation) @ scipy.special.ndtri(even)
    return np.take_along_axis(ordered, normal.argsort(axis=1).argsort(axis=1), axis=1)
