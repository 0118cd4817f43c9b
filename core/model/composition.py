"""Parts of a whole. Arrays have the parts along their first axis."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ..arrays import Flags, Floats
from ..errors import InputError

WHOLE = 100.0
# Half of the 1 % to which texture is commonly reported.
ZERO_REPLACEMENT = 0.5
UNITS = {1.0: "fractions", 100.0: "per cent", 1000.0: "g/kg"}
DEFAULT_TOLERANCE = 10.0

CLIPPED = "had a negative part, which was set to 0 before closing"
EMPTY = "had no part above 0, and so have no value"
INCOMPLETE = "lacked one of the parts, and so have no value"


@dataclass(frozen=True)
class Closed:
    """Parts that sum to the total, NaN where a part is missing or none is positive; and where each rule applied."""

    parts: Floats
    clipped: Flags
    empty: Flags


def close(parts: Floats, total: float = WHOLE) -> Closed:
    """Set negative parts to 0, then rescale."""
    complete, closed = np.isfinite(parts).all(axis=0), np.maximum(parts, 0, dtype=float)
    sums = np.where(complete, closed.sum(axis=0), np.nan)
    closed /= np.where(sums > 0, sums, np.nan)
    closed *= total
    return Closed(closed, np.logical_and(complete, (parts < 0).any(axis=0)), sums == 0)


def in_per_cent(parts: Floats, tolerance: float = DEFAULT_TOLERANCE) -> tuple[Floats, Floats, str]:
    """Measured parts closed to 100, each row's sum in per cent of the whole, and the unit that this implies."""
    sums = parts.sum(axis=0)
    typical = float(np.median(sums[sums > 0])) if (sums > 0).any() else 0.0
    whole = min(UNITS, key=lambda unit: abs(np.log(max(typical, 1e-9) / unit)))
    if abs(typical / whole - 1) * 100 > tolerance + 1e-6:
        raise InputError(
            f"Sand, silt and clay typically sum to {typical:.4g}, which is not near 1, 100 or 1,000. Check that the "
            "three fields are the right ones, in one unit, and that none leaves out a sub-fraction such as fine sand."
        )
    return close(parts).parts, np.round(sums / whole * WHOLE, 6), UNITS[whole]


def without_zeros(parts: Floats) -> Floats:
    """Closed parts in which each 0 is `ZERO_REPLACEMENT` per cent, and the others keep their ratios."""
    parts = close(parts).parts
    zero = parts == 0
    return np.where(zero, ZERO_REPLACEMENT, parts * (1 - zero.sum(axis=0) * ZERO_REPLACEMENT / WHOLE))


def _contrasts(count: int) -> Floats:
    """Orthonormal rows, each of which sets one part against all those after it."""
    after = count - 1 - np.arange(count - 1)[:, None]
    return (np.eye(count - 1, count) * after - np.triu(np.ones((count - 1, count)), 1)) / np.sqrt(after * (after + 1))


def to_log_ratios(parts: Floats) -> Floats:
    """Isometric log-ratios: for texture, sand against silt and clay, then silt against clay."""
    return np.tensordot(_contrasts(len(parts)), np.log(without_zeros(parts)), 1)


def from_log_ratios(ratios: Floats) -> Floats:
    """The parts, in per cent."""
    logarithms = np.tensordot(_contrasts(len(ratios) + 1).T.astype(ratios.dtype), ratios, 1)
    parts = np.exp(logarithms - logarithms.max(axis=0))
    return parts * (WHOLE / parts.sum(axis=0))


def aitchison_distance(first: Floats, second: Floats) -> Floats:
    """The distance between compositions in log-ratios, zeros being replaced."""
    return np.linalg.norm(to_log_ratios(first) - to_log_ratios(second), axis=0)


def close_counting(parts: Floats, total: float, counts: Counter[str]) -> Floats:
    """Close, and add the special cases to `counts` under phrases that follow '12 cells ...'."""
    if len(parts) < 2:
        raise InputError("Closure needs two or more parts, such as sand, silt and clay.")
    if not total > 0:
        raise InputError("The total must be above 0.")
    closed, present = close(parts, total), np.isfinite(parts)
    counts[CLIPPED] += int(np.count_nonzero(closed.clipped))
    counts[EMPTY] += int(np.count_nonzero(closed.empty))
    counts[INCOMPLETE] += int(np.count_nonzero(present.any(axis=0) & ~present.all(axis=0)))
    return closed.parts
