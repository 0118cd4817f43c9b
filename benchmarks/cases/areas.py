"""Management zones against scikit-learn with GDAL, and a Latin hypercube against the `clhs` package."""

from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array, Floats
from ...core.libraries import Library, osgeo, scipy, sklearn
from ...core.raster.resampling import in_memory
from ...core.survey import zones
from ...core.survey.patches import dissolve
from ...core.survey.sampling_plan import CANDIDATES, plan_samples
from ..harness import Bench, MadeSurvey, Setup, Timing, make_survey, timed
from ..peers import Peer
from ..peers.rasters import read_with_gdal, write_with_gdal

clhs: Any = Library("clhs")

ZONES, SITES = 4, 100


def _area(bench: Bench) -> tuple[MadeSurvey, str]:
    survey = make_survey(bench, 10, bench.side(500_000), 4)
    return survey, f"{survey.grid.cells:,} cells, 4 rasters"


def _cells(survey: MadeSurvey) -> Floats:
    """(bands, cells)."""
    return np.array([read_with_gdal(path).ravel() for path in survey.rasters])


def _zones_by_scikit_learn(bench: Bench, survey: MadeSurvey) -> Path:
    """The same trials on as many cells, a majority filter, one sieve, each zone's statistics, and polygons."""
    values, grid = _cells(survey), survey.grid
    scores = ((values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)).T.copy()
    drawn = scores[bench.random().choice(grid.cells, zones.FITTED_CELLS, replace=False)]
    models = {count: sklearn.cluster.KMeans(count, n_init=4).fit(drawn) for count in zones.SUGGESTED_COUNTS}
    distances = sklearn.metrics.pairwise_distances(drawn[: zones.SILHOUETTE_CELLS])
    for model in models.values():
        sklearn.metrics.silhouette_score(distances, model.labels_[: len(distances)], metric="precomputed")
    labels = models[ZONES].predict(scores).reshape(grid.height, grid.width)
    votes = [scipy.ndimage.uniform_filter(np.uint8(255) * (labels == label), 3) for label in range(ZONES)]
    codes = np.argmax(votes, axis=0).astype(np.uint8) + 1
    raster = in_memory(codes, grid.geotransform, grid.crs)
    band = raster.GetRasterBand(1)
    osgeo.gdal.SieveFilter(band, None, band, round(zones.DEFAULT_AREA_SHARE * grid.cells))
    raster.FlushCache()
    _zone_moments(codes, values)
    (bench.folder / "theirs.gpkg").unlink(missing_ok=True)
    polygons = osgeo.ogr.GetDriverByName("GPKG").CreateDataSource(str(bench.folder / "theirs.gpkg"))
    layer = polygons.CreateLayer("zones", raster.GetSpatialRef())
    layer.CreateField(osgeo.ogr.FieldDefn("zone", osgeo.ogr.OFTInteger))
    layer.StartTransaction()
    osgeo.gdal.Polygonize(band, None, layer, 0)
    layer.CommitTransaction()
    return write_with_gdal(bench.folder / "theirs.tif", grid, codes[None])


def _zone_moments(codes: Array, values: Floats) -> tuple[Floats, Floats]:
    """Each zone's cells, and each band's variance within it."""
    labels = codes.ravel().astype(np.intp)
    sizes = np.bincount(labels).clip(1)
    return sizes, np.array(
        [np.bincount(labels, band**2) / sizes - (np.bincount(labels, band) / sizes) ** 2 for band in values]
    )


def _zones(bench: Bench) -> Setup:
    (survey, size), output = _area(bench), bench.folder / "zones.tif"

    _ = sklearn.cluster, sklearn.metrics, scipy.ndimage  # imported before the peer's clock starts

    def check(theirs: Path) -> None:
        """k-means has many optima that are about as good, so the maps are compared by the variance that they leave."""
        values = _cells(survey)
        moments = (_zone_moments(read_with_gdal(path), values) for path in (output, theirs))
        left = [np.mean(within @ sizes / sizes.sum() / values.var(axis=1)) for sizes, within in moments]
        if left[0] > left[1] + 0.03:
            raise RuntimeError(f"Our zones leave {left[0]:.1%} of the variance, and the peer's {left[1]:.1%}")

    outputs = {"OUTPUT": str(output), "OUTPUT_POLYGONS": str(bench.folder / "zones.gpkg")}
    return Setup(
        size,
        {"COVARIATES": survey.rasters, "ZONES": ZONES, **outputs},
        lambda: dissolve(zones.make_zones(survey.stack(), ZONES).codes, survey.grid),
        Peer("scikit-learn and GDAL, in memory", lambda: timed(lambda: _zones_by_scikit_learn(bench, survey)), check),
    )


def _design(bench: Bench) -> Setup:
    (survey, size), output = _area(bench), str(bench.folder / "sites.gpkg")

    anneal = clhs.clhs

    def theirs() -> Floats:
        """From as many candidates as ours, with the package's default of 10,000 steps."""
        values = _cells(survey).T[bench.random().choice(survey.grid.cells, CANDIDATES, replace=False)].astype(float)
        with np.errstate(over="ignore"):  # and only random swaps: the package's other kind fails on current NumPy
            return values[anneal(values, SITES, p=1 - 1e-12, progress=False, random_state=bench.seed)["sample_indices"]]

    def check(chosen: Floats) -> None:
        source = osgeo.ogr.Open(output)
        ours = np.array([[site[name] for name in survey.covariates] for site in source.GetLayer()])
        edges = np.quantile(_cells(survey), np.arange(1, SITES) / SITES, axis=1).T
        filled = [sum(np.unique(row).size for row in map(np.searchsorted, edges, sites.T)) for sites in (ours, chosen)]
        if len(ours) != SITES or filled[0] < filled[1]:
            raise RuntimeError(f"Our sites fill {filled[0]} strata, and the peer's {filled[1]}")

    return Setup(
        f"{SITES} sites by Latin hypercube, {size}",
        {"COVARIATES": survey.rasters, "COUNT": SITES, "OUTPUT": output},
        lambda: plan_samples("clhs", survey.stack(), SITES),
        Peer("clhs", lambda: timed(theirs), check),
    )


RACES = ()
TIMINGS = (Timing("zones", _zones), Timing("samplingdesign", _design))
