"""What a fitted GWR says about its coefficients: their precision, and whether letting them vary was worth it."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Flags, Floats, Integers
from ..libraries import scipy
from .gwr import Gwr, LocalFits
from .gwr_bandwidth import corrected_aic
from .local_regression import FAMILIES
from .mgwr_package import generalised_fit
from .multiscale import Backfit
from .windows import weighted_sums

SIGNIFICANCE = 0.05
# The package's inference holds a samples-by-samples matrix for each term and multiplies them in every sweep.
MOST_INFERENCE_SAMPLES = 1_000


@dataclass(frozen=True)
class Goodness:
    """In-sample fit. The `deviance` of a Gaussian model is its residual sum of squares; `freedom` is the residual's."""

    deviance: float
    parameters: float
    freedom: float
    aicc: float
    explained: float
    residuals: Floats

    @classmethod
    def of(cls, family: str, y: Floats, fitted: Floats, parameters: float, freedom: float) -> "Goodness":
        """From the fitted values and the trace of the hat matrix."""
        deviance, null = (float(FAMILIES[family].deviance(y, mean).sum()) for mean in (fitted, y * 0 + y.mean()))
        aicc = corrected_aic(deviance, parameters, len(y), family) if np.isfinite(parameters) else np.nan
        return cls(deviance, parameters, freedom, aicc, 1 - deviance / null if null else np.nan, y - fitted)

    def dispersion(self, family: str) -> float:
        """The residual variance of a Gaussian model; 1 for the others."""
        return self.deviance / max(self.freedom, 1e-9) if family == "gaussian" else 1.0


@dataclass(frozen=True)
class Estimates:
    """(sites, terms) coefficients and standard errors in the covariates' units, and further (sites,) columns.

    An error is NaN where its coefficient could not be estimated.
    """

    coefficients: Floats
    errors: Floats | None
    extra: dict[str, Array]

    @property
    def t(self) -> Floats:
        """Coefficients over their errors; NaN without an error."""
        errors = np.nan if self.errors is None else np.where(self.errors > 0, self.errors, np.nan)
        return self.coefficients / errors


@dataclass(frozen=True)
class GlobalFit:
    """The regression with one set of coefficients: OLS, or the generalised linear model."""

    estimates: Estimates
    p_values: Floats
    goodness: Goodness


@dataclass(frozen=True)
class Statistics:
    """A local model at its samples, beside the global one.

    `bandwidths` and `parameters` are each term's bandwidth and effective number of parameters.
    """

    family: str
    estimates: Estimates
    goodness: Goodness
    bandwidths: Floats
    parameters: Floats
    overall: GlobalFit

    @property
    def critical(self) -> Floats:
        """The two-sided limit of t for each term, whose surface amounts to as many tests as it has parameters."""
        level = SIGNIFICANCE / np.maximum(self.parameters, 1)
        return scipy.special.stdtrit(len(self.goodness.residuals) - 1, 1 - level / 2)

    @property
    def significant(self) -> Flags:
        """(samples, terms): whether a coefficient differs from 0, after correcting for the many tests."""
        return np.abs(self.estimates.t) > self.critical

    def f_test(self) -> tuple[float, float, float, float]:
        """The analysis of variance against OLS: F, its two degrees of freedom, and the p-value."""
        local, overall = self.goodness, self.overall.goodness
        gained = overall.freedom - local.freedom
        if not (gained > 1e-6 and local.deviance > 0 and local.freedom > 0):
            return np.nan, gained, local.freedom, np.nan
        ratio = (overall.deviance - local.deviance) / gained / local.dispersion(self.family)
        return ratio, gained, local.freedom, float(scipy.special.fdtrc(gained, local.freedom, max(ratio, 0)))


def global_fit(model: Gwr) -> GlobalFit:
    """Coefficients with two-sided p-values: from Student's t if Gaussian, else from the normal distribution."""
    family, units, (count, terms) = FAMILIES[model.family], model.design.to_units(), model.z.shape
    fitted = family.mean(model.z @ model.overall)
    goodness = Goodness.of(model.family, model.y, fitted, terms, count - terms)
    covariance = np.linalg.pinv(model.z.T * family.variance(fitted) @ model.z) * goodness.dispersion(model.family)
    estimates = Estimates((units @ model.overall)[None], np.sqrt(np.diag(units @ covariance @ units.T))[None], {})
    freedom = goodness.freedom if model.family == "gaussian" else 1e9
    return GlobalFit(estimates, 2 * scipy.special.stdtr(freedom, -np.abs(estimates.t[0])), goodness)


