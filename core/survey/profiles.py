"""Finds the profiles of a table that has no locations to tell them by."""

import re
from collections.abc import Collection

import numpy as np

from .. import job
from ..tables.table import Table, name_key

PROFILE_NAME = re.compile(r"(soil ?)?(profile?|pedon|pit|borehole|core)( ?(id|no|nr|num|number|code|key|name)\.?)?")
FEWEST_PROFILES = 3


def profile_field(table: Table, targets: Collection[str]) -> str:
    """The field, other than a target, whose name says that it numbers profiles and whose values repeat; else ''.

    Split between folds, a profile's horizons would be recognised by each other, and the score would flatter.
    """
    taken = {table.find(name) for name in targets}
    for name in table.columns:
        if name not in taken and PROFILE_NAME.fullmatch(name_key(name)):
            labels = table.labels(name)
            if FEWEST_PROFILES <= len(np.unique(labels[labels != ""])) < np.sum(labels != ""):
                job.log(
                    f"Rows with the same '{name}' are held out together. To split them, choose another GROUP_FIELD, "
                    "or a VALIDATION other than auto."
                )
                return name
    return ""
