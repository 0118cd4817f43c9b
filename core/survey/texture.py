"""Measured sand, silt and clay, made fit to model."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from ..model.composition import WHOLE, in_per_cent
from ..tables.table import name_key
from .accounting import Accounting
from .assembly import TargetSettings


def texture_target(fields: Sequence[str], tolerance: float) -> TargetSettings:
    """The three fields as a composition in per cent. Rows whose sum is over `tolerance` per cent off are left out."""
    if len({name_key(field) for field in fields}) < len(fields):
        raise InputError("SAND, SILT and CLAY must be three different fields.")
    return TargetSettings(fields, screen=partial(_screen, tolerance))


def _screen(tolerance: float, values: Floats, accounting: Accounting) -> Floats:
    if not accounting.used.any():
        return values
    closed, sums, unit = in_per_cent(values.T, tolerance)
    miss = np.abs(sums - WHOLE)
    accounting.leave_out(values.min(axis=1) < 0, "a negative fraction")
    accounting.leave_out((miss > tolerance) | (sums == 0), f"fractions that miss their total by over {tolerance:g} %")
    accounting.note(
        f"The fractions are read as {unit}, and each row is rescaled to 100. "
        f"Of those kept, {np.sum(accounting.used & (miss > 1)):,} missed their total by over 1 %."
    )
    return closed.T