def estimates_at(model: Gwr, goodness: Goodness, xy: Floats) -> Estimates:
    """Coefficients, errors, `local_r2` (if Gaussian), `condition`, `widened` and `regularised` at any sites."""
    units, dispersion = model.design.to_units(), goodness.dispersion(model.family)
    raw = np.linalg.inv(units)
    centred = model.y - model.y.mean()
    moments = np.column_stack([np.ones(len(centred)), centred, centred**2, goodness.residuals**2])

    def read(fits: LocalFits, rows: Integers) -> tuple[Array, ...]:
        errors = np.sqrt(dispersion * np.column_stack([fits.variance(row[None]) for row in units]))
        errors[fits.equations.regularised] = np.nan
        weight, total, squares, unexplained = weighted_sums(
            model.window.blocks(model.xy, xy[rows]), len(rows), moments
        ).T
        spread = squares - total**2 / weight
        explained = 1 - unexplained / np.where(spread > 1e-12 * squares, spread, np.nan)
        flags = model.window.widened(fits.radius), fits.regularised
        return fits.coefficients @ units.T, errors, explained, _condition(fits, raw), *flags

    coefficients, errors, *rest = model.each(xy, read, precision=True)
    extra = dict(zip(("local_r2", "condition", "widened", "regularised"), rest, strict=True))
    if model.family != "gaussian":
        del extra["local_r2"]
    return Estimates(coefficients, errors, extra)


def _condition(fits: LocalFits, raw: Floats) -> Floats:
    """Belsley's condition number of the weighted, uncentred design with columns of length 1, up to 1e6."""
    squares = raw.T @ np.moveaxis(fits.squares, 2, 0) @ raw
    length = np.sqrt(np.maximum(np.einsum("sii->si", squares), 1e-100))
    values = np.linalg.eigvalsh(squares / length[:, :, None] / length[:, None, :])
    return np.sqrt(values[:, -1] / np.maximum(values[:, 0], 1e-12 * values[:, -1]))


def gwr_statistics(model: Gwr) -> Statistics:
    """The statistics at the samples. The residual variance has n - 2 tr(S) + tr(S'S) degrees of freedom, as in GWR4."""
    count, terms = model.z.shape
    if model.family == "gaussian":

        def read(fits: LocalFits, rows: Integers) -> tuple[Array, ...]:
            return fits.linear(model.z[rows]), fits.leverage(model.z[rows]), fits.variance(model.z[rows])

        fitted, influence, squares = model.each(model.xy, read, precision=True)
        goodness = Goodness.of(
            model.family, model.y, fitted, influence.sum(), count - 2 * influence.sum() + squares.sum()
        )
        estimates = estimates_at(model, goodness, model.xy)
    else:
        design = model.z @ np.linalg.inv(model.design.to_units())
        package = generalised_fit(model.xy, model.y, design, model.window, model.family)
        goodness = Goodness.of(model.family, model.y, package.predy[:, 0], package.tr_S, count - package.tr_S)
        estimates = Estimates(package.params, package.bse, estimates_at(model, goodness, model.xy).extra)
    bandwidths, parameters = np.full(terms, model.window.bandwidth), np.full(terms, (count - goodness.freedom) / terms)
    return Statistics(model.family, estimates, goodness, bandwidths, parameters, global_fit(model))


def multiscale_estimates(backfit: Backfit, xy: Floats) -> Estimates:
    """Coefficients at any sites. The intercept is the level where every covariate has its mean."""
    return Estimates(backfit.model.coefficients(xy) / np.r_[1.0, backfit.model.design.scale], None, {})


def multiscale_statistics(backfit: Backfit) -> Statistics:
    """The statistics at the samples. For many samples there are no errors, and the effective parameters are NaN."""
    model, y = backfit.model, backfit.start.y
    estimates, parameters = multiscale_estimates(backfit, model.xy), np.full(model.z.shape[1], np.nan)
    if len(y) <= MOST_INFERENCE_SAMPLES:
        package = backfit.inference()
        estimates = Estimates(estimates.coefficients, package.bse / np.r_[1.0, model.design.scale], {})
        parameters = package.ENP_j
    fitted = (model.coefficients(model.xy) * model.z).sum(axis=1)
    goodness = Goodness.of("gaussian", y, fitted, parameters.sum(), len(y) - parameters.sum())
    return Statistics("gaussian", estimates, goodness, backfit.history[-1], parameters, global_fit(backfit.start))
