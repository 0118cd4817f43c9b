import platform

import numpy as np
from qgis.core import Qgis

from ...core import job
from ...core.libraries import osgeo
from ...core.packages import declared_packages
from ...core.tables.table import Table
from ..base import Algorithm
from ..outputs import TableOutput, TextResult
from ..run import Run
from ..table_output import write_table

OUTPUT = TableOutput(
    "OUTPUT", "Packages", "A row for each package: its state, version and use.", optional=True, geometry="none"
)
MISSING = TextResult("MISSING", "Packages that cannot be used", "Comma-separated names; empty when all is well.")


class CheckSetup(Algorithm):
    """Shows which of the Python packages that the toolbox uses are present, and what each missing one would unlock.

    Run it after installing the plugin or upgrading QGIS, and copy its log into any bug report. It changes nothing.
    """

    title = "Check set-up"
    keywords = "dependencies, packages, versions, diagnose, missing, scikit-learn, numba, xgboost"
    inputs = (OUTPUT, MISSING)

    def execute(self, run: Run) -> None:
        job.log(
            f"QGIS {Qgis.QGIS_VERSION}, GDAL {osgeo.gdal.__version__}, Python {platform.python_version()} on "
            f"{platform.system()} {platform.machine()}, {job.threads()} threads."
        )
        rows = []
        for package in declared_packages():
            job.checkpoint()
            status = package.status()
            rows.append((package.name, status.state, status.version, package.purpose, status.detail))
            if status.state == "present":
                job.log(f"{package.name} {status.version} is present.")
            else:
                reason = f" ({status.detail})" if status.detail else ""
                job.warn(f"{package.name} is {status.state}{reason}. It unlocks {package.purpose}.")
        run[MISSING] = unusable = ",".join(name for name, state, *_ in rows if state != "present")
        if any(state == "missing" for _, state, *_ in rows):
            job.log("Run 'Install packages' (soilmap:installpackages) to add what is missing.")
        elif not unusable:
            job.log("Everything is ready.")
        columns = dict(zip(("package", "state", "version", "unlocks", "detail"), np.array(rows).T, strict=True))
        write_table(run, OUTPUT.name, Table("Packages", columns))
