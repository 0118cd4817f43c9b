"""Ways to split samples for validation. A group of rows is never split."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .. import job
from ..arrays import Array, Floats, Integers
from ..data import Samples, label_of
from ..errors import InputError, listing
from ..libraries import scipy
from ..model.recipe import DEFAULT_SEED
from .knndm import hull_points, match_distances

SCHEMES = {
    "auto": "knndm where the samples have locations, else stratified",
    "none": "no validation",
    "random": "random folds",
    "stratified": "folds that each span the target, or STRATIFY_BY",
    "blocks": "square blocks dealt into folds",
    "clusters": "one cluster of locations a fold",
    "knndm": "folds as far from the training samples as the map's cells are",
    "loo": "leave one location or group out",
    "holdout": "one random test set",
    "field": "the folds in FOLD_FIELD",
    "independent": "the samples of VALIDATION_INPUT",
}
MOST_FOLDS = 2000
TEN_FOLDS_UP_TO = 500  # groups; above, five folds lose little and take half the time


@dataclass(frozen=True)
class FoldSettings:
    """`labels` are the fold field's, '' for a row that only trains; `strata` default to the target.

    `map_xy` are points spread over the map, in metres. `block_size` is in metres, and `test_share` from 0 to 1.
    """

    scheme: str = "auto"
    count: int | None = None
    seed: int = DEFAULT_SEED
    labels: Array | None = None
    strata: Array | None = None
    map_xy: Floats | None = None
    block_size: float | None = None
    test_share: float = 0.2
    independent: Samples | None = None


@dataclass(frozen=True)
class Folds:
    """`number` is each row's fold from 0, or -1 if it is never held out. `description` completes 'Validated by ...'."""

    scheme: str
    description: str
    number: Integers
    names: tuple[str, ...] = ()
    independent: Samples | None = None
    remarks: tuple[str, ...] = field(default=())

    @property
    def count(self) -> int:
        return 1 if self.independent is not None else int(self.number.max()) + 1

    def tested(self, samples: Samples) -> Samples:
        """The samples that held-out rows are counted in: these, or the independent ones."""
        return samples if self.independent is None else self.independent

    def split(self, samples: Samples, fold: int) -> tuple[Samples, Integers]:
        """A fold's training samples, and its held-out rows of `tested(samples)`."""
        if self.independent is not None:
            return samples, np.arange(len(self.independent))
        return samples.take(self.number != fold), np.flatnonzero(self.number == fold)

    def label(self, numbers: Integers) -> Array:
        """Folds as users see them: the fold field's own values, else numbers from 1."""
        if not self.names:
            return numbers + 1
        names = np.array(self.names)
        return (names.astype(int) if all(name.isdecimal() and len(name) < 10 for name in self.names) else names)[
            numbers
        ]


