"""Ground distance from every cell to the nearest point, line or polygon."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .. import job
from ..arrays import Floats
from ..errors import InputError
from ..libraries import osgeo, scipy
from ..raster import Frame, Grid, Outline, RasterFile, Stack, Tile, map_tiles

MAX_PIECES = 10_000_000
FARTHEST = 100  # times the grid's diagonal: beyond that the CRS is more likely wrong than the features far


def write_distance(shapes: Sequence[bytes], crs: str, name: str, grid: Grid, output: RasterFile) -> None:
    """Give `output` a band `name` of metres to the nearest of `shapes` (WKB in `crs`), and 0 inside polygons.

    Shapes beyond the grid count too. Lines are cut into pieces of at most a cell, and a cell is measured to the piece
    whose middle is nearest, so a distance is never too short and at most half a cell too long.
    """
    geometries = [osgeo.ogr.CreateGeometryFromWkb(shape).GetLinearGeometry() for shape in shapes]
    polygons = [shape for shape, geometry in zip(shapes, geometries, strict=True) if geometry.GetDimension() == 2]
    corners = grid.centres(np.array([0, grid.height // 2, grid.height]), np.array([0, grid.width // 2, grid.width]))
    frame = Frame.around(corners, grid.crs)
    paths = [path for geometry in geometries for path in _paths(geometry)]
    starts, steps = _pieces(paths, frame, crs, grid.ground_cell_size())
    tree = scipy.spatial.cKDTree(starts + steps / 2, leafsize=32, balanced_tree=False)
    first, middle, last = frame.to_metres(corners, grid.crs)
    if tree.query(middle)[0] > FARTHEST * max(np.hypot(*(last - first)), 1000):
        raise InputError(f"The features for '{name}' lie nowhere near the raster. Check the CRS of both.")
    squared_lengths = np.maximum((steps**2).sum(axis=1), 1e-12)

    def compute(tile: Tile) -> list[Floats]:
        part = tile.grid
        xy = part.centres_in_metres(*np.divmod(np.arange(part.cells), part.width), frame)
        metres = np.empty(part.cells, np.float32)
        for cells in job.blocks(part.cells, 20_000):
            job.checkpoint()
            nearest = tree.query(xy[cells])[1]
            away, step = xy[cells] - starts[nearest], steps[nearest]
            along = np.clip((away * step).sum(axis=1) / squared_lengths[nearest], 0, 1)
            metres[cells] = np.hypot(*(away - along[:, None] * step).T)
        if polygons:
            metres[tile.inside.ravel()] = 0
        return [metres.reshape(1, part.height, part.width)]

    stack = Stack((), grid, Outline(polygons, crs).to_crs(grid.crs) if polygons else None)
    map_tiles(compute, stack, [replace(output, bands=[name], units=["m"])])


def _paths(geometry: Any) -> Iterator[Floats]:
    """The vertices of each line or ring. A point is a line of no length."""
    job.checkpoint()
    for part in range(geometry.GetGeometryCount()):
        yield from _paths(geometry.GetGeometryRef(part))
    if not geometry.GetGeometryCount() and not geometry.IsEmpty():
        vertices = np.array(geometry.GetPoints())[:, :2]
        yield vertices if len(vertices) > 1 else vertices[[0, 0]]


def _pieces(paths: list[Floats], frame: Frame, crs: str, longest: float) -> tuple[Floats, Floats]:
    """The start of each piece and the step to its end, in metres."""
    vertices = frame.to_metres(np.concatenate(paths), crs)
    if not np.isfinite(vertices).all():
        raise InputError("Some features have no place in the raster's CRS. Check their own CRS, or clip them.")
    joined = np.ones(len(vertices) - 1, bool)
    joined[np.cumsum([len(path) for path in paths[:-1]], dtype=int) - 1] = False
    starts, steps = vertices[:-1][joined], np.diff(vertices, axis=0)[joined]
    counts = (np.hypot(*steps.T) // longest).astype(np.int64) + 1
    if counts.sum() > MAX_PIECES:
        raise InputError(f"The features are over {MAX_PIECES:,} cells long in all. Clip them to around the raster.")
    steps = np.repeat(steps / counts[:, None], counts, axis=0)
    position = np.arange(len(steps)) - np.repeat(counts.cumsum() - counts, counts)
    return np.repeat(starts, counts, axis=0) + position[:, None] * steps, steps
