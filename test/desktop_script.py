"""Run inside the QGIS desktop by `test_desktop.py`: two dialogs at once, and one that is cancelled."""

import json
import os
import time
import traceback
from pathlib import Path

import processing
from qgis.core import QgsProcessing, QgsProject
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import QApplication
from qgis.utils import iface

FOLDER, MEUSE = Path(os.environ["SOILMAP_FOLDER"]), Path(os.environ["SOILMAP_MEUSE"])
ZINC = {"INPUT": str(MEUSE / "points.gpkg"), "TARGET": "zinc", "OUTPUT": QgsProcessing.TEMPORARY_OUTPUT}
COVARIATES = [str(MEUSE / "covariates" / f"{name}.tif") for name in ("dist", "ffreq", "soil")]
found = {}


def wait(condition):
    while not condition():
        QApplication.processEvents()
        time.sleep(0.01)


def start(algorithm, finished, **parameters):
    dialog = processing.createAlgorithmDialog(f"soilmap:{algorithm}", ZINC | parameters)
    dialog.algorithmFinished.connect(lambda successful, results: finished.append(successful))
    dialog.show()
    QApplication.processEvents()
    dialog.runButton().click()
    return dialog


def main():
    from processing.core.ProcessingResults import resultsList

    finished = []
    dialogs = [
        start("randomforestkriging", finished, COVARIATES=COVARIATES, OUTPUT_POINTS=QgsProcessing.TEMPORARY_OUTPUT),
        start("kriging", finished, TARGET="lead", CELL_SIZE=40),
    ]
    wait(lambda: len(finished) == 2 and all(dialog.runButton().isEnabled() for dialog in dialogs))
    found["finished"] = finished

    dialog = start("kriging", [], CELL_SIZE=0.25, VALIDATION="none", OUTPUT=str(FOLDER / "cancelled.tif"))
    wait(lambda: any(FOLDER.glob(".soilmap-*/cancelled.tif")))
    dialog.cancelButton().click()
    wait(dialog.runButton().isEnabled)

    layers = QgsProject.instance().mapLayers().values()
    found["layers"] = {layer.name(): layer.renderer().type() for layer in layers if layer.isSpatial()}
    found["reports"] = [result.filename for result in resultsList.getResults() if os.path.getsize(result.filename)]
    iface.mainWindow().grab().save(str(FOLDER / "desktop.png"))


def guarded():
    try:
        main()
    except Exception:
        found["error"] = traceback.format_exc()
    (FOLDER / "found.json").write_text(json.dumps(found))
    os._exit(0)


QTimer.singleShot(500, guarded)
