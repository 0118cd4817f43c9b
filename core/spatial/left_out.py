"""Leaving each group of rows out of a linear fit, in closed form."""

from collections.abc import Iterator

import numpy as np

from ..arrays import Floats, Integers


def groups_by_size(groups: Integers) -> Iterator[Integers]:
    """For each size of group, the (groups, members) rows, so that groups of one size are solved in one call."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    size = sizes[group]
    order = np.lexsort((group, size))
    for members in np.unique(size):
        yield order[size[order] == members].reshape(-1, members)


def errors_without_groups(precision: Floats, weights: Floats, groups: Integers) -> tuple[Floats, Floats]:
    """Each row's error and its variance when predicted from the other groups.

    `precision` is the inverse of the rows' covariance matrix, and `weights` is that times their values.
    """
    errors, variances = np.empty((2, len(groups)))
    for rows in groups_by_size(groups):
        inverse = np.linalg.inv(precision[rows[:, :, None], rows[:, None, :]])
        errors[rows] = np.einsum("gij,gj->gi", inverse, weights[rows])
        variances[rows] = np.einsum("gii->gi", inverse)
    return errors, variances
