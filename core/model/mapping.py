"""Applies a model to every cell of a stack, or to many points."""

from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from .. import files, job
from ..arrays import Flags, Floats
from ..data import Sites
from ..errors import InputError
from ..raster import Frame, Grid, RasterFile, Stack, Tile, map_tiles
from ..raster.journal import Journal
from .products import Mappable, Produced, Request

# A model sees squares of cells: compact, so that neighbours share work, and small enough for the processor's cache.
SQUARE = 128
PREVIEW_SIDE = 300
MAPPED = "were mapped"


@dataclass(frozen=True)
class ModelTiles:
    """The tile function of a model. Cells where any covariate is nodata stay nodata."""

    model: Mappable
    frame: Frame | None
    request: Request

    def __call__(self, tile: Tile) -> list[Floats]:
        if not tile.inside.any():
            return self._empty(tile.grid)
        return self.on(tile.grid, dict(zip(tile.stack.names, tile.values, strict=True)), tile.inside, tile.counts)

    def _empty(self, grid: Grid) -> list[Floats]:
        products = [self.model.products()[key] for key in self.request.products]
        shape = grid.height, grid.width
        return [np.full((len(p.bands), *shape), np.nan, float if p.legend else np.float32) for p in products]

    def on(self, grid: Grid, bands: Mapping[str, Floats], inside: Flags, counts: Counter[str]) -> list[Floats]:
        """A (bands, height, width) array for each requested product."""
        outputs, valid = self._empty(grid), inside.copy()
        for name in self.model.covariates:
            valid &= np.isfinite(bands[name])

        def map_square(square: tuple[slice, slice]) -> Counter[str]:
            chosen = valid[square]
            rows, columns = np.nonzero(chosen)
            if not len(rows):
                return Counter()
            rows, columns = rows + square[0].start, columns + square[1].start
            xy = grid.centres_in_metres(rows, columns, self.frame) if self.frame else None
            sites = Sites(xy, {name: bands[name][square][chosen] for name in self.model.covariates})
            produced = self.model.produce(sites, self.request)
            for key, output in zip(self.request.products, outputs, strict=True):
                for layer, values in zip(output, produced.values[key], strict=True):
                    layer[square][chosen] = values
            return produced.counts + Counter({MAPPED: len(rows)})

        squares = [
            (down, across) for down in job.blocks(grid.height, SQUARE) for across in job.blocks(grid.width, SQUARE)
        ]
        counts.update(sum(job.parallel_map(map_square, squares), Counter()))
        return outputs


def map_model(
    model: Mappable,
    frame: Frame | None,
    stack: Stack,
    outputs: Mapping[str, RasterFile],
    request: Request,
    executor: Executor | None = None,
    journal: Journal | None = None,
) -> Counter[str]:
    """Write a raster for each product in `outputs`, and count the cells that were mapped or needed a special rule."""
    function = ModelTiles(model, frame, replace(request, products=tuple(outputs)))
    needed = replace(stack, bands=[band for band in stack.bands if band.name in model.covariates])
    with files.transaction():
        counts = map_tiles(function, needed, list(outputs.values()), executor=executor, journal=journal)
        if not counts[MAPPED]:
            raise InputError(
                "No cell can be mapped: the MASK or EXTENT misses the cells where every covariate has data."
            )
    return counts


def preview_model(model: Mappable, frame: Frame | None, stack: Stack, request: Request) -> dict[str, Floats]:
    """The requested products on `stack.grid.coarsened(PREVIEW_SIDE)`, for a report."""
    values, grid = stack.preview(PREVIEW_SIDE)
    inside = Stack((), grid, stack.outline).inside(grid.whole)
    outputs = ModelTiles(model, frame, request).on(grid, dict(zip(stack.names, values, strict=True)), inside, Counter())
    return dict(zip(request.products, outputs, strict=True))


def produce_at(model: Mappable, sites: Sites, request: Request) -> Produced:
    """`model.produce` for any number of sites, in blocks and on every thread."""
    blocks = job.blocks(len(sites), SQUARE**2)
    parts = list(job.parallel_map(lambda rows: model.produce(sites.take(rows), request), blocks))
    values = {key: np.hstack([part.values[key] for part in parts]) for key in request.products}
    return Produced(values, sum((part.counts for part in parts), Counter()))


def count_sentences(counts: Counter[str], unit: str = "cells") -> list[str]:
    """The special cases among the counts, in words."""
    return [f"{count:,} {unit} {phrase}." for phrase, count in counts.items() if count and phrase != MAPPED]
