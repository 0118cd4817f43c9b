"""From rasters, a mask and existing samples to the sites of the next survey."""

from dataclasses import dataclass, replace

import numpy as np

from .. import job
from ..arrays import Array, Floats, Integers
from ..errors import InputError
from ..libraries import scipy
from ..raster import Frame, Stack
from ..raster.crs import transform
from ..tables.table import Table
from .accounting import Accounting
from .assembly import placed
from .cells import Cells, draw_cells
from .design import infill, latin_hypercube, spatial_coverage
from .placement import overlaps, why_they_miss

METHODS = {
    "auto": "infill if an uncertainty raster is given, else clhs if covariates are, else coverage",
    "clhs": "conditioned Latin hypercube: spans the covariates",
    "coverage": "spatial coverage: spreads the sites evenly",
    "infill": "infill: goes where a map is least sure",
}
MOST_SITES = 5000
MOST_COVARIATES = 100
CANDIDATES = 50_000


@dataclass(frozen=True)
class Plan:
    """The `chosen` rows of the candidate `cells`. Coordinates are in the grid's CRS.

    `values` are the covariates of the new and existing samples, and `distances` metres from each cell to the nearest.
    """

    method: str
    cells: Cells
    chosen: Integers
    existing: Floats
    values: Floats
    distances: Floats

    @property
    def xy(self) -> Floats:
        return self.cells.xy[self.chosen]

    def table(self, stack: Stack) -> Table:
        """The new sites, numbered, with their coordinates and covariates."""
        columns: dict[str, Array] = {"site": np.arange(1, len(self.chosen) + 1), "x": self.xy[:, 0], "y": self.xy[:, 1]}
        for name, column in zip(stack.names, self.cells.values[self.chosen].T, strict=True):
            columns[f"{name}_raster" if name in columns else name] = column
        return Table("Sampling design", columns, self.xy, stack.grid.crs)


def plan_samples(method: str, stack: Stack, count: int, existing: Table | None = None, seed: int = 1) -> Plan:
    """Choose `count` cells of the stack that have data and lie in its outline. For `infill`, band one is the sd."""
    if method == "clhs" and not 0 < len(stack.bands) <= MOST_COVARIATES:
        raise InputError(
            f"A Latin hypercube needs from 1 to {MOST_COVARIATES} COVARIATES; there are {len(stack.bands)}."
        )
    taken = _existing_places(existing, stack)
    with job.stage("Reading the rasters", 0, 0.3):
        cells = draw_cells(stack, CANDIDATES, seed)
    if len(taken):
        occupied, candidates = (np.dot([1, 1j], stack.grid.locate(xy)) for xy in (taken, cells.xy))
        free = ~np.isin(candidates, occupied)
        cells = replace(cells, xy=cells.xy[free], values=cells.values[free])
    if count > min(len(cells.xy), MOST_SITES):
        raise InputError(
            f"{count:,} sites cannot be placed: there are {len(cells.xy):,} free cells with data, and the limit is "
            f"{MOST_SITES:,}. Ask for fewer, or set a smaller CELL_SIZE."
        )
    frame = Frame.around(cells.xy, stack.grid.crs)
    xy, fixed = frame.to_metres(cells.xy, stack.grid.crs), frame.to_metres(taken, stack.grid.crs)
    known = stack.sample(taken).T
    known = known[np.isfinite(known).all(axis=1)]
    with job.stage("Placing the sites", 0.3, 1):
        if method == "clhs":
            if len(known) < len(taken):
                job.warn(f"{len(taken) - len(known):,} existing samples have no covariates, and fill no stratum.")
            chosen = latin_hypercube(
                cells.values, np.array([band.categorical for band in stack.bands]), known, count, seed
            )
        elif method == "coverage":
            chosen = spatial_coverage(xy, fixed, count, seed)
        else:
            if (cells.values[:, 0] < 0).any():
                raise InputError(f"'{stack.names[0]}' has negative values, so it is not a measure of uncertainty.")
            area = cells.total * stack.grid.ground_cell_size() ** 2
            chosen = infill(xy, cells.values[:, 0], fixed, count, 0.6 * np.sqrt(area / (count + len(fixed))))
    if method != "infill":  # whose order is that of priority
        chosen = chosen[np.lexsort((cells.xy[chosen, 0], -cells.xy[chosen, 1]))]
    distances = scipy.spatial.cKDTree(np.vstack([xy[chosen], fixed])).query(xy)[0]
    return Plan(method, cells, chosen, taken, np.vstack([cells.values[chosen], known]), distances)


def _existing_places(table: Table | None, stack: Stack) -> Floats:
    """The different locations of the samples, in the grid's CRS."""
    if table is None:
        return np.empty((0, 2))
    if (table := table.located_if_possible()).xy is None:
        raise InputError(f"The existing samples, '{table.name}', have no locations. Import them as points first.")
    table = placed(table, stack.grid.crs, Accounting.of(len(table)))
    xy = np.unique(np.asarray(table.xy)[np.isfinite(np.asarray(table.xy)[:, 0])], axis=0)
    if not overlaps(xy, table.crs, stack.grid, reach=1):
        raise InputError(why_they_miss(table.name, xy, table.crs, stack.grid, "the area to sample"))
    xy = transform(xy, table.crs, stack.grid.crs)
    return xy[np.isfinite(xy[:, 0])]
