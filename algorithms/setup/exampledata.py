from pathlib import Path
from typing import Any

from qgis import utils
from qgis.core import QgsProcessingParameterFolderDestination, QgsReferencedRectangle
from qgis.PyQt.QtCore import QTimer

from ...core import job
from ...core.example.folder import DATASETS, write_example
from ...core.example.watershed import SPECTRA
from ..base import Algorithm
from ..outputs import FileOutput
from ..parameters import Choices
from ..run import Run
from ..styles import Graduated, Style, apply_when_loaded


class FolderOutput(FileOutput):
    def define(self) -> Any:
        return QgsProcessingParameterFolderDestination(self.name)

    def files(self, run: Run) -> list[str]:
        return []


class BroughtIntoView(Graduated):
    """The two data sets lie 500 km apart, so QGIS's own zoom to all new layers would show two dots."""

    def apply(self, layer: Any) -> None:
        super().apply(layer)
        if utils.iface is not None:
            canvas, box, crs = utils.iface.mapCanvas(), layer.extent().buffered(300), layer.crs()
            QTimer.singleShot(
                500, lambda: canvas.setReferencedExtent(QgsReferencedRectangle(box, crs)) and canvas.refresh()
            )


# The files to load, lowest first, and their layers' names. Meuse's covariates are named after their layers.
LAYERS: dict[str, dict[str, tuple[str, Style | None]]] = {
    "meuse": {
        "area.gpkg": ("Meuse study area", None),
        **{f"covariates/{name}.tif": (name, None) for name in ("dist", "ffreq", "soil")},
        "points.gpkg": ("Meuse samples", BroughtIntoView("zinc", "risk")),
    },
    "synthetic_watershed": {
        **{f"{name}.tif": (f"synthetic {name}", None) for name in (*SPECTRA, "dem")},
        **{f"{name}.gpkg": (f"synthetic {name}", None) for name in ("rivers", "roads")},
        "samples.gpkg": ("synthetic samples", Graduated("clay")),
        "xrf.csv": ("synthetic XRF table", None),
    },
}
CHOSEN = Choices("DATASETS", "Data sets", "Each gets a folder of its name.", DATASETS, default=list(DATASETS))
OUTPUT = FolderOutput("OUTPUT", "Folder", "Nothing in it is overwritten: a second copy of a data set gets a number.")


class ExampleData(Algorithm):
    """Adds example data to the project: the Meuse heavy-metal survey, and a synthetic watershed.

    Meuse is real, and the quickest way to a first map: give Automatic map its samples, the target zinc and the
    rasters dist, ffreq and soil. Its README credits the people who collected it.

    The watershed is generated, and has every input that the five ready models take. Nothing in it was measured, so
    scores on it say nothing about real soils. No internet connection is needed.
    """

    title = "Example data"
    keywords = "sample data, demo, tutorial, Meuse, synthetic watershed, getting started"
    inputs = (CHOSEN, OUTPUT)

    def execute(self, run: Run) -> None:
        for dataset in run[CHOSEN]:
            folder = write_example(dataset, Path(run[OUTPUT]))
            job.log(f"{dataset} is in '{folder}'.")
            for order, (file, (name, style)) in enumerate(LAYERS[dataset].items()):
                details = run.context.LayerDetails(name, run.context.project(), OUTPUT.name)
                details.forceName = True
                details.groupName, details.layerSortKey = folder.name, order  # older QGIS ignores these two
                if style:
                    apply_when_loaded(details, style)
                run.context.addLayerToLoadOnCompletion(str(folder / file), details)