class _Splitter:
    """Each scheme gives a fold for each group."""

    def __init__(self, samples: Samples, settings: FoldSettings) -> None:
        self.samples, self.settings = samples, settings
        _, self.first, self.group = np.unique(samples.groups, return_index=True, return_inverse=True)
        self.size = len(self.first)
        self.count = min(settings.count or (10 if self.size <= TEN_FOLDS_UP_TO else 5), self.size)
        self.random = np.random.default_rng(settings.seed)
        self.names: tuple[str, ...] = ()
        self.remarks: list[str] = []

    def _means(self, values: Floats) -> Floats:
        return np.bincount(self.group, values) / np.bincount(self.group)

    def _xy(self) -> Floats:
        if self.samples.sites.xy is None:
            raise InputError(f"VALIDATION '{self.settings.scheme}' needs locations. Use stratified, or set X_FIELD.")
        return self.samples.sites.xy

    def _centres(self) -> Floats:
        return np.column_stack([self._means(axis) for axis in (self._xy() - self._xy().mean(axis=0)).T])

    def random_folds(self) -> tuple[Integers, str]:
        return self.random.permutation(self.size) % self.count, f"{self.count} random folds"

    def _dealt(self, count: int) -> Integers:
        """Deal the groups out in order of their stratum, in rounds whose order is drawn anew."""
        strata = self.samples.target if self.settings.strata is None else self.settings.strata
        strata = strata[:, -1] if strata.ndim == 2 else strata
        is_class = strata.dtype.kind in "OUS"
        keys = np.unique(strata, return_inverse=True)[1][self.first] if is_class else self._means(strata)
        order = np.lexsort((self.random.random(self.size), keys))
        rounds = np.tile(np.arange(count), (-(-self.size // count), 1))
        folds = np.empty(self.size, int)
        # For classes the order stays, so that a rare one that straddles two rounds still lands in different folds.
        folds[order] = (rounds if is_class else self.random.permuted(rounds, axis=1)).ravel()[: self.size]
        return folds

    def stratified(self) -> tuple[Integers, str]:
        return self._dealt(self.count), f"{self.count} stratified folds"

    def holdout(self) -> tuple[Integers, str]:
        tested = int(np.clip(round(self.size * self.settings.test_share), 1, self.size - 2))
        folds = np.where(self.random.permutation(self.size) < tested, 0, -1)
        return folds, f"holding out a random {tested / self.size:.0%} of the samples"

    def loo(self) -> tuple[Integers, str]:
        return np.arange(self.size), "leaving out one location or group at a time"

    def blocks(self) -> tuple[Integers, str]:
        centres = self._centres() - self._centres().min(axis=0)
        side = self.settings.block_size or float(centres.max()) or 1.0
        while True:
            block = np.unique(centres // side @ [1, 1j], return_inverse=True)[1]
            if self.settings.block_size or block.max() + 1 >= min(3 * self.count, self.size) or side < 1e-3:
                break
            side *= 0.9
        if block.max() == 0:
            raise InputError(f"With a BLOCK_SIZE of {side:g} m all samples lie in one block. Make it smaller.")
        count = min(self.count, block.max() + 1)
        return (self.random.permutation(block.max() + 1) % count)[block], f"{count} folds of {side:,.0f} m blocks"

    def clusters(self) -> tuple[Integers, str]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # an empty cluster only means one fold fewer
            folds = scipy.cluster.vq.kmeans2(self._centres(), self.count, 30, minit="++", seed=self.settings.seed)[1]
        return folds, f"{len(np.unique(folds))} clusters of locations"

    def knndm(self) -> tuple[Integers, str]:
        xy, map_xy = self._xy(), self.settings.map_xy
        area = "the map's cells" if map_xy is not None and len(map_xy) else "the area within the samples"
        targets = map_xy if map_xy is not None and len(map_xy) else hull_points(xy, self.random)
        match = match_distances(xy, self.group, self._centres(), targets, self.random_folds()[0], self.random)
        self.remarks.append(
            f"The median distance to the nearest training sample is {match.held_out:,.0f} m for held-out samples and "
            f"{match.mapped:,.0f} m for {area}."
        )
        if match.mapped > 2 * match.held_out:
            self.remarks.append(
                "Much of the map lies further from the samples than any fold can test: expect larger errors there."
            )
        kind = "spatial" if match.clustered else "random"
        return match.folds, f"{len(np.unique(match.folds))} {kind} folds matched to {area} (kNNDM)"

    def field(self) -> tuple[Integers, str]:
        if self.settings.labels is None:
            raise InputError("VALIDATION 'field' needs FOLD_FIELD.")
        labels = np.array([label_of(label) for label in self.settings.labels])
        if moved := int((labels != labels[self.first][self.group]).sum()):
            self.remarks.append(f"{moved:,} rows joined the fold of the first row of their location or group.")
            job.warn(self.remarks[-1])
        self.names = tuple(sorted(set(labels[self.first].tolist()) - {""}, key=lambda name: (len(name), name)))
        if len(set(labels[self.first].tolist())) < 2:
            raise InputError("FOLD_FIELD must have at least two different values. Rows where it is empty only train.")
        numbers = {name: number for number, name in enumerate(self.names)}
        return np.array([numbers.get(label, -1) for label in labels[self.first]]), f"the {len(self.names)} given folds"


def make_folds(samples: Samples, settings: FoldSettings) -> Folds | None:
    """The folds of a scheme; None for `none`, and for `auto` on too few samples."""
    scheme = settings.scheme
    if scheme not in SCHEMES:
        raise InputError(f"There is no validation '{scheme}'. Choose one of {listing(SCHEMES)}.")
    if scheme == "none":
        return None
    if scheme == "auto":
        spatial = "stratified" if samples.sites.xy is None or settings.strata is not None else "knndm"
        scheme = "independent" if settings.independent else "field" if settings.labels is not None else spatial
    if scheme == "independent":
        if settings.independent is None:
            raise InputError("VALIDATION 'independent' needs VALIDATION_INPUT.")
        description = f"{len(settings.independent):,} independent samples"
        return Folds(scheme, description, np.full(len(samples), -1), independent=settings.independent)
    splitter = _Splitter(samples, settings)
    if splitter.size < 3:
        if settings.scheme != "auto":
            raise InputError("Validation needs at least three locations or groups. Set VALIDATION to none.")
        job.warn("With fewer than three locations or groups, nothing can be validated.")
        return None
    method: Callable[[], tuple[Integers, str]] = getattr(splitter, "random_folds" if scheme == "random" else scheme)
    folds, description = method()
    folds[folds >= 0] = np.unique(folds[folds >= 0], return_inverse=True)[1]
    if folds.max() >= MOST_FOLDS:
        raise InputError(
            f"{folds.max() + 1:,} folds would each refit the model; the limit is {MOST_FOLDS:,}. Use fewer."
        )
    return Folds(scheme, description, folds[splitter.group], splitter.names, remarks=tuple(splitter.remarks))
