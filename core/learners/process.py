"""Gaussian process regression: exact for small surveys, and blended from overlapping patches for large ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..spatial.left_out import errors_without_groups
from ..storable import require, storable
from .base import Training
from .process_covariance import LEAST_NOISE, Covariance, Form, Posterior, inverse_root
from .process_inputs import Inputs, Warp
from .process_terms import summed_terms

MOST_IN_PATCH = 1200
# Each half of a split keeps this share of the samples, and the halves are blended over the middle `BLEND` of them.
HALF, BLEND = 0.6, 0.1
# Beyond this many samples the likelihood is that of `BLOCKS` blocks: one spread over the survey, the others compact.
MOST_IN_LIKELIHOOD = 600
BLOCKS, BLOCK_SIZE = 5, 400
ROOTS_KEPT = 24


@storable
@dataclass(frozen=True)
class Patch:
    """Some of the samples. A site's share in it is the product of `ramps`, linear in its position and cut to 0-1."""

    rows: Integers
    ramps: Floats

    def share(self, position: Floats) -> tuple[Integers, Floats]:
        """The sites that have a share in this patch, and their shares. A site's shares in all patches sum to 1."""
        sites, shares = np.arange(len(position)), np.ones(len(position))
        for ramp in self.ramps:
            shares = shares * np.clip(position[sites] @ ramp[:-1] + ramp[-1], 0, 1)
            sites, shares = sites[shares > 0], shares[shares > 0]
        return sites, shares


def _position(inputs: Inputs) -> Floats:
    return inputs.place if inputs.place.shape[1] else inputs.ranks


def _patches(position: Floats, patch: Patch) -> Iterator[Patch]:
    """Halve a patch across its longest axis until the parts are small enough to solve."""
    if len(patch.rows) <= MOST_IN_PATCH:
        yield patch
        return
    points = position[patch.rows]
    centred = points - points.mean(axis=0)
    axis = centred[np.square(centred).sum(axis=1).argmax()]
    for _ in range(8):
        axis = centred.T @ (centred @ axis)
        axis /= np.linalg.norm(axis) or 1
    along = points @ axis
    low, high = np.quantile(along, [0.5 - BLEND / 2, 0.5 + BLEND / 2]) + np.array([-1e-6, 1e-6])
    order, kept = patch.rows[np.argsort(along, kind="stable")], round(HALF * len(along))
    for rows, ramp in ((order[:kept], np.append(-axis, high)), (order[-kept:], np.append(axis, -low))):
        yield from _patches(position, Patch(np.sort(rows), np.vstack([patch.ramps, ramp / (high - low)])))


@storable
@dataclass(frozen=True)
class Process:
    """A fitted process. `weights` are each patch's dual weights, and `error` the held-out variance of the scores."""

    covariance: Covariance
    warp: Warp
    samples: Inputs
    groups: Integers
    patches: tuple[Patch, ...]
    weights: tuple[Floats, ...]
    error: float

    def __post_init__(self) -> None:
        require(
            [len(patch.rows) for patch in self.patches] == [len(weights) for weights in self.weights]
            and all(0 < len(weights) <= MOST_IN_PATCH for weights in self.weights),
            "the patches of a Gaussian process do not match",
        )

    def predict(self, sites: Inputs) -> Floats:
        """(n,) expected values in the target's units."""
        scores = np.zeros(len(sites))
        for patch, weights in zip(self.patches, self.weights, strict=True):
            rows, shares = patch.share(_position(sites))
            if len(rows):
                scores[rows] += shares * self._mean(sites.take(rows), self.samples.take(patch.rows), weights)
        return self.warp.mean(scores, self.error)

    def variance(self, sites: Inputs) -> Floats:
        """(n,) variances of a new measurement's score."""
        variance = np.zeros(len(sites))
        for index, patch in enumerate(self.patches):
            rows, shares = patch.share(_position(sites))
            if len(rows):
                variance[rows] += shares * self._variance(sites.take(rows), index)
        return variance

    def _mean(self, sites: Inputs, samples: Inputs, weights: Floats) -> Floats:
        mean = weights.sum() + sites.linear @ (self.covariance.linear * (weights @ samples.linear))
        single = weights.astype(np.float32)
        for block, curved in summed_terms(self.covariance.terms, sites, samples):
            mean[block] += single @ curved
        return mean

    def _between(self, sites: Inputs, samples: Inputs) -> Iterator[tuple[slice, Floats]]:
        """The (sites, samples) covariances, for blocks of sites."""
        lines = np.vstack([sites.linear.T, np.ones(len(sites))]).astype(np.float32)
        slopes = np.column_stack([self.covariance.linear * samples.linear, np.ones(len(samples))]).astype(np.float32)
        for block, curved in summed_terms(self.covariance.terms, sites, samples):
            curved += slopes @ lines[:, block]
            yield block, curved.T

    @property
    def _nugget(self) -> float:
        return self.covariance.noise + self.covariance.group_effect + LEAST_NOISE

    @cached_property
    def _roots(self) -> dict[int, Floats]:
        return {}

    def _root(self, index: int) -> Floats:
        """The upper triangle R for which R R' is the inverse of a patch's matrix. Only a few are kept at a time."""
        root, rows = self._roots.get(index), self.patches[index].rows
        if root is None:
            matrix = self.covariance.among(self.samples.take(rows), self.groups[rows])[0]
            root = np.ascontiguousarray(inverse_root(matrix), np.float32)
            for oldest in list(self._roots)[:-ROOTS_KEPT]:
                self._roots.pop(oldest, None)
            self._roots[index] = root
        return root

    def _variance(self, sites: Inputs, index: int) -> Floats:
        covariance, root = self.covariance, self._root(index)
        variance = 1 + sites.linear**2 @ covariance.linear + sum(term.variance for term in covariance.terms)
        for block, between in self._between(sites, self.samples.take(self.patches[index].rows)):
            for columns in job.blocks(len(root), 256):
                whitened = between[:, : columns.stop] @ root[: columns.stop, columns]
                variance[block] -= np.einsum("ij,ij->i", whitened, whitened)
        return np.maximum(variance, 0) + self._nugget

    def variance_of_sum(self, sites: Inputs, weights: Floats) -> float:
        """The variance of a weighted sum of new measurements' scores, at up to a few thousand sites."""
        deviations, parts = [], []
        for index, patch in enumerate(self.patches):
            rows, shares = patch.share(_position(sites))
            if len(rows):
                own, part = sites.take(rows), shares * weights[rows]
                blocks = self._between(own, self.samples.take(patch.rows))
                explained = sum(part[block] @ between for block, between in blocks) @ self._root(index)
                shared = sum(part[block] @ (between @ part) for block, between in self._between(own, own))
                prior = shared + self._nugget * part @ part
                deviations.append(np.sqrt(max(float(prior - explained @ explained), 0)))
                parts.append(np.bincount(rows, part, len(sites)) / (np.linalg.norm(part) or 1))
        # Two patches err alike as far as they speak for the same sites.
        return float(np.sum((np.array(deviations) @ np.array(parts)) ** 2))


