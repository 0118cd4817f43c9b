"""Many small regressions at once: the design, the families, and their normal equations with the site as last axis."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Flags, Floats, Integers
from ..libraries import scipy
from ..storable import require, storable

# A covariate that keeps less than this share of its overall variance in a window, once the covariates before it are
# accounted for, cannot be estimated there.
LEAST_LOCAL_VARIANCE = 1e-5
NEWTON_STEPS = 25
LONGEST_STEP = 3.0


@storable
@dataclass(frozen=True)
class Design:
    """The columns that carry information of their own, with the means and deviations that standardise them."""

    columns: Integers
    centre: Floats
    scale: Floats

    def __post_init__(self) -> None:
        require(self.columns.shape == self.centre.shape == self.scale.shape, "its GWR covariates do not match")

    @classmethod
    def of(cls, x: Floats) -> "Design":
        """Leave out constant columns and those that earlier ones determine, such as a covariate's last class."""
        x = np.asarray(x, float)
        centre, scale = x.mean(axis=0), x.std(axis=0)
        varying = np.flatnonzero(scale > 1e-12 * np.abs(centre))
        z = np.column_stack([np.ones(len(x)), (x[:, varying] - centre[varying]) / scale[varying]])
        redundant = Equations.of(pair_products(z).mean(axis=0)[:, None], np.ones(1)).regularised[0, 1:]
        kept = varying[~redundant]
        return cls(kept, centre[kept], scale[kept])

    def matrix(self, x: Floats) -> Floats:
        """(n, terms): ones, then the standardised covariates."""
        return np.column_stack([np.ones(len(x)), (x[:, self.columns] - self.centre) / self.scale])

    def to_units(self) -> Floats:
        """The matrix that takes a column of standardised coefficients to the covariates' own units."""
        matrix = np.diag(np.r_[1.0, 1 / self.scale])
        matrix[0, 1:] = -self.centre / self.scale
        return matrix

    def terms(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """The names of the coefficients."""
        return ("intercept", *(f"{names[j]}_" if names[j] == "intercept" else names[j] for j in self.columns))


def pair_products(z: Floats) -> Floats:
    """The products of each row's pairs of columns, whose weighted sums are the lower triangle of Z'WZ."""
    first, second = np.tril_indices(z.shape[1])
    return z[:, first] * z[:, second]


def unpack(sums: Floats) -> Floats:
    """Symmetric (terms, terms, sites) matrices from (pairs, sites) sums of `pair_products`."""
    index = np.arange(int(np.sqrt(2 * len(sums))))
    high, low = np.maximum.outer(index, index), np.minimum.outer(index, index)
    return sums[high * (high + 1) // 2 + low]


@dataclass(frozen=True)
class Equations:
    """Cholesky factors of Z'WZ. `regularised` (sites, terms) marks the diagonals that had to be raised."""

    factor: Floats
    regularised: Flags

    @classmethod
    def of(cls, sums: Floats, weight: Floats) -> "Equations":
        """Factor (pairs, sites) sums, given each site's total weight."""
        factor = unpack(sums)
        floor = LEAST_LOCAL_VARIANCE * weight + 1e-100
        regularised = np.empty(factor.shape[1:], bool)
        for j in range(len(factor)):
            factor[j:, j] -= np.einsum("iks,ks->is", factor[j:, :j], factor[j, :j])
            regularised[j] = factor[j, j] < floor
            factor[j, j] = np.sqrt(np.maximum(factor[j, j], floor))
            factor[j + 1 :, j] /= factor[j, j]
        return cls(factor, regularised.T)

    def solve(self, right: Floats) -> Floats:
        """The (terms, sites) solutions for one right-hand side a site, or for one (terms, 1) for all."""
        factor = self.factor
        solution = np.empty(factor.shape[1:])
        for j in range(len(factor)):
            solution[j] = (right[j] - np.einsum("ks,ks->s", factor[j, :j], solution[:j])) / factor[j, j]
        for j in reversed(range(len(factor))):
            solution[j] -= np.einsum("ks,ks->s", factor[j + 1 :, j], solution[j + 1 :])
            solution[j] /= factor[j, j]
        return solution


@dataclass(frozen=True)
class Family:
    """A distribution with its canonical link: the mean of a linear predictor, its variance, each row's deviance."""

    link: Callable[[Floats], Floats]
    mean: Callable[[Floats], Floats]
    variance: Callable[[Floats], Floats]
    deviance: Callable[[Floats, Floats], Floats]


FAMILIES = {
    "gaussian": Family(lambda mean: mean, lambda eta: eta, np.ones_like, lambda y, mean: (y - mean) ** 2),
    "poisson": Family(
        np.log,
        lambda eta: np.exp(np.clip(eta, -30, 30)),
        lambda mean: mean,
        lambda y, mean: 2 * scipy.special.kl_div(y, mean),
    ),
    "binomial": Family(
        lambda mean: np.log(mean / (1 - mean)),
        lambda eta: 1 / (1 + np.exp(-np.clip(eta, -30, 30))),
        lambda mean: mean * (1 - mean),
        lambda y, mean: 2 * (scipy.special.rel_entr(y, mean) + scipy.special.rel_entr(1 - y, 1 - mean)),
    ),
}


def maximise_likelihood(family: Family, z: Floats, y: Floats, weights: Floats, start: Floats) -> tuple[Floats, Floats]:
    """Newton's method for each row of `weights`: (sites, terms) coefficients, and the last working weights.

    Steps are limited in length and number, so a window that separates its zeros from the rest stays finite.
    """
    products, total = pair_products(z), weights.sum(axis=1)
    coefficients = np.tile(start, (len(weights), 1))
    working = np.empty_like(weights)
    active = np.arange(len(weights))
    for _ in range(NEWTON_STEPS):
        mean, kernel = family.mean(coefficients[active] @ z.T), weights[active]
        working[active] = current = kernel * family.variance(mean)
        step = Equations.of(products.T @ current.T, total[active]).solve(z.T @ (kernel * (y - mean)).T)
        length = np.abs(step).max(axis=0)
        coefficients[active] += (step / np.maximum(length / LONGEST_STEP, 1)).T
        active = active[length > 1e-6]
        if not len(active):
            break
    return coefficients, working
