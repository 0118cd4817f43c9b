"""Output files that appear together when a run succeeds, and not at all when it fails."""

import contextvars
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError

STAGING_PREFIX = ".soilmap-"

# GDAL would read an old file's statistics and overviews as those of the new one.
STALE_SIDECARS = (".aux.xml", ".ovr", "-wal", "-shm")
STALE_SHAPEFILE_PARTS = (".qix", ".sbn", ".sbx", ".prj")  # an old spatial index would hide the new features

_folders: contextvars.ContextVar[dict[Path, Path] | None] = contextvars.ContextVar("staging", default=None)


@contextmanager
def transaction() -> Iterator[None]:
    """Move every staged file into place on success, and delete them on failure. A nested one joins the outer."""
    if _folders.get() is not None:
        yield
        return
    folders: dict[Path, Path] = {}
    token = _folders.set(folders)
    try:
        yield
        _commit([(file, folder / file.name) for folder, staging in folders.items() for file in staging.iterdir()])
    finally:
        _folders.reset(token)
        for staging in folders.values():
            shutil.rmtree(staging, ignore_errors=True)


def _commit(moves: list[tuple[Path, Path]]) -> None:
    for _, final in moves:
        for suffix in STALE_SIDECARS:
            Path(f"{final}{suffix}").unlink(missing_ok=True)
        for suffix in STALE_SHAPEFILE_PARTS if final.suffix.lower() == ".shp" else ():
            final.with_suffix(suffix).unlink(missing_ok=True)
    for file, final in moves:
        os.replace(file, final)


def staged(path: str | Path) -> Path:
    """Where to write, and read back, the file `path` until the transaction ends. Sidecars beside it move with it."""
    folders = _folders.get()
    if folders is None:
        raise RuntimeError("staged() belongs inside files.transaction()")
    final = Path(path).absolute()
    if final.is_dir():
        raise InputError(f"The output '{final}' is a folder. Give a file name.")
    if final.exists() and not os.access(final, os.W_OK):
        raise InputError(f"The output '{final}' exists and is read-only. Choose another name.")
    if final.parent not in folders:
        try:
            # Not mkdtemp: on Windows, files would keep its owner-only permissions when they are moved out.
            staging = final.parent / f"{STAGING_PREFIX}{os.urandom(4).hex()}"
            staging.mkdir(parents=True)
            folders[final.parent] = staging
        except OSError as error:
            raise InputError(f"Cannot write '{final.name}' in '{final.parent}': {error.strerror}.") from error
    return folders[final.parent] / final.name


def readable(path: str | Path) -> Path:
    """Where a written output can be read now: staged while a transaction is open, else in its place."""
    return Path(path) if _folders.get() is None else staged(path)
