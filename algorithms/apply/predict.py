import os
from contextlib import ExitStack
from dataclasses import replace

from ...core.errors import InputError
from ...core.model.storage import load_model
from ...core.raster.cluster import connect
from ...core.raster.journal import journal_beside
from ...core.survey import application
from .. import maps, reading, shared
from ..base import Algorithm
from ..maps import OFF, MapOutput
from ..outputs import RasterOutput
from ..parameters import Text
from ..run import Run
from ..styles import Ramp

INPUT = replace(
    shared.INPUT,
    label="Samples of another region",
    help="Rebuilds the model's spatial variables and kriged residuals from these samples. The learner stays as it is.",
    **shared.EXTRA,
)
TARGET = replace(
    shared.TARGET, label="Their measured field", help="Unset, the field that the model was fitted to.", **shared.EXTRA
)
SCHEDULER = Text(
    "SCHEDULER",
    "Dask scheduler",
    "An address such as tcp://host:8786, to map on a cluster whose workers see the covariates at the same paths.",
    **shared.EXTRA,
)
OUTPUT_CLASSES = RasterOutput(
    "OUTPUT_CLASSES", "Texture classes", "From a texture model that has a silt limit.", advanced=True, **OFF
)
OUTPUT_PROBABILITIES = RasterOutput(
    "OUTPUT_PROBABILITIES", "Class probabilities", "From a model of classes: a band for each.", advanced=True, **OFF
)
MAPS = maps.PROPERTY_MAPS | {
    "classes": MapOutput(OUTPUT_CLASSES, "classes"),
    "probabilities": MapOutput(OUTPUT_PROBABILITIES, "probabilities", Ramp(limits=(0, 1))),
}


class Predict(Algorithm):
    """Makes a map from a saved model, on any grid, without fitting again.

    Choose it to map at a finer cell size, over another area, or on a cluster. Covariates are matched by name, in any
    order. If a long run is killed, start it again with the same settings: it carries on from its finished tiles.
    """

    title = "Predict a map"
    keywords = "apply, saved model, soilmodel, raster, resume, Dask, cluster"
    inputs = (
        *(maps.MODEL, shared.COVARIATES, shared.MASK, *shared.GRID_OPTIONS, shared.CONFIDENCE, shared.THRESHOLD),
        *(INPUT, TARGET, *shared.LOCATION, SCHEDULER, *(each.parameter for each in MAPS.values())),
    )

    def execute(self, run: Run) -> None:
        saved = load_model(run[maps.MODEL])
        products = saved.model.products()
        offered = {key: each for key, each in MAPS.items() if key in products}
        if "prediction" not in products:
            offered["classes"] = MapOutput(maps.OUTPUT, "classes")
        others = [
            each.parameter for each in MAPS.values() if each.parameter not in [o.parameter for o in offered.values()]
        ]
        maps.do_without(run, others, f"a model from '{saved.algorithm}' does not give it")
        wanted = maps.wanted_maps(run, offered)
        if not wanted:
            raise InputError("No output is set. Give OUTPUT a file name.")
        # Workers have another working folder.
        bands = [
            replace(b, path=os.path.abspath(b.path)) if os.path.exists(b.path) else b for b in run[shared.COVARIATES]
        ]
        stack = application.stack_for(saved, bands, reading.read_grid(run))
        if run[INPUT]:
            saved = application.for_region(saved, reading.read_located(run), run[TARGET], stack)
        application.check_region(saved, stack)
        stamp = application.fingerprint(run[maps.MODEL], stack, reading.read_request(run), list(wanted), saved.sketch)
        with ExitStack() as held:
            executor = held.enter_context(connect(run[SCHEDULER])) if run[SCHEDULER] else None
            journal = held.enter_context(journal_beside([run[each.parameter] for each in wanted.values()], stamp))
            maps.write_maps(run, saved, stack, offered, executor, journal)
