"""Management zones: k-means on standardised rasters, smoothed, sieved to a minimum area and dissolved."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import job
from ..arrays import Array, Floats, Integers
from ..errors import InputError, listing
from ..libraries import osgeo, scipy, sklearn, threadpoolctl
from ..raster import Grid, Stack, Window
from ..raster.band import checked
from ..raster.outline import vectors_in_memory
from ..raster.resampling import in_memory
from .cells import draw_cells, usable

MOST_CELLS = 100_000_000
MOST_ZONES = 50
MOST_CLASSES = 100
MOST_PATCHES = 200_000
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
        numbers = [at for at in range(len(self.mean)) if at not in self.classes]
        scaled = np.clip((values[:, numbers] - self.mean[numbers]) / self.scale[numbers], -CLIP, CLIP)
        flags = [(values[:, at, None] == codes) / self.scale[at] for at, codes in self.classes.items()]
        return np.hstack([scaled, *flags])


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
        placed = space.place(cells.values)
        trials = _trials(placed, count, seed)
        suggested = max(trials, key=lambda trial: trial.silhouette).count
        centres = next(trial.centres for trial in trials if trial.count == (count or suggested))
    with job.stage("Drawing the zones", 0.4, 0.8):
        codes = _assign(stack, space, centres, smoothing)
        cell_areas = stack.grid.ground_cell_sizes().prod(axis=1) / 1e4
        if minimum_area is None:
            minimum_area = DEFAULT_AREA_SHARE * cells.total * float(cell_areas.mean())
        _sieve(codes, stack.grid, int(min(np.ceil(minimum_area / cell_areas.min() - 1e-6), stack.grid.cells)))
    with job.stage("Summarising the zones", 0.8, 1):
        drawn = codes[stack.grid.locate(cells.xy)]
        statistics = _summarise(stack, codes, len(centres), cell_areas, cells.values, drawn)
    if len(statistics["zone"]) < len(centres):
        job.warn(
            f"{len(statistics['zone'])} of the {len(centres)} zones are left: the others had no patch of "
            f"{minimum_area:.3g} ha. Lower MIN_AREA to keep them."
        )
    within = sum(((placed[drawn == code] - placed[drawn == code].mean(axis=0)) ** 2).sum() for code in np.unique(drawn))
    return Zones(
        codes, trials, suggested, minimum_area, 1 - within / (placed.var(axis=0).sum() * len(placed)), statistics
    )


def _k_means(points: Floats, count: int, seed: int, starts: int) -> Any:
    """scikit-learn's k-means, on one thread so that its sums come out the same everywhere."""
    model = sklearn.cluster.KMeans(count, n_init=starts, random_state=seed % 2**32)
    with threadpoolctl.threadpool_limits(1, "openmp"):
        return model.fit(points)


def _trials(placed: Floats, count: int | None, seed: int) -> list[Trial]:
    different = len(np.unique(placed, axis=0))
    if (count or 2) > min(different, MOST_ZONES):
        raise InputError(
            f"The rasters can be divided into at most {min(different, MOST_ZONES)} zones, not {count or 2}."
        )
    distances = scipy.spatial.distance.squareform(scipy.spatial.distance.pdist(placed[:SILHOUETTE_CELLS]))

    def trial(zones: int) -> Trial:
        model = _k_means(placed, zones, seed, starts=4)
        labels, silhouette = model.labels_[:SILHOUETTE_CELLS], 0.0
        if 1 < len(set(labels)) < len(labels):
            silhouette = float(sklearn.metrics.silhouette_score(distances, labels, metric="precomputed"))
        return Trial(
            zones, 1 - model.inertia_ / (placed.var(axis=0).sum() * len(placed)), silhouette, model.cluster_centers_
        )

    return list(job.parallel_map(trial, sorted({n for n in SUGGESTED_COUNTS if n <= different} | {count or 2})))


