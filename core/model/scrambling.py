"""Permutation importance: how a loss rises when one covariate takes the values of other rows."""

from collections.abc import Callable, Sequence

import numpy as np

from .. import job
from ..arrays import Floats, Integers

BATCH_VALUES = 2_000_000


def covariate_columns(sources: Sequence[str]) -> dict[str, Integers]:
    """The columns of each covariate: several for one of classes."""
    columns: dict[str, list[int]] = {}
    for column, source in enumerate(sources):
        columns.setdefault(source, []).append(column)
    return {name: np.array(numbers) for name, numbers in columns.items()}


def scrambling_rises(
    predict: Callable[[Floats, Floats | None], Floats],
    x: Floats,
    xy: Floats | None,
    observed: Floats,
    donors: Floats,
    sources: Sequence[str],
) -> dict[str, Floats]:
    """The rise in each output's mean squared error as each covariate of `x` takes the values in `donors`.

    `observed` is (n,) or (n, outputs). For classes as 0 and 1, the squared errors add up to the Brier score.
    """

    def losses(copies: Floats) -> Floats:
        job.checkpoint()
        places = None if xy is None else np.tile(xy, (len(copies), 1))
        predicted = predict(copies.reshape(-1, x.shape[1]), places).reshape(len(copies), len(x), -1)
        return ((predicted - observed.reshape(len(x), -1)) ** 2).mean(axis=1)

    owned = covariate_columns(sources)
    blocks, scrambled = list(owned.values()), []
    for batch in job.blocks(len(blocks), max(BATCH_VALUES // x.size, 1)):
        copies = np.tile(x, (len(blocks[batch]), 1, 1))
        for copy, columns in zip(copies, blocks[batch], strict=True):
            copy[:, columns] = donors[:, columns]
        scrambled.append(losses(copies))
    return dict(zip(owned, np.concatenate(scrambled) - losses(x[None]), strict=True))
