"""Closure of fields."""

from collections import Counter

import numpy as np

from ...core import job
from ...core.model.composition import CLIPPED, EMPTY, close_counting
from ...core.survey.description import Measurements
from ..base import Algorithm
from ..layers import Source
from ..outputs import TableOutput
from ..parameters import Fields
from ..run import Run
from ..table_input import read_table
from ..table_output import write_table
from .closure import CLIPPED_COUNT, EMPTY_COUNT, TOTAL

INPUT = Source("INPUT", "Table", "Any layer or table, such as a laboratory's file.")
FIELDS = Fields("FIELDS", "Parts", "Two or more fields in the same unit.")
OUTPUT = TableOutput("OUTPUT", "Closed parts", "The input rows, with a field <name>_closed for each part.")


class ClosureFields(Algorithm):
    """Rescales fields that are parts of a whole, such as sand, silt and clay, so that every row sums to a total.

    Negative parts are set to 0 first, and counted. A row where a part is missing, or none is above 0, gets no values.
    A non-detect such as '<0.5' counts as half its limit. The original fields are kept.
    """

    title = "Close fields to a total"
    keywords = "closure, normalise, composition, sand, silt, clay, sum to 100"
    inputs = (INPUT, FIELDS, TOTAL, OUTPUT, CLIPPED_COUNT, EMPTY_COUNT)

    def execute(self, run: Run) -> None:
        fields = run[FIELDS]
        table = read_table(run, INPUT.name, fields)
        parts = Measurements.of_fields(table, fields)
        counts: Counter[str] = Counter()
        closed = close_counting(np.array([part.values for part in parts]), run[TOTAL], counts)
        for phrase, count in (+counts).items():
            job.warn(f"{count:,} rows {phrase}.")
        columns = {f"{part.name}_closed": values for part, values in zip(parts, closed, strict=True)}
        write_table(run, OUTPUT.name, table, columns, title=f"{table.name} closed to {run[TOTAL]:g}")
        run[CLIPPED_COUNT], run[EMPTY_COUNT] = counts[CLIPPED], counts[EMPTY]
