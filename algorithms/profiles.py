"""The parameters that describe horizons and depth intervals."""

from collections.abc import Sequence

from ..core.survey.horizons import CENTIMETRES, GLOBAL_SOIL_MAP, Horizons, find_horizons
from ..core.tables.table import Table
from .layers import Source
from .parameters import Choice, Field, Text
from .run import Run

HORIZONS = Source("INPUT", "Horizons", "A layer or a table with a row for each horizon or sampled layer.")
PROFILE = Field(
    "GROUP_FIELD",
    "Profile field",
    "Names each profile. Unset, the rows at one location are a profile, unless a depth occurs twice there.",
    optional=True,
)
TOP = Field(
    "TOP_FIELD",
    "Top of the horizon",
    "Its depth, or a range such as 0-30. Unset, a field called top, upper or depth.",
    optional=True,
)
BOTTOM = Field("BOTTOM_FIELD", "Bottom of the horizon", "Unset, a field called bottom or lower.", optional=True)
DEPTHS = Text(
    "DEPTHS",
    "Depth intervals (cm)",
    "Ranges such as 0-30, 30-60, or boundaries such as 0, 30, 60. The default is GlobalSoilMap's.",
    default=GLOBAL_SOIL_MAP,
)
DEPTH_UNIT = Choice(
    "DEPTH_UNIT",
    "Unit of the depth fields",
    "The intervals are always in centimetres.",
    {"auto": "the unit in the field's name, else cm, or m where every depth is under 5"}
    | dict.fromkeys(CENTIMETRES, ""),
    default="auto",
    advanced=True,
)
DEPTH_FIELDS: Sequence[Field] = (PROFILE, TOP, BOTTOM)


def read_horizons(run: Run, table: Table) -> Horizons:
    return find_horizons(table, run[PROFILE], run[TOP], run[BOTTOM], run[DEPTH_UNIT])