def fit_process(
    training: Training, inputs: Inputs, forms: Sequence[Form], bend: float
) -> tuple[Process, Floats, Floats]:
    """The process, and for each sample the prediction and the score's variance without the sample's group.

    `bend` is the strength of the target's `Warp`. Terms lose what the samples lack, coordinates or covariates.
    """
    y, groups, seed = np.asarray(training.y, float), training.groups, training.seed
    warp, sources = Warp.of(y, bend), np.unique(training.sources, return_inverse=True)[1]
    has_place, has_covariates = inputs.place.shape[1] > 0, inputs.ranks.shape[1] > 0
    left = (Form(form.place and has_place, form.covariates and has_covariates, form.smooth) for form in forms)
    forms = [form for form in dict.fromkeys(left) if form.place or form.covariates]
    scores = warp.forward(y)
    blocks = [(inputs.take(rows), scores[rows], groups[rows]) for rows in _likelihood_blocks(inputs, seed)]
    covariance = Posterior(forms, sources, blocks).most_probable()
    position = _position(inputs)
    patches = tuple(_patches(position, Patch(np.arange(len(y)), np.empty((0, position.shape[1] + 1)))))

    weights, sums = [], np.zeros((3, len(y)))
    for patch in patches:
        job.checkpoint()
        root = inverse_root(covariance.among(inputs.take(patch.rows), groups[patch.rows])[0])
        inverse = root @ root.T
        weights.append(inverse @ scores[patch.rows])
        errors, variances = errors_without_groups(inverse, weights[-1], groups[patch.rows])
        rows, shares = patch.share(position[patch.rows])
        sums[:, patch.rows[rows]] += shares * np.array([errors[rows], variances[rows], np.ones(len(rows))])
    errors, variances = sums[:2] / sums[2]
    error = float(np.mean(errors**2))
    process = Process(covariance, warp, inputs, groups, patches, tuple(weights), error)
    return process, warp.mean(scores - errors, error), variances


def _likelihood_blocks(inputs: Inputs, seed: int) -> list[Integers]:
    if len(inputs) <= MOST_IN_LIKELIHOOD:
        return [np.arange(len(inputs))]
    position, free = _position(inputs), np.random.default_rng(seed).permutation(len(inputs))
    count = min(BLOCKS, -(-len(inputs) // BLOCK_SIZE))
    size = min(BLOCK_SIZE, len(inputs) // count)
    blocks: list[Integers] = [free[:size]]
    free = free[size:]
    for _ in range(count - 1):
        nearest = np.argsort(np.square(position[free] - position[free[0]]).sum(axis=1), kind="stable")[:size]
        blocks.append(free[nearest])
        free = np.delete(free, nearest)
    return blocks