def _assign(stack: Stack, space: _Space, centres: Floats, smoothing: int) -> Array:
    """Each cell's nearest centre, by distance summed over the usable cells around it.

    Squared distances would average the values, and draw a strip of the middle zone wherever a low one meets a high one.
    """

    def assign(window: Window) -> Array:
        padded = window.grown(smoothing)
        values = stack.read(padded)
        valid = usable(stack, padded, values)
        placed = space.place(values[:, valid].T)
        lengths = (placed**2).sum(axis=1)
        best, codes, cost = np.full(valid.shape, np.inf), np.zeros(valid.shape, np.uint8), np.zeros(valid.shape)
        for code, centre in enumerate(centres, 1):
            cost[valid] = np.sqrt(np.maximum(lengths + centre @ centre - 2 * placed @ centre, 0))
            total = scipy.ndimage.uniform_filter(cost, 2 * smoothing + 1, mode="constant")
            codes[valid & (total < best - 1e-9)] = code
            np.minimum(best, total, out=best)
        return codes[window.slices(padded)]

    codes, windows = np.zeros((stack.grid.height, stack.grid.width), np.uint8), stack.tiles(smoothing)
    for window, part in zip(windows, job.parallel_map(assign, windows), strict=True):
        codes[window.slices()] = part
    return codes


def _cancellable(function: Any, *arguments: Any) -> None:
    try:
        checked(lambda: function(*arguments, callback=lambda *_: int(not job.is_cancelled())), "Zoning failed")
    finally:
        job.checkpoint()  # a cancelled GDAL call reports an error of its own, which this replaces


def _sieve(codes: Array, grid: Grid, cells: int) -> None:
    """Merge each patch of fewer cells into a neighbour, in place."""
    target, mask = in_memory(codes, grid.geotransform), in_memory(np.minimum(codes, 1), grid.geotransform)
    band = target.GetRasterBand(1)
    # GDAL leaves a small patch alone if no chain of neighbours leads to a large one, so the size is raised in steps.
    for size in sorted({cells // 64, cells // 16, cells // 4, cells} - {0, 1}):
        _cancellable(osgeo.gdal.SieveFilter, band, mask.GetRasterBand(1), band, size, 4)
        target.FlushCache()


def _summarise(
    stack: Stack, codes: Array, count: int, cell_areas: Floats, sample: Floats, drawn: Integers
) -> dict[str, Array]:
    """Area, and mean and standard deviation of each band over all cells. Renumbers `codes` in place."""
    origin = sample.mean(axis=0)  # sums of squares about a value near the mean keep their digits

    def sums(window: Window) -> Floats:
        part = codes[window.slices()]
        zone, centred = part[part > 0], stack.read(window)[:, part > 0] - origin[:, None]
        areas = np.broadcast_to(cell_areas[window.slices()[0], None], part.shape)[part > 0]
        return np.array([np.bincount(zone, terms, count + 1) for terms in (None, areas, *centred, *centred**2)])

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
        codes[rows] = renumbered[codes[rows]]
    return columns


def _commonest(values: Floats, band: Any) -> str:
    if not len(values):
        return ""
    codes, counts = np.unique(values.astype(np.int64), return_counts=True)
    return str(band.legend.get(codes[counts.argmax()], codes[counts.argmax()]))


def dissolve(zones: Zones, grid: Grid) -> Sequence[bytes]:
    """One valid multipolygon, as WKB, for each zone in order. Neighbours share their edges exactly."""
    ogr = osgeo.ogr
    if (
        patches := sum(scipy.ndimage.label(zones.codes == code)[1] for code in zones.statistics["zone"])
    ) > MOST_PATCHES:
        raise InputError(
            f"The zones have {patches:,} patches; the limit for polygons is {MOST_PATCHES:,}. Raise MIN_AREA."
        )
    source = vectors_in_memory()
    layer = source.CreateLayer("zones")
    layer.CreateField(ogr.FieldDefn("zone", ogr.OFTInteger))
    raster = in_memory(zones.codes, grid.geotransform)
    band = raster.GetRasterBand(1)
    _cancellable(osgeo.gdal.Polygonize, band, band, layer, 0)
    shapes = [ogr.Geometry(ogr.wkbMultiPolygon) for _ in range(zones.count)]
    for feature in layer:
        job.checkpoint()
        whole = ogr.ForceToMultiPolygon(feature.GetGeometryRef().MakeValid())  # a ring may touch itself at a corner
        for at in range(whole.GetGeometryCount()):
            shapes[feature.GetField(0) - 1].AddGeometry(whole.GetGeometryRef(at))
    return [bytes(shape.ExportToWkb()) for shape in shapes]
