"""Ground distance from every cell to the nearest point, line or polygon."""

import math
import struct
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..errors import InputError
from ..jit import kernel
from ..libraries import osgeo
from ..raster import Frame, Grid, Outline, RasterFile, Stack, Tile, map_tiles

POINT, LINE, COLLECTION, POLYGONS = 1, 2, 7, (3, 17)  # WKB's types; 17 is a triangle
SMALLEST_BLOCK = 64  # cells
FARTHEST = 100  # times the grid's diagonal: beyond that the CRS is more likely wrong than the features far


def write_distance(shapes: Sequence[bytes], crs: str, name: str, grid: Grid, output: RasterFile) -> None:
    """Give `output` a band `name` of metres to the nearest of `shapes` (WKB in `crs`), and 0 inside polygons.

    Shapes beyond the grid count too.
    """
    paths, polygons = _parts(shapes)
    corners = grid.centres(np.array([0, grid.height // 2, grid.height]), np.array([0, grid.width // 2, grid.width]))
    frame = Frame.around(corners, grid.crs)
    segments = _segments(paths, frame, crs)
    first, middle, last = frame.to_metres(corners, grid.crs)
    if _nearest(middle.reshape(1, 1, 2), segments)[0, 0] > FARTHEST * max(np.hypot(*(last - first)), 1000):
        raise InputError(f"The features for '{name}' lie nowhere near the raster. Check the CRS of both.")

    def compute(tile: Tile) -> list[Floats]:
        part = tile.grid
        xy = part.centres_in_metres(np.arange(part.height)[:, None], np.arange(part.width), frame)
        metres = _nearest(xy, segments)
        if polygons:
            metres[tile.inside] = 0
        return [metres[None]]

    stack = Stack((), grid, Outline(polygons, crs).to_crs(grid.crs) if polygons else None)
    map_tiles(compute, stack, [replace(output, bands=[name], units=["m"])])


def _parts(shapes: Sequence[bytes]) -> tuple[list[bytes], list[bytes]]:
    """The packed vertices of each line or ring, where a point is a line of no length; and each polygon as WKB."""
    # OGR takes far longer over many geometries than over one collection, whose plain WKB is simple to walk.
    collection = osgeo.ogr.CreateGeometryFromWkb(struct.pack("<BII", 1, COLLECTION, len(shapes)) + b"".join(shapes))
    collection = collection.GetLinearGeometry()
    collection.FlattenTo2D()
    data, at = bytes(collection.ExportToIsoWkb(osgeo.ogr.wkbNDR)), 0
    paths, polygons = [], []
    while at < len(data):
        job.checkpoint()
        start, (kind, count) = at, struct.unpack_from("<xII", data, at)
        if kind == POINT:
            at += 21
            if not math.isnan(struct.unpack_from("<d", data, at - 8)[0]):  # else it is empty
                paths.append(2 * data[at - 16 : at])
            continue
        at += 5 if kind == LINE else 9
        for _ in range(1 if kind == LINE else count if kind in POLYGONS else 0):
            size = 16 * struct.unpack_from("<I", data, at)[0]
            at += 4 + size
            if size:
                paths.append(data[at - size : at] * (2 if size == 16 else 1))
        if kind in POLYGONS and count:
            polygons.append(struct.pack("<BI", 1, POLYGONS[0]) + data[start + 5 : at])
    return paths, polygons


def _segments(paths: list[bytes], frame: Frame, crs: str) -> Floats:
    """A row for each different segment: its start, the step to its end, and 1 over its squared length, in metres."""
    vertices = frame.to_metres(np.frombuffer(b"".join(paths), "<f8").reshape(-1, 2), crs)
    if not np.isfinite(vertices).all():
        raise InputError("Some features have no place in the raster's CRS. Check their own CRS, or clip them.")
    joined = np.ones(len(vertices) - 1, bool)
    joined[np.cumsum([len(path) // 16 for path in paths[:-1]], dtype=int) - 1] = False
    table = np.hstack([vertices[:-1], np.diff(vertices, axis=0)])[joined]
    table = np.unique(table.view("V32")).view(float).reshape(-1, 4)
    return np.column_stack([table, 1 / np.maximum((table[:, 2:] ** 2).sum(axis=1), 1e-12)])


@kernel
def _away(x: float, y: float, segments: Floats, at: int) -> tuple[float, float]:
    """The step to a place from the nearest point of a segment."""
    east, north = x - segments[at, 0], y - segments[at, 1]
    along = min(max((east * segments[at, 2] + north * segments[at, 3]) * segments[at, 4], 0.0), 1.0)
    return east - along * segments[at, 2], north - along * segments[at, 3]


@kernel
def _nearest(xy: Floats, segments: Floats) -> Floats:
    """The distance from each of (height, width, 2) places. Blocks are halved, and hand on only their rivals."""
    metres = np.empty(xy.shape[:2], np.float32)
    rivals, squares = np.arange(len(segments)), np.empty(xy.shape[1])
    blocks = [(0, xy.shape[0], 0, xy.shape[1], len(segments))]
    while blocks:
        top, bottom, left, right, count = blocks.pop()
        count = _keep_rivals(xy[top:bottom, left:right], segments, rivals[:count])
        if count > 2 and (bottom - top) * (right - left) > SMALLEST_BLOCK:
            row, column = (top + bottom) // 2, (left + right) // 2
            if 2 * (bottom - top) > right - left:
                blocks.extend([(top, row, left, right, count), (row, bottom, left, right, count)])
            else:
                blocks.extend([(top, bottom, left, column, count), (top, bottom, column, right, count)])
            continue
        for row in range(top, bottom):
            places, out = xy[row, left:right], metres[row, left:right]
            for rank in range(count):
                for cell in range(right - left):
                    east, north = _away(places[cell, 0], places[cell, 1], segments, rivals[rank])
                    square = east * east + north * north
                    squares[cell] = min(square, squares[cell]) if rank else square
            for cell in range(right - left):
                out[cell] = np.sqrt(squares[cell])
    return metres


@kernel
def _keep_rivals(xy: Floats, segments: Floats, rivals: Integers) -> int:
    """Move to the front the segments that may be nearest to some place of a block, and count them.

    Distance to a segment is convex, so it lies above its tangent plane at the block's middle. The distance to the
    middle's own nearest point lies at most radius^2 / (2 distance) above its plane.
    """
    height, width = xy.shape[:2]
    x, y, radius = xy[height // 2, width // 2, 0], xy[height // 2, width // 2, 1], 0.0
    for row in range(height):  # the farthest place is on the rim
        for column in range(0, width, max(width - 1, 1) if 0 < row < height - 1 else 1):
            square = (xy[row, column, 0] - x) ** 2 + (xy[row, column, 1] - y) ** 2
            radius = np.inf if np.isnan(square) else max(radius, square)
    radius = np.sqrt(radius)
    least, best_east, best_north = np.inf, 0.0, 0.0
    for at in rivals:
        east, north = _away(x, y, segments, at)
        if east * east + north * north < least:
            least, best_east, best_north = east * east + north * north, east, north
    least, count = np.sqrt(least) + 1e-9, 0
    for rank in range(len(rivals)):
        east, north = _away(x, y, segments, rivals[rank])
        distance = np.sqrt(east * east + north * north) + 1e-9
        turn = np.sqrt((east / distance - best_east / least) ** 2 + (north / distance - best_north / least) ** 2)
        if not distance - least > radius * min(2.0, turn + radius / (2 * least)):
            rivals[count], rivals[rank] = rivals[rank], rivals[count]
            count += 1
    return count
