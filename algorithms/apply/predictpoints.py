from dataclasses import replace

from ...core.model.storage import load_model
from ...core.raster import find_band
from ...core.survey.application import predict_table
from .. import maps, reading, shared
from ..base import Algorithm
from ..outputs import TableOutput
from ..run import Run
from ..styles import Categorised, Graduated
from ..table_output import write_table

INPUT = replace(
    shared.INPUT, label="Points", help="A layer or table of the places, or laboratory samples, to predict for."
)
OUTPUT = TableOutput("OUTPUT", "Predictions", "The input rows with the model's predictions, limits and a status.")


class PredictPoints(Algorithm):
    """Applies a saved model to points, or to the rows of a table.

    Each covariate is taken from the raster of that name or, failing that, from the field of that name, so a model
    fitted on laboratory values needs no rasters. A row that lacks a covariate stays empty, and its status says why.
    """

    title = "Predict at points"
    keywords = "apply, saved model, soilmodel, table, pedotransfer"
    inputs = (maps.MODEL, INPUT, shared.COVARIATES, *shared.LOCATION, shared.CONFIDENCE, shared.THRESHOLD, OUTPUT)

    def execute(self, run: Run) -> None:
        saved = load_model(run[maps.MODEL])
        needs_fields = any(find_band(name, run[shared.COVARIATES]) is None for name in saved.model.covariates)
        table = reading.read_located(run, fields=None if needs_fields else ())
        columns = predict_table(saved, table, run[shared.COVARIATES], reading.read_request(run))
        first = next(iter(columns))
        style = Graduated(first) if columns[first].dtype.kind == "f" else Categorised(first)
        write_table(run, OUTPUT.name, table, columns, style, f"{', '.join(saved.targets)} predictions")
