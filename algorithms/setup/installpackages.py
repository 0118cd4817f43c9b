from qgis.core import QgsApplication

from ...core import job
from ...core.installer import install
from ...core.packages import declared_packages, package_folder
from ..base import Algorithm
from ..outputs import TextResult
from ..parameters import Choices
from ..run import Run

DECLARED = {package.name: package for package in declared_packages()}
PACKAGES = Choices(
    "PACKAGES",
    "Only these packages",
    "Unset: all that are missing. One that is present is never replaced.",
    {name: package.purpose for name, package in DECLARED.items()},
    optional=True,
    advanced=True,
)
INSTALLED = TextResult("INSTALLED", "Packages installed", "Comma-separated, with versions; empty if none was missing.")


class InstallPackages(Algorithm):
    """Downloads the Python packages that the toolbox needs and QGIS lacks, into your QGIS profile.

    It needs an internet connection and up to about 1 GB of disk, but no administrator rights and no restart. The
    packages come from the Python Package Index, or from the mirror that pip is set to use. QGIS's own packages, such as
    NumPy, SciPy and GDAL, are never replaced or hidden, and a run that fails changes nothing.

    Run it again after upgrading QGIS. To undo it, delete the folder python/soilmap-packages in the profile.
    """

    title = "Install packages"
    keywords = "dependencies, pip, set-up, missing, scikit-learn, numba, xgboost"
    inputs = (PACKAGES, INSTALLED)

    def execute(self, run: Run) -> None:
        profile = QgsApplication.qgisSettingsDirPath()
        wanted = [DECLARED[name] for name in run[PACKAGES] or DECLARED]
        added = install(wanted, profile)
        run[INSTALLED] = ",".join(added)
        job.log(f"Installed in '{package_folder(profile)}': {', '.join(added)}." if added else "Nothing is missing.")
        for package in wanted:
            if (status := package.status()).state != "present":
                job.warn(f"{package.name} is {status.state} ({status.detail}). It is needed for {package.purpose}.")
