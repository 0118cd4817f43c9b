"""A model's mean over each polygon, with an interval."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from .. import job
from ..arrays import Array, Floats, Integers
from ..data import Sites
from ..errors import InputError
from ..libraries import osgeo
from ..raster import Frame, Grid, Outline, Stack, Window
from .averaging import Averaging
from .fit import Model
from .mapping import ModelTiles
from .products import Request

# The mean uses every cell. Its interval uses a random selection, which is smaller where there are very many polygons.
MOST_SELECTED, FEWEST_SELECTED, SELECTED_IN_ALL = 1000, 50, 500_000
POLYGONS_AT_ONCE = 12
CELLS_ACROSS, MOST_CELLS = 100, 1_000_000
FIELDS = ("mean", "sd", "lower", "upper", "cells", "mapped_ha", "mapped_pct")


@dataclass
class _Tally:
    """What is known of one polygon so far. `selected` has a row for each cell: a random key, its row and column."""

    inside: int = 0
    cells: int = 0
    area: float = 0.0
    total: float = 0.0
    selected: Floats = field(default_factory=lambda: np.empty((0, 3)))

    def add(self, other: "_Tally", most: int) -> None:
        self.inside += other.inside
        self.cells += other.cells
        self.area += other.area
        self.total += other.total
        both = np.vstack([self.selected, other.selected])
        self.selected = both[np.argpartition(both[:, 0], most)[:most]] if len(both) > most else both


def grid_over(polygons: Outline) -> Grid:
    """A grid for a model without covariates: fine enough for small polygons, within a bounded number of cells."""
    boxes = np.array([Outline([polygon], "").bounds for polygon in polygons.polygons])
    sides, whole = np.sqrt(np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)), np.ptp(boxes.reshape(-1, 2), axis=0).max()
    size = max(np.quantile(sides, 0.1) / CELLS_ACROSS, np.linalg.norm(sides) / MOST_CELLS**0.5, whole / 50_000) or 1.0
    return Grid.covering(polygons.bounds, polygons.crs, float(size), float(size))


def area_means(
    model: Model, frame: Frame | None, stack: Stack, polygons: Outline, confidence: float
) -> tuple[dict[str, Array], Counter[str]]:
    """The `FIELDS` of each polygon, NaN where it has no mapped cell, and counts of the cells that needed a rule.

    A polygon holds the cells whose centres it covers or, if it covers none, the cell under a point within it.
    Polygons may overlap. `mapped_pct` is the share of a polygon's cells that the covariates cover.
    """
    stack = replace(stack, bands=[band for band in stack.bands if band.name in model.covariates], outline=None)
    shapes = [Outline([polygon], stack.grid.crs) for polygon in polygons.to_crs(stack.grid.crs).polygons]
    with job.stage("Averaging the map", 0, 0.5):
        tallies, counts = _tally(model, frame, stack, shapes)
    with job.stage("Fitting the correlation of the errors", 0.5, 0.6), job.single_threaded_blas():
        averaging = Averaging(model.training)

    def summarise_all(batch: Integers) -> list[list[float]]:
        """Neighbouring polygons lie in the same blocks of the rasters, which are then read once."""
        cells = [
            tallies[i].selected[:, 1:].T if tallies[i].inside else _cell_within(shapes[i], stack.grid) for i in batch
        ]
        centres = [stack.grid.centres(*each) for each in cells]
        values = np.split(stack.sample(np.vstack(centres)), np.cumsum([len(each) for each in centres])[:-1], axis=1)
        return [summarise(tallies[i], shapes[i], *each) for i, *each in zip(batch, centres, values, strict=True)]

    def summarise(tally: _Tally, shape: Outline, centres: Floats, values: Floats) -> list[float]:
        job.checkpoint()
        grid = stack.grid
        if not len(centres) or not np.isfinite(values).all():
            return [np.nan] * 4 + [0, 0, 0]
        xy = None if frame is None else frame.to_metres(centres, grid.crs)
        sites = Sites(xy, dict(zip(stack.names, values, strict=True)))
        belief = model.distribution(sites)
        if tally.inside:
            mapped = 100 * tally.cells / (tally.inside + _cells_beyond(shape, grid))
        else:
            area = grid.ground_cell_size() ** 2
            tally, mapped = _Tally(1, 1, area, area * belief.mean[0]), 100
        mean, share = tally.total / tally.area, averaging.share(model.features.matrix(sites), xy, belief, tally.cells)
        return [mean, *averaging.interval(mean, belief, share, confidence), tally.cells, tally.area / 1e4, mapped]

    # Neighbouring polygons share the factors of one patch of samples.
    boxes = np.array([shape.bounds for shape in shapes])
    order = np.lexsort((boxes[:, 0], np.argsort(np.argsort(boxes[:, 1])) * 16 // len(shapes)))
    table = np.empty((len(shapes), len(FIELDS)))
    with job.stage("Finding the intervals", 0.6, 1):
        batches = np.array_split(order, max(min(len(order), 4), len(order) // POLYGONS_AT_ONCE))
        table[order] = np.vstack(list(job.parallel_map(summarise_all, batches)))
    if np.isnan(table[:, 0]).all():
        raise InputError("No polygon lies where every covariate has data. Check the polygons' CRS.")
    columns: dict[str, Array] = dict(zip(FIELDS, table.T, strict=True))
    return columns | {"cells": columns["cells"].astype(np.int64)}, counts


def _tally(model: Model, frame: Frame | None, stack: Stack, shapes: list[Outline]) -> tuple[list[_Tally], Counter[str]]:
    """Predict each tile once, and add its cells to the polygons that cover them."""
    grid, mapper = stack.grid, ModelTiles(model, frame, Request())
    most = int(np.clip(SELECTED_IN_ALL // len(shapes), FEWEST_SELECTED, MOST_SELECTED))
    windows = np.array([grid.window_over(shape.bounds) for shape in shapes])
    starts, ends = windows[:, :2], windows[:, :2] + windows[:, 2:]

    def tally_tile(tile: Window) -> tuple[dict[int, _Tally], Counter[str]]:
        first, last = np.maximum(starts, tile[:2]), np.minimum(ends, np.add(tile[:2], tile[2:]))
        inside, members = np.zeros(tile[2:], bool), {}
        for index in np.flatnonzero((last > first).all(axis=1)).tolist():
            job.checkpoint()
            part = Window(*first[index].tolist(), *(last - first)[index].tolist())
            members[index] = part, shapes[index].cells(grid.part(part))
            inside[part.slices(tile)] |= members[index][1]
        found: dict[int, _Tally] = {}
        counts: Counter[str] = Counter()
        if not inside.any():
            return found, counts
        bands = dict(zip(stack.names, stack.read(tile), strict=True))
        predicted = mapper.on(grid.part(tile), bands, inside, counts)[0][0]
        cell_areas = grid.part(tile).ground_cell_sizes().prod(axis=1)
        keys = np.random.default_rng([model.recipe.seed, *tile]).random((tile.height, tile.width))
        for index, (part, covered) in members.items():
            rows, columns = np.nonzero(covered & np.isfinite(predicted[part.slices(tile)]))
            rows, columns = rows + part.row - tile.row, columns + part.column - tile.column
            areas = cell_areas[rows]
            cells = np.column_stack([keys[rows, columns], rows + tile.row, columns + tile.column])
            found[index] = _Tally()
            found[index].add(
                _Tally(covered.sum(), len(rows), areas.sum(), areas @ predicted[rows, columns], cells), most
            )
        return found, counts

    tallies, all_counts = [_Tally() for _ in shapes], Counter[str]()
    for found, counts in job.parallel_map(tally_tile, stack.tiles()):
        all_counts += counts
        for index, tally in found.items():
            tallies[index].add(tally, most)
    return tallies, all_counts


def _cell_within(shape: Outline, grid: Grid) -> tuple[Integers, Integers]:
    """The row and column under a point inside the polygon; none if that is off the grid."""
    geometry = osgeo.ogr.CreateGeometryFromWkb(shape.polygons[0]).GetLinearGeometry()
    point = geometry.PointOnSurface() if geometry.IsValid() else None
    xy = np.reshape(shape.bounds, (2, 2)).mean(axis=0) if point is None else point.GetPoint_2D()
    rows, columns = grid.locate(np.array([xy]))
    on_grid = (rows >= 0) & (rows < grid.height) & (columns >= 0) & (columns < grid.width)
    return rows[on_grid], columns[on_grid]


def _cells_beyond(shape: Outline, grid: Grid) -> float:
    """About how many cells the polygon would cover beyond the grid's edge."""
    window = grid.window_over(shape.bounds)
    if window.within(grid.height, grid.width) == window:
        return 0
    coarse = grid.part(window).coarsened(500)
    rows, columns = grid.locate(coarse.centres(*np.nonzero(shape.cells(coarse))))
    beyond = (rows < 0) | (rows >= grid.height) | (columns < 0) | (columns >= grid.width)
    return float(beyond.sum() * (coarse.cell_width / grid.cell_width) ** 2)
