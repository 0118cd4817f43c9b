"""Depth slices, means over polygons and spatial variables."""

import numpy as np

from ...core import job
from ...core.arrays import Floats
from ...core.libraries import osgeo, scipy
from ...core.model.area_means import area_means
from ...core.model.fit import fit
from ...core.model.mapping import map_model
from ...core.model.products import Request
from ...core.model.recipe import FOREST_KRIGING, Recipe
from ...core.model.spatial_variables import AUTOCORRELATION, REGIONALIZATION
from ...core.model.storage import SavedModel, save_model
from ...core.model.variable_maps import fit_variable_maps
from ...core.raster import Frame, Outline, RasterFile, Stack, open_bands
from ...core.survey.depth_slices import Slices, study_slices
from ...core.survey.horizons import find_horizons, parse_depths
from ...core.survey.placement import GridSettings
from ...core.survey.standard_depths import DepthRules
from ...core.tables.table import Table
from ...core.validation.folds import FoldSettings
from ...tools.boxes import write_boxes
from ...tools.fixtures import smooth_field, write_points
from ..core_calls import parameters_of, samples_of, write_map
from ..harness import CRS, Bench, Setup, Timing, make_survey, timed
from ..peers import Peer, agreeing, run_r
from .kriging import LIKE_PYKRIGE, by_pykrige, cell_centres

# gstat cannot fit the vertical anisotropy, so it is told one: 5 m across for a centimetre down.
DEPTHS = """d <- read("horizons.bin", 5); cells <- read("cells.bin", 3); d$V3 <- 5 * d$V3; cells$V3 <- 5 * cells$V3
slices <- function(d, sites) { trend <- lm(V4 ~ V3, d); d$V4 <- residuals(trend)
  model <- fit.variogram(variogram(V4 ~ 1, ~V1 + V2 + V3, d), vgm("Exp"))
  predict(trend, sites) + krige(V4 ~ 1, ~V1 + V2 + V3, d, sites, model, nmax = 32, debug.level = 0)$var1.pred }
seconds <- system.time({ for (k in 0:9) slices(d[d$V5 %% 10 != k, ], d[d$V5 %% 10 == k, ]); map <- slices(d, cells) })
finish(seconds, unname(map))"""

# The forest's mean over each field's cells, plus block kriging of its residuals. Fitting is not timed.
AREAS = """d <- read("samples.bin", 8); cells <- read("cells.bin", 6); fields <- read("fields.bin", 2)
threads <- as.integer(Sys.getenv("OMP_NUM_THREADS")); forest <- ranger(x = d[1:5], y = d$V8, num.threads = threads)
d$r <- d$V8 - forest$predictions; model <- fit.variogram(variogram(r ~ 1, ~V6 + V7, d), vgm("Exp"))
names(fields) <- c("V6", "V7"); blocks <- split(cells, (seq_len(nrow(cells)) - 1) %/% 50000)
seconds <- system.time({
  trend <- unlist(lapply(blocks, function(part) predict(forest, part, num.threads = threads)$predictions))
  kriged <- krige(r ~ 1, ~V6 + V7, d, fields, model, block = c(500, 500), debug.level = 0)
  means <- as.vector(tapply(trend, cells$V6, mean)) + kriged$var1.pred })
finish(seconds, means)"""


def _depth_kriging(bench: Bench) -> Setup:
    random, number = bench.random(), np.repeat(np.arange(200), 5)
    xy, thickness = random.uniform(0, 10_000, (200, 2))[number], random.integers(10, 50, (200, 5))
    bottom = np.cumsum(thickness, axis=1).ravel()
    clay = 25 + 5 * smooth_field(random, xy[:, 0], xy[:, 1], 1500) + bottom / 10 + random.normal(0, 2, len(xy))
    columns = {"id": number, "top": bottom - thickness.ravel(), "bottom": bottom, "clay": clay}
    xy += np.array([500_000, 5_000_000])
    side, depths, output = bench.side(40_000), "0, 30, 60, 100", bench.folder / "clay.tif"
    slices, grid = Slices(parse_depths(depths), DepthRules(), Request()), GridSettings(cell_size=10_000 / side)

    def core() -> None:
        table = Table("horizons", columns, xy, CRS)
        study = study_slices(table, find_horizons(table, "id"), "clay", slices, grid, FoldSettings())
        files = {"prediction": RasterFile(output, study.model.products()["prediction"].bands)}
        map_model(study.model, study.frame, study.stack, files, Request())

    def theirs() -> tuple[float, Floats]:
        ours = Stack.of(open_bands(output))
        centres = ours.grid.centres(*np.nonzero(np.isfinite(ours.read()[0])))
        cells = np.vstack([np.insert(centres, 2, middle, axis=1) for middle in slices.intervals.mean(axis=1)])
        horizons = np.column_stack([xy, (columns["top"] + bottom) / 2, clay, number])
        return run_r(bench.folder, "gstat", DEPTHS, horizons=horizons, cells=cells)

    def check(found: Floats) -> str:
        ours = Stack.of(open_bands(output)).read()
        return agreeing(ours[np.isfinite(ours)], found, 0.9)

    parameters = {"INPUT": write_points(bench.folder / "horizons.gpkg", xy, CRS, columns), "GROUP_FIELD": "id"}
    parameters |= {"TARGET": "clay", "DEPTHS": depths, "OUTPUT": str(output)}
    size = f"200 profiles, {side**2:,} cells, 3 depths, validated"
    return Setup(
        size, {**parameters, "CELL_SIZE": grid.cell_size}, core, Peer("gstat, from 32 horizons", theirs, check)
    )


