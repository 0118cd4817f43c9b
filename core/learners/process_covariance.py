"""The covariance of a Gaussian process over location and covariates, and its most probable parameters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..libraries import scipy
from ..storable import storable
from .process_inputs import Inputs

# Variances are shares of the target's. This much noise keeps every matrix well conditioned.
LEAST_NOISE = 1e-4
MOST_ITERATIONS = 30

# Normal priors on the logarithms of the parameters: their medians, and the standard deviations of the logarithms.
NOISE = (0.15, 1.5)
GROUP_EFFECT = (0.05, 1.5)
LINEAR_IN_RANKS, LINEAR_IN_VALUES = (0.1, 1.5), (0.005, 2.0)
SIGNAL = (0.7, 1.5)
RANGE_ALONE, RANGE_JOINT = (0.3, 1.3), (1.0, 1.3)
LENGTH_ALONE, LENGTH_JOINT = (1.0, 0.8), (1.5, 0.8)
ANISOTROPY = (1.0, 0.35)
# A covariate's relevance shortens its length scale and widens its slope. Its prior is Student's t: covariates count
# about alike, unless the samples clearly single some out.
RELEVANCE, RELEVANCE_FREEDOM = (1.0, 0.5), 4


@dataclass(frozen=True)
class Form:
    """What one term of a covariance depends on. A `smooth` term is Matérn 3/2, the others are exponential."""

    place: bool
    covariates: bool
    smooth: bool = False


PLACE, COVARIATES, BOTH = Form(True, False), Form(False, True), Form(True, True)


@storable
@dataclass(frozen=True)
class Term:
    """`variance` times a correlation that falls with the distance between `features`."""

    variance: float
    smooth: bool
    plane: Floats | None
    scales: Floats | None

    def features(self, inputs: Inputs) -> Floats:
        """The sites in the space where this term's length scale is 1 in every direction."""
        parts = [] if self.plane is None else [inputs.place @ self.plane]
        return np.hstack(parts if self.scales is None else [*parts, inputs.ranks * self.scales])

    def correlation(self, distances: Floats) -> Floats:
        """The correlations at these distances."""
        decay = np.negative(distances)
        np.exp(decay, out=decay)
        if self.smooth:
            decay += decay * distances
        return decay


@storable
@dataclass(frozen=True)
class Covariance:
    """The sum of the terms, of straight lines, of a constant, of an effect shared by a group's rows, and of noise."""

    terms: tuple[Term, ...]
    linear: Floats
    group_effect: float
    noise: float

    def among(self, inputs: Inputs, groups: Integers) -> tuple[Floats, list[tuple[Floats, Floats, Floats]]]:
        """The matrix of some samples, and for each term its features, distances and correlations."""
        matrix = (self.linear * inputs.linear) @ inputs.linear.T
        matrix += 1
        if self.group_effect:
            matrix += self.group_effect * (groups[:, None] == groups)
        matrix.flat[:: len(matrix) + 1] += self.noise + LEAST_NOISE
        parts = []
        for term in self.terms:
            features = term.features(inputs)
            distances = scipy.spatial.distance.squareform(scipy.spatial.distance.pdist(features))
            parts.append((features, distances, term.correlation(distances)))
            matrix += term.variance * parts[-1][2]
        return matrix, parts


def inverse_root(matrix: Floats) -> Floats:
    """The upper triangle R for which R R' is the inverse of a covariance matrix."""
    return scipy.linalg.lapack.dtrtri(np.linalg.cholesky(matrix).T, overwrite_c=True)[0]


