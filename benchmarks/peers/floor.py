"""The floor of an algorithm: GDAL reading its inputs and writing its outputs, computing nothing."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ...core.libraries import osgeo
from ...core.raster import open_bands
from ..harness import steadied, timed
from .rasters import read_with_gdal, write_with_gdal


def _read_table(path: Path) -> Any:
    return osgeo.gdal.VectorTranslate("", str(path), format="Memory")


def _step(path: Path, copy: Path | None) -> Callable[[], object]:
    """Reading a file or, with `copy`, writing there what the file holds."""
    if path.suffix == ".tif":
        if copy is None:
            return lambda: read_with_gdal(path)
        grid, values = open_bands(path)[0].grid, read_with_gdal(path)
        return lambda: write_with_gdal(copy, grid, values.reshape(-1, grid.height, grid.width))
    if path.suffix in (".gpkg", ".csv"):
        if copy is None:
            return lambda: _read_table(path)
        rows = _read_table(path)
        return lambda: osgeo.gdal.VectorTranslate(str(copy), rows) and None  # dropping the dataset closes it
    return path.read_bytes if copy is None else lambda: shutil.copy(path, copy)


def floor(parameters: Mapping[str, Any], scratch: Path) -> float:
    """The seconds for every file among the parameters of an algorithm that has run."""
    seconds = 0.0
    for name, value in parameters.items():
        for item in value if isinstance(value, (list, tuple)) else [value]:
            if isinstance(item, (str, Path)) and (path := Path(item)).is_absolute() and path.is_file():
                step = _step(path, scratch / f"floor{path.suffix}" if name.startswith("OUTPUT") else None)
                seconds += steadied(lambda step=step: timed(step))[0]  # type: ignore[misc]
    return seconds