def _area_means(bench: Bench) -> Setup:
    across = round(4 * bench.scale**0.5)
    survey, output = make_survey(bench, 200, 50 * across, 5), bench.folder / "means.gpkg"
    model = fit(FOREST_KRIGING, samples_of(survey))
    frame, path = Frame.around(survey.xy, CRS), bench.folder / "model.soilmodel"
    save_model(SavedModel(model, frame, ("target",)), path)
    corners = np.array(survey.grid.bounds[:2]) + 500 * np.indices((across, across)).reshape(2, -1).T
    layer, polygons = write_boxes(bench.folder / "fields.gpkg", np.hstack([corners, corners + 500]), CRS)

    def theirs() -> tuple[float, Floats]:
        field = (cell_centres(survey) - corners[0]) // 500 @ [across, 1]
        cells = np.column_stack([*survey.stack().read().reshape(5, -1), field])
        samples = np.column_stack([*survey.covariates.values(), survey.xy, survey.columns["target"]])
        return run_r(bench.folder, "gstat ranger", AREAS, samples=samples, cells=cells, fields=corners + 250)

    def check(found: Floats) -> str:
        source = osgeo.ogr.Open(str(output))
        return agreeing(np.array([feature["mean"] for feature in source.GetLayer()]), found, 0.9)

    return Setup(
        f"{across**2} polygons of 2,500 cells, forest kriging",
        {"MODEL": str(path), "INPUT": layer, "COVARIATES": survey.rasters, "OUTPUT": str(output)},
        lambda: area_means(model, frame, survey.stack(), Outline(polygons, CRS), 90),
        Peer("ranger and gstat's block kriging, without the forest's error", theirs, check),
    )


def _spatial_variables(bench: Bench) -> Setup:
    survey, output = make_survey(bench, 300, bench.side(500_000), 1), bench.folder / "variables.tif"
    samples, recipe = samples_of(survey), Recipe(spatial_variables=AUTOCORRELATION + REGIONALIZATION)

    def theirs() -> dict[str, Floats]:
        cells = cell_centres(survey)
        distance, rows = scipy.spatial.cKDTree(survey.xy).query(cells, 15, workers=job.available_cores())
        return {
            "sv_neighbours": np.average(samples.target[rows[:, :3]], 1, 1 / distance[:, :3]),
            "sv_idw": np.average(samples.target[rows], 1, distance**-2),
            "sv_kriging": by_pykrige(survey.xy, samples.target, cells)[0],
        }

    def check(found: dict[str, Floats]) -> list[str]:
        ours = {band.name: Stack.of([band]).read() for band in open_bands(output)}
        return [agreeing(ours[name], found[name], LIKE_PYKRIGE if name == "sv_kriging" else 0.99999) for name in found]

    return Setup(
        f"300 samples, {survey.grid.cells:,} cells, 8 variables",
        parameters_of(survey) | {"OUTPUT": str(output)},
        lambda: write_map(bench, survey, fit_variable_maps(recipe, samples, samples.target)[0], "variables"),
        Peer("SciPy and PyKrige, for three of them", lambda: timed(theirs), check),
    )


RACES = ()
TIMINGS = (
    Timing("depthkriging", _depth_kriging),
    Timing("areameans", _area_means),
    Timing("spatialvariables", _spatial_variables),
)
