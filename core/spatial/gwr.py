"""Geographically weighted regression: a weighted least-squares or likelihood fit at every site."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Array, Flags, Floats, Integers
from ..storable import require, storable
from .local_regression import FAMILIES, Design, Equations, maximise_likelihood, pair_products, unpack
from .windows import Window, by_neighbourhood


@dataclass(frozen=True)
class LocalFits:
    """The regressions at some sites: standardised (sites, terms) coefficients, and what their precision needs.

    `squares` is Z'W²Z as (terms, terms, sites), empty unless asked for; `radius` the bandwidth in metres.
    """

    coefficients: Floats
    equations: Equations
    squares: Floats
    radius: Floats

    @property
    def regularised(self) -> Flags:
        """The sites where some coefficient could not be estimated."""
        return np.asarray(self.equations.regularised.any(axis=1))

    def linear(self, z: Floats) -> Floats:
        """The linear predictor for one row of `z` a site."""
        return np.einsum("sk,sk->s", z, self.coefficients)

    def leverage(self, z: Floats) -> Floats:
        """z'(Z'WZ)⁻¹z: the weight that a sample at the site has in its own fitted value."""
        return np.einsum("sk,ks->s", z, self.equations.solve(z.T))

    def variance(self, z: Floats) -> Floats:
        """The variance of `linear(z)` for errors of variance 1. One row of `z` may stand for all sites."""
        solved = self.equations.solve(z.T)
        return np.maximum(np.einsum("is,is->s", np.einsum("iks,ks->is", self.squares, solved), solved), 0)


@storable
@dataclass(frozen=True)
class Gwr:
    """The samples (`z` is their design matrix), the window, and the coefficients of the global regression.

    Local fits are departures from the global one, so a coefficient that a window cannot estimate stays global.
    """

    window: Window
    design: Design
    family: str
    xy: Floats
    z: Floats
    y: Floats
    overall: Floats

    def __post_init__(self) -> None:
        count, terms = len(self.y), len(self.design.columns) + 1
        shapes = (self.xy.shape, self.z.shape, self.overall.shape)
        require(self.family in FAMILIES and shapes == ((count, 2), (count, terms), (terms,)), "its GWR is not valid")

    @classmethod
    def of(cls, x: Floats, y: Floats, xy: Floats, window: Window, family: str = "gaussian") -> "Gwr":
        """The model with this window."""
        design, y = Design.of(x), np.asarray(y, float)
        z = design.matrix(x)
        if family == "gaussian":
            overall = np.linalg.lstsq(z, y, rcond=None)[0]
        else:
            start = np.zeros(z.shape[1])
            start[0] = FAMILIES[family].link(np.clip(y.mean(), 1e-6, 1 - 1e-6 if family == "binomial" else np.inf))
            overall = maximise_likelihood(FAMILIES[family], z, y, np.ones((1, len(y))), start)[0][0]
        return cls(window, design, family, np.asarray(xy, float), z, y, overall)

    def with_bandwidth(self, bandwidth: float) -> "Gwr":
        """The same samples in another window, sharing their products, which a search would otherwise remake."""
        other = replace(self, window=self.window.of(bandwidth))
        vars(other)["_products"] = self._products
        return other

    @cached_property
    def _products(self) -> Floats:
        """What a window sums: the pairs of Z'WZ, then Z'W times the global residuals."""
        residuals = self.y - self.z @ self.overall
        return np.ascontiguousarray(np.hstack([pair_products(self.z), self.z * residuals[:, None]]))

    def _fit(self, xy: Floats, groups: tuple[Integers, Integers] | None, precision: bool) -> LocalFits:
        terms = self.z.shape[1]
        pairs = terms * (terms + 1) // 2
        sums, squares = np.empty((len(xy), pairs + terms)), np.empty((len(xy), pairs if precision else 0))
        coefficients, radius = np.empty((len(xy), terms)), np.empty(len(xy))
        for block in self.window.blocks(self.xy, xy, groups):
            weights = block.weights
            products = self._products if len(block.columns) == len(self.y) else self._products[block.columns]
            if self.family != "gaussian":
                coefficients[block.rows], weights = maximise_likelihood(
                    FAMILIES[self.family], self.z[block.columns], self.y[block.columns], weights, self.overall
                )
            sums[block.rows], radius[block.rows] = weights @ products, block.radius
            if precision:
                squares[block.rows] = np.multiply(weights, block.weights, out=weights) @ products[:, :pairs]
        sums = np.ascontiguousarray(sums.T)
        equations = Equations.of(sums[:pairs], sums[0])
        if self.family == "gaussian":
            coefficients = equations.solve(sums[pairs:]).T + self.overall
        return LocalFits(coefficients, equations, unpack(squares.T.copy()), radius)

    def each(
        self,
        xy: Floats,
        read: Callable[[LocalFits, Integers], tuple[Array, ...]],
        groups: tuple[Integers, Integers] | None = None,
        precision: bool = False,
    ) -> list[Array]:
        """Fit at every site, a batch at a time, and join what `read(fits, rows)` takes from each batch.

        With `groups` (of the samples, of the sites), each site is fitted without its own group.
        """

        def batch(rows: Integers) -> tuple[Array, ...]:
            own = None if groups is None else (groups[0], groups[1][rows])
            return read(self._fit(xy[rows], own, precision), rows)

        size = min(8192, 2**20 // self.z.shape[1] ** 2, max(2**22 // len(self.y), 512))
        return by_neighbourhood(batch, xy, size)

    def coefficients(self, xy: Floats) -> Floats:
        """(sites, terms) coefficients of the standardised covariates."""
        return self.each(xy, lambda fits, _: (fits.coefficients,))[0]

    def global_mean(self, x: Floats) -> Floats:
        """What the global regression predicts."""
        return FAMILIES[self.family].mean(self.design.matrix(x) @ self.overall)

    def predict(self, x: Floats, xy: Floats, variance: bool = False) -> "LocalPrediction":
        """The mean at new sites. With `variance`, that of a new sample about it includes the local fit's error."""
        return self._predict(self.design.matrix(x), xy, None, variance)

    def held_out(self, groups: Integers, variance: bool = False) -> "LocalPrediction":
        """Each sample predicted by a local fit without its group."""
        return self._predict(self.z, self.xy, (groups, groups), variance)

    def _predict(
        self, z: Floats, xy: Floats, groups: tuple[Integers, Integers] | None, precision: bool
    ) -> "LocalPrediction":
        family = FAMILIES[self.family]

        def read(fits: LocalFits, rows: Integers) -> tuple[Array, ...]:
            mean = family.mean(fits.linear(z[rows]))
            noise = family.variance(mean)
            variance = noise + noise**2 * fits.variance(z[rows]) if precision else noise
            if self.family == "binomial":  # the linearised variance has no limit where a window separates its zeros
                variance = np.minimum(variance, 0.25)
            return mean, variance, self.window.widened(fits.radius), fits.regularised

        return LocalPrediction(*self.each(xy, read, groups, precision))


@dataclass(frozen=True)
class LocalPrediction:
    """Means; variances in units of the dispersion; and where a window was widened or a fit regularised."""

    mean: Floats
    variance: Floats
    widened: Flags
    regularised: Flags
