"""Selection by linear algebra: variance inflation, and stepwise least squares.

A covariate is a block of columns, so that a class covariate enters or leaves whole.
"""

from collections.abc import Mapping

import numpy as np

from .. import job
from ..arrays import Floats
from ..libraries import scipy

VIF_LIMIT = 5.0
MOST_VIF_COLUMNS = 200
MOST_STEPS = 60
TINY = 1e-9
DETERMINED = 1e7  # a VIF that only `TINY` keeps finite


def basis(columns: Floats) -> Floats:
    """Orthonormal columns that span the centred ones: none for a constant, one fewer than a class covariate has."""
    varying = columns[:, np.ptp(columns, axis=0) > 0].astype(float)
    centred = varying - varying.mean(axis=0)
    return _span(centred / np.linalg.norm(centred, axis=0))


def _span(columns: Floats) -> Floats:
    if not columns.shape[1]:
        return columns
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, sizes**2 > TINY]


def inflation(blocks: Mapping[str, Floats]) -> dict[str, float]:
    """Each covariate's VIF beside all the others; infinite if it is constant or the others determine it.

    A class covariate has the generalised VIF to the power of 1 / its degrees of freedom.
    """
    bases = {name: span for name, block in blocks.items() if (span := basis(block)).shape[1]}
    scores = _inflation(bases) if bases else {}
    return {name: scores[name] if scores.get(name, np.inf) < DETERMINED else np.inf for name in blocks}


def _inflation(bases: Mapping[str, Floats]) -> dict[str, float]:
    design = np.hstack(list(bases.values()))
    inverse = np.linalg.inv(design.T @ design + TINY * np.eye(design.shape[1]))
    edges = np.cumsum([0, *(block.shape[1] for block in bases.values())])
    return {
        name: float(np.exp(np.linalg.slogdet(inverse[start:end, start:end])[1] / (end - start)))
        for name, start, end in zip(bases, edges, edges[1:], strict=False)
    }


def by_inflation(blocks: Mapping[str, Floats], keep: int | None) -> tuple[dict[str, float], list[str]]:
    """Drop the covariate with the highest VIF until all are below 5. Gives each one's last VIF, and those kept.

    Of more covariates than the samples can separate, the most independent are taken, and the rest have an infinite VIF.
    """
    bases = {name: basis(block) for name, block in blocks.items()}
    scores = dict.fromkeys(blocks, np.inf)
    kept = _separable({name: block for name, block in bases.items() if block.shape[1]})
    while kept:
        job.checkpoint()
        scores |= _inflation({name: bases[name] for name in kept})
        highest = max(scores[name] for name in kept)
        if highest < VIF_LIMIT and len(kept) <= (keep or len(kept)):
            break
        kept.remove(next(name for name in reversed(kept) if scores[name] >= highest * (1 - 1e-4)))  # of twins the later
    return scores, kept


def _separable(bases: Mapping[str, Floats]) -> list[str]:
    owners = [name for name, block in bases.items() for _ in block.T]
    most = min(MOST_VIF_COLUMNS, max((len(block) for block in bases.values()), default=0) - 1)
    if len(owners) <= most:
        return list(bases)
    pivots = scipy.linalg.qr(np.hstack(list(bases.values())), mode="r", pivoting=True)[1] if owners else []
    chosen = {owners[column] for column in pivots[:most]}
    return [name for name in bases if name in chosen]


def stepwise(blocks: Mapping[str, Floats], response: Floats, keep: int | None) -> tuple[dict[str, float], list[str]]:
    """Add or drop one covariate at a time while AICc falls. The (n, responses) `response` may be class indicators.

    Gives how far AICc is lower with each covariate than without it, beside the others kept, and those kept.
    """
    bases = {name: basis(block) for name, block in blocks.items()}
    y = basis(response)
    kept: list[str] = []
    gains: dict[str, float] = {}
    for step in range(MOST_STEPS + 1):
        job.checkpoint()
        current, additions = _criteria(bases, kept, [name for name in bases if name not in kept], y)
        gains = {name: current - criterion for name, criterion in additions.items()}
        gains |= {
            name: _criteria(bases, [other for other in kept if other != name], [], y)[0] - current for name in kept
        }
        best = max(additions, key=gains.__getitem__, default=None)
        worst = min(kept, key=gains.__getitem__, default=None)
        if step == MOST_STEPS:
            break
        if worst is not None and len(kept) > 1 and gains[worst] < 0:
            kept.remove(worst)
        elif best is not None and (gains[best] > 0 or not kept) and len(kept) != keep:
            kept.append(best)
        else:
            break
    return gains, kept


def _criteria(
    bases: Mapping[str, Floats], kept: list[str], candidates: list[str], y: Floats
) -> tuple[float, dict[str, float]]:
    """AICc of the kept covariates, and with each candidate added."""
    rows, responses = y.shape
    span = _span(np.hstack([y[:, :0], *(bases[name] for name in kept)]))
    residual = y - span @ (span.T @ y)
    squares = residual.T @ residual + TINY * np.eye(responses)

    def criterion(added: Floats) -> float:
        explained = added.T @ residual
        terms = 1 + span.shape[1] + added.shape[1]
        spare = max(rows - terms - responses - 1, TINY)
        penalty = rows * responses * (2 * terms + responses + 1) / spare
        return float(rows * np.linalg.slogdet(squares - explained.T @ explained)[1] + penalty)

    return criterion(y[:, :0]), {
        name: criterion(_span(bases[name] - span @ (span.T @ bases[name]))) for name in candidates
    }
