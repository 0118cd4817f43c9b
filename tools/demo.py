"""Maps zinc on the Meuse flood plain through `qgis_process`."""

import json
import shlex
import tempfile
from pathlib import Path

from . import launch

MEUSE = launch.ROOT / "data" / "meuse"


def parameters(folder: Path) -> dict[str, object]:
    """The main job, with its outputs in `folder`."""
    return {
        "INPUT": MEUSE / "points.gpkg",
        "TARGET": "zinc",
        "COVARIATES": [MEUSE / "covariates" / f"{name}.tif" for name in ("dist", "ffreq", "soil")],
        "OUTPUT": folder / "zinc.tif",
        "OUTPUT_UNCERTAINTY": folder / "zinc_uncertainty.tif",
        "OUTPUT_REPORT": folder / "zinc.html",
    }


def main() -> None:
    job = parameters(launch.ROOT / "build" / "demo")
    print(shlex.join(launch.command_for("randomforestkriging", job)))
    with tempfile.TemporaryDirectory() as folder:
        results = json.loads(launch.run_command("randomforestkriging", job, launch.make_profile(Path(folder))))[
            "results"
        ]
    print(
        f"\nHeld out: RMSE {results['RMSE']:.0f} mg/kg, R2 {results['R2']:.2f}, from {results['SAMPLES_USED']} samples"
    )
    print(f"Map:    {results['OUTPUT']}\nReport: {results['OUTPUT_REPORT']}")


if __name__ == "__main__":
    main()
