"""Management zones: k-means on standardised rasters, smoothed and sieved to a minimum area."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import job
from ..arrays import Array, Flags, Floats, Integers
from ..errors import InputError, listing
from ..jit import kernel
from ..raster import Stack, Window
from .cells import draw_cells, usable
from .clustering import k_means, silhouettes, squared_distances
from .patches import sieve

MOST_CELLS = 100_000_000
MOST_ZONES = 50
MOST_CLASSES = 100
SUGGESTED_COUNTS = range(2, 9)
FITTED_CELLS = 20_000
SILHOUETTE_CELLS = 2_000
DEFAULT_AREA_SHARE = 0.005
# Values are held within this many standard deviations, so that a few wild cells cannot claim a zone.
CLIP = 4.0


@dataclass(frozen=True)
class Trial:
    """How well one number of zones divides the cells."""

    count: int
    explained: float
    silhouette: float
    centres: Floats


@dataclass(frozen=True)
class Zones:
    """`codes` is (height, width), from 1, with 0 for no zone. Areas are hectares. `statistics` has a row a zone."""

    codes: Array
    trials: list[Trial]
    suggested: int
    minimum_area: float
    explained: float
    statistics: dict[str, Array]

    @property
    def count(self) -> int:
        return len(self.statistics["zone"])


@dataclass(frozen=True)
class _Space:
    """Where cells are compared: every band, of numbers or of classes, has a variance of 1."""

    mean: Floats
    scale: Floats
    classes: dict[int, Floats]

    @classmethod
    def of(cls, values: Floats, stack: Stack) -> "_Space":
        classes = {at: np.unique(values[:, at]) for at, band in enumerate(stack.bands) if band.categorical}
        scale = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 0)
        for at, codes in classes.items():
            if len(codes) > MOST_CLASSES:
                raise InputError(
                    f"'{stack.names[at]}' has over {MOST_CLASSES} classes. Name it in CONTINUOUS, or merge some."
                )
            scale[at] = np.sqrt((values[:, at, None] == codes).var(axis=0).sum())
        if not scale.any():
            raise InputError(
                f"There is one value everywhere in {listing(stack.names)}, so nothing to divide into zones."
            )
        return cls(values.mean(axis=0), np.where(scale > 0, scale, np.inf), classes)

    def place(self, values: Floats) -> Floats:
        """(dimensions, n) from (bands, n)."""
        numbers = [at for at in range(len(self.mean)) if at not in self.classes]
        scaled = values[numbers] - self.mean[numbers, None]
        np.clip(np.divide(scaled, self.scale[numbers, None], out=scaled), -CLIP, CLIP, out=scaled)
        flags = [(values[at] == codes[:, None]) / self.scale[at] for at, codes in self.classes.items()]
        return np.ascontiguousarray(np.vstack([scaled, *flags]) if flags else scaled)


def make_zones(
    stack: Stack, count: int | None = None, minimum_area: float | None = None, smoothing: int = 1, seed: int = 1
) -> Zones:
    """Divide a stack into `count` zones, or the suggested number, numbered by their mean of the first band.

    `minimum_area` is in hectares (None: 0.5 % of the area), and `smoothing` a radius in cells.
    """
    if stack.grid.cells > MOST_CELLS:
        raise InputError(
            f"The zones would cover {stack.grid.cells:,} cells, and the limit is {MOST_CELLS:,}. "
            "Set a larger CELL_SIZE or a smaller EXTENT."
        )
    with job.stage("Choosing the zones", 0, 0.4):
        cells = draw_cells(stack, FITTED_CELLS, seed)
        space = _Space.of(cells.values, stack)
        placed = space.place(cells.values.T)
        trials = _trials(placed, count, seed)
        suggested = max(trials, key=lambda trial: trial.silhouette).count
        centres = next(trial.centres for trial in trials if trial.count == (count or suggested))
    with job.stage("Drawing the zones", 0.4, 0.8):
        codes = _assign(stack, space, centres, smoothing)
        cell_areas = stack.grid.ground_cell_sizes().prod(axis=1) / 1e4
        if minimum_area is None:
            minimum_area = DEFAULT_AREA_SHARE * cells.total * float(cell_areas.mean())
        sieve(codes, stack.grid, int(min(np.ceil(minimum_area / cell_areas.min() - 1e-6), stack.grid.cells)))
    with job.stage("Summarising the zones", 0.8, 1):
        drawn = codes[stack.grid.locate(cells.xy)]
        statistics = _summarise(stack, codes, len(centres), cell_areas, cells.values, drawn)
    if len(statistics["zone"]) < len(centres):
        job.warn(
            f"{len(statistics['zone'])} of the {len(centres)} zones are left: the others had no patch of "
            f"{minimum_area:.3g} ha. Lower MIN_AREA to keep them."
        )
    within = sum(_variation(placed[:, drawn == code]) for code in np.unique(drawn))
    return Zones(codes, trials, suggested, minimum_area, 1 - within / _variation(placed), statistics)


def _variation(placed: Floats) -> float:
    """The summed squared distances to the mean."""
    return float(placed.var(axis=1).sum() * placed.shape[1])


def _trials(placed: Floats, count: int | None, seed: int) -> list[Trial]:
    different: set[bytes] = set()
    for cell in placed.T:
        different.add(cell.tobytes())
        if len(different) == MOST_ZONES:
            break
    if (count or 2) > len(different):
        raise InputError(f"The rasters can be divided into at most {len(different)} zones, not {count or 2}.")
    counts = sorted({zones for zones in SUGGESTED_COUNTS if zones <= len(different)} | {count or 2})
    fits = list(job.parallel_map(lambda zones: k_means(placed, zones, seed), counts[::-1]))[::-1]  # slowest first
    scores = silhouettes(placed[:, :SILHOUETTE_CELLS], [labels[:SILHOUETTE_CELLS] for _, _, labels in fits])
    return [
        Trial(zones, 1 - within / _variation(placed), score, centres)
        for zones, (within, centres, _), score in zip(counts, fits, scores, strict=True)
    ]


def _assign(stack: Stack, space: _Space, centres: Floats, smoothing: int) -> Array:
    """Each cell's nearest centre, by distance summed over the usable cells around it.

    Squared distances would average the values, and draw a strip of the middle zone wherever a low one meets a high one.
    """
    codes = np.zeros((stack.grid.height, stack.grid.width), np.uint8)

    def assign(window: Window) -> None:
        padded = window.grown(smoothing)
        values = stack.read(padded)
        valid = usable(stack, padded, values)
        for rows in job.blocks(window.height, max(32, 4 * smoothing)):  # strips that stay in the processor's cache
            job.checkpoint()
            around = slice(rows.start, rows.stop + 2 * smoothing)
            placed = space.place(values[:, around].reshape(len(values), -1))
            codes[window.slices()][rows] = _nearest_around(placed, valid[around], centres, smoothing)

    list(job.parallel_map(assign, stack.tiles(smoothing)))
    return codes


@kernel
def _nearest_around(placed: Floats, valid: Flags, centres: Floats, radius: int) -> Array:
    """Zone codes of the cells inside a margin of `radius`, 0 where they are not `valid`."""
    side, (height, width) = 2 * radius + 1, valid.shape
    codes = np.zeros((height - 2 * radius, width - 2 * radius), np.uint8)
    best, total = np.full(codes.shape, np.inf), np.empty(codes.shape[1])
    for code in range(1, len(centres) + 1):
        cost, down = squared_distances(placed, centres[code - 1]).reshape(height, width), np.zeros(width)
        for row in range(height):
            for column in range(width):
                cost[row, column] = np.sqrt(cost[row, column]) if valid[row, column] else 0.0
                down[column] += cost[row, column]
            if row < side - 1:
                continue
            top = row + 1 - side
            total[:] = 0
            for shift in range(side):
                shifted = down[shift:]
                for column in range(len(total)):
                    total[column] += shifted[column]
            here = valid[top + radius, radius:]
            for column in range(len(total)):
                nearer = here[column] & (total[column] < best[top, column] - 1e-9 * side * side)
                codes[top, column] = code if nearer else codes[top, column]
                best[top, column] = min(total[column], best[top, column])
            for column in range(width):
                down[column] -= cost[top, column]
    return codes


def _summarise(
    stack: Stack, codes: Array, count: int, cell_areas: Floats, sample: Floats, drawn: Integers
) -> dict[str, Array]:
    """Area, and mean and standard deviation of each band over all cells. Renumbers `codes` in place."""
    origin = sample.mean(axis=0)  # sums of squares about a value near the mean keep their digits

    def sums(window: Window) -> Floats:
        values, rows = stack.read(window), window.slices()[0]
        return _zone_sums(codes[window.slices()].copy(), count, cell_areas[rows], values, origin).T

    totals = np.sum(list(job.parallel_map(sums, stack.tiles())), axis=0)
    present = np.flatnonzero(totals[0])
    order = present[np.argsort(totals[2, present] / totals[0, present], kind="stable")]
    means, squares = np.split(totals[2:, order] / totals[0, order], 2)
    areas = totals[1, order]
    columns = {"zone": np.arange(1, len(order) + 1), "area_ha": areas, "area_percent": 100 * areas / areas.sum()}
    for at, band in enumerate(stack.bands):
        if band.categorical:
            columns[f"{band.name}_mode"] = np.array(
                [_commonest(sample[drawn == code, at], band) for code in order], object
            )
        else:
            columns[f"{band.name}_mean"] = means[at] + origin[at]
            columns[f"{band.name}_sd"] = np.sqrt(np.maximum(squares[at] - means[at] ** 2, 0))
    renumbered = np.zeros(count + 1, np.uint8)
    renumbered[order] = columns["zone"]
    for rows in job.blocks(len(codes), 256):
        codes[rows] = renumbered.take(codes[rows])
    return columns


@kernel
def _zone_sums(codes: Array, count: int, areas: Floats, values: Floats, origin: Floats) -> Floats:
    """For each zone: its cells, its area, each band's sum about `origin`, and then each one's sum of squares."""
    bands = len(values)
    sums = np.zeros((count + 1, 2 + 2 * bands))
    for row in range(len(codes)):
        for column in range(codes.shape[1]):
            zone = codes[row, column]
            if zone > 0:
                sums[zone, 0] += 1
                sums[zone, 1] += areas[row]
                for band in range(bands):
                    value = values[band, row, column] - origin[band]
                    sums[zone, 2 + band] += value
                    sums[zone, 2 + bands + band] += value * value
    return sums


def _commonest(values: Floats, band: Any) -> str:
    if not len(values):
        return ""
    codes, counts = np.unique(values.astype(np.int64), return_counts=True)
    return str(band.legend.get(codes[counts.argmax()], codes[counts.argmax()]))
