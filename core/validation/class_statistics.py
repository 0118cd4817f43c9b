"""How each covariate differs between classes."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Integers
from ..data import Samples
from ..libraries import scipy
from ..model.class_labels import class_numbers, ordered_labels
from ..spatial.moran import false_discovery


@dataclass(frozen=True)
class ClassStatistics:
    """`means` and `deviations` are (classes, covariates), over the samples.

    The tests compare `units`: the mean of each group within a class, as a profile's horizons are not independent.
    `f` and `anova` are one-way ANOVA's statistic and p-value, and `kruskal` is the Kruskal-Wallis p-value. Both
    p-values are adjusted for the number of covariates (Benjamini and Hochberg), and are NaN where there is no test.
    """

    labels: tuple[str, ...]
    names: tuple[str, ...]
    means: Floats
    deviations: Floats
    units: int
    f: Floats
    anova: Floats
    kruskal: Floats


def class_statistics(samples: Samples) -> ClassStatistics | None:
    """The statistics of the numeric covariates, or None if there is none."""
    names = tuple(name for name in samples.sites.columns if name not in samples.categorical)
    if not names:
        return None
    x = np.column_stack([samples.sites.columns[name] for name in names]).astype(float)
    labels = ordered_labels(samples.target)
    classes = class_numbers(samples.target, labels)
    means, sizes = _means(x, classes), np.bincount(classes)[:, None]
    variances = _means((x - means[classes]) ** 2, classes) * sizes / np.where(sizes > 1, sizes - 1, np.nan)

    _, first, unit = np.unique(samples.groups * len(labels) + classes, return_index=True, return_inverse=True)
    values, between, within = _means(x, unit), len(labels) - 1, len(first) - len(labels)
    explained = _explained_share(values, classes[first])
    with np.errstate(divide="ignore", invalid="ignore"):
        f = explained / (1 - explained) * within / between if within else np.full(len(names), np.nan)
    # Kruskal and Wallis's statistic, with its correction for ties, is the explained share of the ranks times n - 1.
    h = (len(first) - 1) * _explained_share(scipy.stats.rankdata(values, axis=0), classes[first])
    anova, kruskal = scipy.stats.f.sf(f, between, within), scipy.stats.chi2.sf(h, between)
    return ClassStatistics(
        labels, names, means, np.sqrt(variances), len(first), f, false_discovery(anova), false_discovery(kruskal)
    )


def _means(x: Floats, member: Integers) -> Floats:
    sums = np.zeros((member.max() + 1, x.shape[1]))
    np.add.at(sums, member, x)
    return sums / np.bincount(member)[:, None]


def _explained_share(x: Floats, classes: Integers) -> Floats:
    centred = x - x.mean(axis=0)
    varies = np.ptp(x, axis=0) > 1e-12 * np.abs(x).max(axis=0)
    return np.minimum(
        np.bincount(classes) @ _means(centred, classes) ** 2 / np.where(varies, (centred**2).sum(axis=0), np.nan), 1
    )
