"""The scale on which a target is modelled, and the bounds of the property."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..errors import InputError, listing
from ..storable import require, storable

TRANSFORMS = {
    "none": "model the values as they are",
    "log": "for skewed concentrations",
    "sqrt": "for mild skew, or many zeros",
    "logit": "for shares between MINIMUM and MAXIMUM",
    "auto": "none, sqrt or log, whichever suits the skew",
}
# The skewness that `auto` leaves alone. The automatic ensemble evens out moderate skew itself, and better.
TOLERABLE_SKEW, TOLERABLE_TO_ENSEMBLE = 1.0, 4.0


@storable
@dataclass(frozen=True)
class Transform:
    """`offset` moves the bounds outwards before a logarithm is taken, when a sample lies on one."""

    kind: str
    minimum: float = -np.inf
    maximum: float = np.inf
    offset: float = 0.0

    def __post_init__(self) -> None:
        require(self.kind in TRANSFORMS and self.kind != "auto", "the transform is unknown")

    def forward(self, values: Floats) -> Floats:
        """Values at or beyond a bound that the scale cannot reach become infinite."""
        if self.kind == "none":
            return values
        above = np.maximum(values - (self.minimum - self.offset), 0)
        if self.kind == "sqrt":
            return np.sqrt(above)
        with np.errstate(divide="ignore"):
            below = np.maximum(self.maximum + self.offset - values, 0) if self.kind == "logit" else 1
            return np.log(above) - np.log(below)

    def backward(self, values: Floats) -> Floats:
        """In the target's units, and not yet clipped."""
        low = self.minimum - self.offset
        if self.kind == "sqrt":
            return low + np.maximum(values, 0) ** 2
        if self.kind == "log":
            return low + np.exp(np.minimum(values, 80))  # still finite as float32
        if self.kind == "logit":
            return low + (self.maximum + self.offset - low) * (0.5 + 0.5 * np.tanh(values / 2))
        return values

    def clip(self, values: Floats) -> Floats:
        return np.clip(values, self.minimum, self.maximum)


def fit_transform(
    kind: str, values: Floats, minimum: float | None, maximum: float | None, learner: str = ""
) -> Transform:
    """An unset minimum is 0 where no value is negative."""
    if kind not in TRANSFORMS:
        raise InputError(f"There is no transform '{kind}'. Choose one of {listing(TRANSFORMS)}.")
    low = minimum if minimum is not None else 0.0 if values.min() >= 0 else -np.inf
    high = np.inf if maximum is None else maximum
    if kind == "auto":
        return _least_skewed(values, low, high, TOLERABLE_TO_ENSEMBLE if learner == "automap" else TOLERABLE_SKEW)
    if kind != "none" and not np.isfinite(low):
        raise InputError(f"The {kind} transform cannot take a value of {values.min():g}. Set MINIMUM, or use none.")
    if kind == "logit" and maximum is None:
        raise InputError("The logit transform needs MAXIMUM, such as 100 for per cent.")
    if kind in ("none", "sqrt"):
        return Transform(kind, low, high)
    gaps = values - low if kind == "log" else np.minimum(values - low, high - values)
    inner = gaps[gaps > 0]
    if len(inner) == len(gaps):
        return Transform(kind, low, high)
    # Half the least gap is the custom, but one trace value would then put the zeros far below everything else.
    offset = max(inner.min() / 2, np.quantile(inner, 0.25) / 10) if len(inner) else 1.0
    return Transform(kind, low, high, float(offset))


def _least_skewed(values: Floats, low: float, high: float, tolerable: float) -> Transform:
    def skew(transform: Transform) -> float:
        scaled = transform.forward(values)
        return float(np.mean((scaled - scaled.mean()) ** 3) / (scaled.std() ** 3 or 1))

    plain = Transform("none", low, high)
    if not np.isfinite(low) or skew(plain) < tolerable:
        return plain
    root = Transform("sqrt", low, high)
    logarithm = fit_transform("log", values, low, high)
    return root if skew(root) < tolerable or abs(skew(logarithm)) > skew(root) else logarithm
