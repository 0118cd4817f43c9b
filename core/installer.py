"""Installs missing packages into a QGIS profile with pip, beside the host's own and never over them."""

import importlib
import json
import os
import re
import subprocess  # nosec B404 # pip has no other supported interface
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from . import job
from .errors import InputError, listing
from .libraries import is_installed
from .packages import Package, activate, metadata, package_folder, project_name

FIRST_PIP_WITH_REPORT = (22, 2)
HOST_PACKAGES = ("numpy", "scipy")  # some bundles strip their metadata, so these are asked themselves
PLAIN_VERSION = re.compile(r"\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+[a-z0-9.]+)?")
INSTALL = ("install", "--only-binary=:all:", "--no-user", "--no-input", "--progress-bar=off")


def install(packages: Sequence[Package], profile: str | Path) -> list[str]:
    """Install those of `packages` that are missing, and what they need. Returns 'name==version' of each addition.

    pip first chooses versions that fit everything already present, and then fetches only the additions. They arrive
    in the profile by one rename, so a run that fails or is cancelled changes nothing.
    """
    missing = [package for package in packages if not is_installed(package.module)]
    if not missing:
        return []
    if not is_installed("pip"):
        raise InputError(
            "This Python has no pip. Install it as you installed QGIS (the package python3-pip on Debian, Ubuntu and "
            "Fedora and in OSGeo4W), then run this again."
        )
    job.log(f"Installing {listing(package.name for package in missing)}.")
    folder = package_folder(profile)
    try:
        with tempfile.TemporaryDirectory(prefix=".soilmap-", dir=profile, ignore_cleanup_errors=True) as name:
            work = Path(name)
            with job.stage("Choosing versions", 0, 0.5):
                additions = _resolve([line for package in missing for line in package.requirements], work)
            if not additions:
                raise InputError(
                    f"pip lists {listing(package.name for package in missing)} as installed, but the files are gone. "
                    "Reinstall the way QGIS was installed."
                )
            with job.stage("Downloading and unpacking", 0.5, 1):
                _pip(work, *INSTALL, "--no-deps", "--target", str(work / "packages"), *additions)
            folder.mkdir(parents=True, exist_ok=True)
            (work / "packages").rename(folder / f"set-{time.time_ns()}")
    except OSError as error:
        raise InputError(f"Nothing was installed in '{folder}': {error}") from error
    activate(profile)
    return additions


def _resolve(requirements: list[str], work: Path) -> list[str]:
    pip_version = tuple(map(int, re.findall(r"\d+", importlib.import_module("pip").__version__)[:2]))
    if pip_version < FIRST_PIP_WITH_REPORT:  # as on Ubuntu 22.04: borrow a newer one for this run
        _pip(work, *INSTALL, "--target", str(work / "pip"), "pip>={}.{}".format(*FIRST_PIP_WITH_REPORT))
    # Our folder is last on the path, where a newer version of anything present would never be imported.
    present = _present_versions()
    pins, report = work / "pins.txt", work / "report.json"
    pins.write_text("".join(f"{name}=={version}\n" for name, version in present.items()), "utf-8")
    _pip(work, *INSTALL, "--dry-run", "--report", str(report), "--constraint", str(pins), *requirements)
    chosen = (item["metadata"] for item in json.loads(report.read_text("utf-8"))["install"])
    return [f"{each['name']}=={each['version']}" for each in chosen if project_name(each["name"]) not in present]


def _present_versions() -> dict[str, str]:
    versions = {name: importlib.import_module(name).__version__ for name in HOST_PACKAGES if is_installed(name)}
    for distribution in metadata.distributions():
        if name := project_name(distribution.metadata["Name"] or ""):
            versions.setdefault(name, distribution.version or "")
    return {name: version for name, version in versions.items() if PLAIN_VERSION.fullmatch(version)}


def python_program() -> Path:
    """The interpreter of this Python. On Windows and macOS `sys.executable` is QGIS itself."""
    running, prefix = Path(sys.executable), Path(sys.prefix)
    if running.name.lower().startswith("python"):
        return running
    versioned = "python{}.{}".format(*sys.version_info)
    candidates = [
        prefix / "python.exe",
        running.parent / "python",  # the macOS bundle's wrapper, which sets PYTHONHOME
        *(folder / name for name in (versioned, "python3") for folder in (prefix / "bin", running.parent)),
    ]
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    raise InputError(f"The Python program of this QGIS was not found in '{prefix}' or '{running.parent}'.")


def _pip(work: Path, *arguments: str) -> None:
    """Run pip on the packages that this process sees, pass its lines to the log, and stop it on a cancel."""
    path = os.pathsep.join([str(work / "pip"), *filter(None, sys.path)])
    scratch = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(work))
    environment = {**os.environ, **scratch, "PYTHONPATH": path, "PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1"}
    command = [str(python_program()), "-m", "pip", "--disable-pip-version-check", *arguments]
    transcript = work / "pip.log"
    with transcript.open("wb") as sink, transcript.open(encoding="utf-8", errors="replace") as lines:
        process = subprocess.Popen(  # nosec B603 # no shell, and no text of the user's
            command,
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=subprocess.STDOUT,
            env=environment,
            cwd=work,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        try:
            while process.returncode is None:
                job.checkpoint()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.2)
                for line in lines.read().splitlines():
                    if line.startswith(("Collecting", "Installing", "WARNING: Retrying")):
                        job.log(line)
        finally:
            process.kill()
            process.wait()
    if process.returncode:
        last = "\n".join(transcript.read_text("utf-8", "replace").strip().splitlines()[-12:])
        raise InputError(
            "pip failed, and nothing was changed. Check the internet connection and any proxy (HTTPS_PROXY), or leave "
            f"the package that it names out of PACKAGES. It said:\n{last}"
        )