class Posterior:
    """The probability of a covariance's parameters, given blocks of (inputs, scores, groups) taken as independent.

    `sources` numbers the covariate behind each column: the columns of a class covariate share one length scale.
    """

    def __init__(
        self, forms: Sequence[Form], sources: Integers, blocks: Sequence[tuple[Inputs, Floats, Integers]]
    ) -> None:
        self.forms, self.sources, self.blocks = forms, sources, blocks
        self.grouped = any(len(np.unique(groups)) < len(groups) for _, _, groups in blocks)
        count = len(np.unique(sources))
        self.line_sources = np.append(sources, sources[blocks[0][0].numeric])
        self.of_values = np.arange(len(self.line_sources)) >= len(sources)
        by_rank, by_value = ((median / max(count, 1), sd) for median, sd in (LINEAR_IN_RANKS, LINEAR_IN_VALUES))
        priors = [NOISE, GROUP_EFFECT, by_rank, ANISOTROPY, ANISOTROPY, by_value]
        for form in forms:
            joint = form.place and form.covariates
            length = LENGTH_JOINT if joint else LENGTH_ALONE
            priors += [(SIGNAL[0] / len(forms), SIGNAL[1]), RANGE_JOINT if joint else RANGE_ALONE]
            priors += [(length[0] * max(count, 1) ** 0.5, length[1])]
        self.first_relevance = len(priors)
        medians, self.deviation = np.array(priors + [RELEVANCE] * count).T
        self.centre = np.log(medians)

    def covariance(self, parameters: Floats) -> Covariance:
        """The covariance with these parameters, which are in the order of the priors."""
        values = np.exp(parameters)
        stretch, shear = values[3], parameters[4]
        # Its determinant is 1, so the anisotropy changes the shape of the range and not its size.
        plane = np.array([[stretch, shear], [shear, (1 + shear**2) / stretch]])
        relevance = values[self.first_relevance :][self.sources]
        terms = []
        for form, (variance, reach, length) in zip(
            self.forms, values[6 : self.first_relevance].reshape(-1, 3), strict=True
        ):
            unit = 3**0.5 if form.smooth else 1.0
            scales = unit * relevance / length if form.covariates else None
            terms.append(Term(float(variance), form.smooth, unit * plane / reach if form.place else None, scales))
        linear = np.where(self.of_values, values[5], values[2]) * values[self.first_relevance :][self.line_sources] ** 2
        return Covariance(tuple(terms), linear, float(values[1] * self.grouped), float(values[0]))

    def cost(self, parameters: Floats) -> tuple[float, Floats]:
        """The negative log posterior, up to a constant, and its gradient."""
        pull = (parameters - self.centre) / self.deviation
        normal, heavy = np.split(pull, [self.first_relevance])
        tail = 1 + heavy**2 / RELEVANCE_FREEDOM
        cost = normal @ normal / 2 + (RELEVANCE_FREEDOM + 1) / 2 * np.log(tail).sum()
        gradient = np.append(normal, (1 + 1 / RELEVANCE_FREEDOM) * heavy / tail) / self.deviation
        covariance = self.covariance(parameters)
        for block in self.blocks:
            job.checkpoint()
            cost += self._add_block(covariance, parameters, gradient, *block)
        return cost, gradient

    def _add_block(
        self,
        covariance: Covariance,
        parameters: Floats,
        gradient: Floats,
        inputs: Inputs,
        scores: Floats,
        groups: Integers,
    ) -> float:
        matrix, parts = covariance.among(inputs, groups)
        # The cost changes by half the sum of `slope` times the change in the matrix.
        root = inverse_root(matrix)
        slope = root @ root.T
        weights = slope @ scores
        slope -= np.outer(weights, weights)
        gradient[0] += covariance.noise * np.trace(slope) / 2
        if self.grouped:
            gradient[1] += covariance.group_effect * slope[groups[:, None] == groups].sum() / 2
        by_line = covariance.linear * (slope @ inputs.linear * inputs.linear).sum(axis=0) / 2
        gradient[[2, 5]] += by_line[~self.of_values].sum(), by_line[self.of_values].sum()
        gradient[self.first_relevance :] += 2 * np.bincount(self.line_sources, by_line)
        stretch, shear = np.exp(parameters[3]), parameters[4]
        for index, (term, (features, distances, correlation)) in enumerate(zip(covariance.terms, parts, strict=True)):
            at = 6 + 3 * index
            gradient[at] += term.variance * np.vdot(slope, correlation) / 2
            # Minus the correlation's derivative, over the distance. Pairs at no distance move nothing.
            distances[distances < 1e-9] = np.inf
            correlation /= distances + 1 if term.smooth else distances
            correlation *= slope
            by_feature = term.variance * (correlation @ features - correlation.sum(axis=1)[:, None] * features)
            by_scale = (by_feature * features).sum(axis=0)
            if term.plane is not None:
                gradient[at + 1] -= by_scale[:2].sum()
                by_plane = inputs.place.T @ by_feature[:, :2] * term.plane[0, 0] / stretch
                gradient[3] += by_plane[0, 0] * stretch - by_plane[1, 1] * (1 + shear**2) / stretch
                gradient[4] += by_plane[0, 1] + by_plane[1, 0] + by_plane[1, 1] * 2 * shear / stretch
            if term.scales is not None:
                by_column = by_scale[-len(term.scales) :]
                gradient[at + 2] -= by_column.sum()
                gradient[self.first_relevance :] += np.bincount(self.sources, by_column)
        return float(scores @ weights / 2 - np.log(root.diagonal()).sum())

    def most_probable(self) -> Covariance:
        """The covariance at the posterior's mode."""
        steps = np.minimum(self.deviation, 1)
        rows = sum(len(scores) for _, scores, _ in self.blocks)

        def scaled(moves: Floats) -> tuple[float, Floats]:
            cost, gradient = self.cost(self.centre + moves * steps)
            # The offset makes the optimiser's relative tolerance an absolute one, of about 0.01 in log probability.
            return cost + 1e5, gradient * steps

        options = {"maxiter": MOST_ITERATIONS, "ftol": 1e-7 * max(rows / 300, 1)}
        bounds = [(-8, 6)] * len(steps)
        found = scipy.optimize.minimize(scaled, 0 * steps, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return self.covariance(self.centre + found.x * steps)
