"""Importing, depths, zones and designs. At scale 10 the import has a million rows, and should take under 30 s."""

import numpy as np

from ...core.model.mapping import map_model
from ...core.model.products import Request
from ...core.raster import RasterFile, Stack
from ...core.survey.depth_slices import Slices, study_slices
from ...core.survey.horizons import GLOBAL_SOIL_MAP, find_horizons, parse_depths
from ...core.survey.placement import GridSettings
from ...core.survey.sampling_plan import plan_samples
from ...core.survey.standard_depths import DepthRules, standard_depths
from ...core.survey.zones import dissolve, make_zones
from ...core.tables.reader import read_lab_file
from ...core.tables.table import Table
from ...core.validation.folds import FoldSettings
from ...tools.fixtures import smooth_field, write_points
from ..harness import CRS, Bench, Setup, Timing, make_survey


def _import(bench: Bench) -> Setup:
    """A file that takes the reader's slow paths: Windows-1252, a title, decimal commas and non-detects."""
    rows, path = round(100_000 * bench.scale), bench.folder / "lab.csv"
    with path.open("w", encoding="cp1252") as file:
        file.write("Relatório;;;;;;;\nid;lon;lat;use;clay;ph;cd;zn\n")
        for row, (x, y, clay, ph, cd, zn) in enumerate(bench.random().random((rows, 6)).tolist()):
            cells = [f"S{row}", f"{x - 53:.6f}", f"{y - 30:.6f}", "Feijão" if row % 3 else "Soja", f"{60 * clay:.1f}"]
            cells += [f"{4 + 4 * ph:.2f}", "<0.05" if cd < 0.05 else f"{cd:.3f}", f"{900 * zn:.0f}"]
            file.write(";".join(cells).replace(".", ",") + "\n")
    parameters = {"INPUT": str(path), "OUTPUT": str(bench.folder / "samples.gpkg")}
    return Setup(f"{rows:,} rows of 8 fields", parameters, lambda: read_lab_file(path))


def _horizons(bench: Bench, profiles: int) -> tuple[Table, dict[str, object]]:
    random, number = bench.random(), np.repeat(np.arange(profiles), 5)
    xy = random.uniform(0, 10_000, (profiles, 2))[number]
    thickness = random.integers(10, 50, (profiles, 5))
    bottom = np.cumsum(thickness, axis=1).ravel()
    clay = 25 + 5 * smooth_field(random, xy[:, 0], xy[:, 1], 1500) + bottom / 10 + random.normal(0, 2, len(xy))
    columns = {"id": number, "top": bottom - thickness.ravel(), "bottom": bottom, "clay": clay}
    xy += np.array([500_000, 5_000_000])
    path = write_points(bench.folder / "horizons.gpkg", xy, CRS, columns)
    return Table("horizons", columns, xy, CRS), {"INPUT": path, "GROUP_FIELD": "id"}


def _standard_depths(bench: Bench) -> Setup:
    profiles, intervals = round(5000 * bench.scale), parse_depths(GLOBAL_SOIL_MAP)
    table, parameters = _horizons(bench, profiles)
    parameters |= {"FIELDS": ["clay"], "OUTPUT": str(bench.folder / "profiles.gpkg")}
    return Setup(
        f"{profiles:,} profiles of 5 horizons",
        parameters,
        lambda: standard_depths(table, find_horizons(table, "id"), ["clay"], intervals, DepthRules()),
    )


def _depth_kriging(bench: Bench) -> Setup:
    side, depths, output = bench.side(40_000), "0, 30, 60, 100", bench.folder / "clay.tif"
    table, parameters = _horizons(bench, 200)
    parameters |= {"TARGET": "clay", "DEPTHS": depths, "CELL_SIZE": 10_000 / side, "OUTPUT": str(output)}
    slices, grid = Slices(parse_depths(depths), DepthRules(), Request()), GridSettings(cell_size=10_000 / side)

    def core() -> None:
        study = study_slices(table, find_horizons(table, "id"), "clay", slices, grid, FoldSettings())
        files = {"prediction": RasterFile(output, study.model.products()["prediction"].bands)}
        map_model(study.model, study.frame, study.stack, files, Request())

    return Setup(f"200 profiles, {side**2:,} cells, 3 depths", parameters, core)


def _area(bench: Bench) -> tuple[Stack, str, dict[str, object]]:
    survey = make_survey(bench, 10, bench.side(500_000), 4)
    return survey.stack(), f"{survey.grid.cells:,} cells, 4 rasters", {"COVARIATES": survey.rasters}


def _zones(bench: Bench) -> Setup:
    stack, size, parameters = _area(bench)
    parameters |= {"OUTPUT": str(bench.folder / "zones.tif"), "OUTPUT_POLYGONS": str(bench.folder / "zones.gpkg")}
    return Setup(size, parameters, lambda: dissolve(make_zones(stack), stack.grid))


def _design(bench: Bench) -> Setup:
    stack, size, parameters = _area(bench)
    parameters |= {"COUNT": 100, "OUTPUT": str(bench.folder / "sites.gpkg")}
    return Setup(f"100 sites by Latin hypercube, {size}", parameters, lambda: plan_samples("clhs", stack, 100))


RACES = ()
TIMINGS = (
    Timing("importsamples", _import),
    Timing("standarddepths", _standard_depths),
    Timing("depthkriging", _depth_kriging),
    Timing("zones", _zones),
    Timing("samplingdesign", _design),
)
