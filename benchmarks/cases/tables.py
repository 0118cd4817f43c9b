"""The algorithms that read a table and write one, from a file to a GeoPackage with its spatial index."""

import logging
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...core import job
from ...core.arrays import Floats
from ...core.data import Sites
from ...core.libraries import Library, osgeo, sklearn
from ...core.model.composition import WHOLE, close_counting
from ...core.model.fit import fit
from ...core.model.mapping import produce_at
from ...core.model.products import Request
from ...core.model.recipe import FOREST_KRIGING
from ...core.model.storage import SavedModel, load_model, save_model
from ...core.model.texture import PARTS
from ...core.raster import Frame, RasterFile, write_raster
from ...core.survey.horizons import GLOBAL_SOIL_MAP, find_horizons, parse_depths
from ...core.survey.standard_depths import DepthRules, standard_depths
from ...core.tables.reader import read_lab_file
from ...core.tables.table import Table
from ...tools import launch
from ...tools.fixtures import smooth_field, write_points
from ..core_calls import samples_of
from ..harness import CRS, Bench, Outcome, Setup, Timing, make_survey, timed
from ..peers import ADDS_A_FIFTH, Peer, agreeing

mpspline: Any = Library("mpspline")
pyogrio: Any = Library("pyogrio")

TYPED_POINTS = ["AUTODETECT_TYPE=YES", "X_POSSIBLE_NAMES=lon", "Y_POSSIBLE_NAMES=lat"]


def _last_field(path: str | Path, field: str = "") -> Floats:
    frame = pyogrio.read_dataframe(path, read_geometry=False)
    return np.asarray(frame[field or frame.columns[-1]], float)


def _peer(
    name: str, write: Callable[[str], object], ours: Path, field: str = "", least: float = 0.999999, goal: float = 2
) -> Peer:
    """A peer that writes a GeoPackage, whose last field must agree with our last one, or with our `field`."""
    theirs = ours.with_name("peer.gpkg")

    def run() -> tuple[float, object]:
        theirs.unlink(missing_ok=True)
        return timed(lambda: write(str(theirs)) and None)[0], _last_field(theirs)

    return Peer(name, run, lambda answer: agreeing(_last_field(ours, field), answer, least), goal)


def _lab_files(folder: Path, random: np.random.Generator, rows: int) -> tuple[Path, Path]:
    """A file with Windows-1252, a title, decimal commas and non-detects; and the same rows tidied, for GDAL."""
    lines = ["id;lon;lat;use;clay;ph;cd;zn"]
    for row, (x, y, clay, ph, cd, zn) in enumerate(random.random((rows, 6)).tolist()):
        cells = [f"S{row}", f"{x - 53:.6f}", f"{y - 30:.6f}", "Feijão" if row % 3 else "Soja", f"{60 * clay:.1f}"]
        lines.append(";".join([*cells, f"{4 + 4 * ph:.2f}", "<0.05" if cd < 0.05 else f"{cd:.3f}", f"{900 * zn:.0f}"]))
    text, lab, tidy = "\n".join([*lines, ""]), folder / "lab.csv", folder / "tidy.csv"
    lab.write_text("Relatório;;;;;;;\n" + text.replace(".", ","), "cp1252")
    tidy.write_text(text.replace(";", ",").replace("<", ""), "utf-8")
    return lab, tidy


def _translated(source: str | Path, destination: str, **options: object) -> Any:
    """What ogr2ogr does, without its start."""
    opened = osgeo.gdal.OpenEx(str(source), open_options=TYPED_POINTS if Path(source).suffix == ".csv" else [])
    return osgeo.gdal.VectorTranslate(destination, opened, **options)


def _import(bench: Bench) -> Setup:
    rows, output = round(100_000 * bench.scale), bench.folder / "samples.gpkg"
    lab, tidy = _lab_files(bench.folder, bench.random(), rows)
    write = partial(_translated, tidy, dstSRS="EPSG:4326", reproject=False)
    peer = _peer("ogr2ogr, on a tidied file", write, output, goal=ADDS_A_FIFTH)
    return Setup(f"{rows:,} rows of 8 fields", {"INPUT": lab, "OUTPUT": output}, lambda: read_lab_file(lab), peer)


def _closure_fields(bench: Bench) -> Setup:
    survey, output = make_survey(bench, round(10_000 * bench.scale), 200, 3), bench.folder / "rows.gpkg"
    shares = ", ".join(f"100 * max({part}, 0) / (sand + silt + clay) AS {part}_closed" for part in PARTS)
    write = partial(_translated, survey.points, SQLStatement=f"SELECT *, {shares} FROM samples")
    return Setup(
        f"{len(survey.xy):,} rows",
        {"INPUT": survey.points, "FIELDS": list(PARTS), "OUTPUT": output},
        lambda: close_counting(np.array([survey.columns[part] for part in PARTS]), WHOLE, Counter()),
        _peer("ogr2ogr with SQL", write, output, goal=ADDS_A_FIFTH),
    )


def _extract(bench: Bench) -> Setup:
    """QGIS's own algorithm takes one raster, so it gets them stacked."""
    survey, output = make_survey(bench, round(10_000 * bench.scale), 1000, 8), bench.folder / "rows.gpkg"
    stacked = bench.folder / "stack.tif"
    write_raster(RasterFile(stacked, list(survey.covariates)), survey.grid, survey.stack().read())

    def write(path: str) -> None:
        launch.run_in_process("native:rastersampling", {"INPUT": survey.points, "RASTERCOPY": stacked, "OUTPUT": path})

    return Setup(
        f"{len(survey.xy):,} points, 8 covariates",
        {"INPUT": survey.points, "COVARIATES": survey.rasters, "OUTPUT": output},
        lambda: survey.stack().sample(survey.xy),
        _peer("QGIS's raster sampling", write, output),
    )


def _predict_points(bench: Bench) -> Setup:
    survey, output = make_survey(bench, round(10_000 * bench.scale), 1000, 8), bench.folder / "rows.gpkg"
    samples, model = samples_of(survey).take(slice(300)), bench.folder / "model.soilmodel"
    save_model(SavedModel(fit(FOREST_KRIGING, samples), Frame(CRS), ("target",)), model)
    forest = sklearn.ensemble.RandomForestRegressor(500, max_features=1 / 3, n_jobs=job.available_cores())
    forest.fit(np.column_stack(list(samples.sites.columns.values())), samples.target)

    def write(path: str) -> None:
        frame = pyogrio.read_dataframe(survey.points)
        frame["predicted"] = forest.predict(survey.stack().sample(frame.get_coordinates().to_numpy()).T)
        pyogrio.write_dataframe(frame, path)

    def core() -> None:
        columns = dict(zip(survey.covariates, survey.stack().sample(survey.xy), strict=True))
        produce_at(load_model(model).model, Sites(survey.xy, columns), Request(("prediction", "uncertainty")))

    return Setup(
        f"forest kriging, {len(survey.xy):,} points, 8 covariates",
        {"MODEL": model, "INPUT": survey.points, "COVARIATES": survey.rasters, "OUTPUT": output},
        core,
        _peer("GeoPandas and scikit-learn's forest alone", write, output, "predicted", 0.8),
    )


def _standard_depths(bench: Bench) -> Setup:
    profiles, random, output = round(2000 * bench.scale), bench.random(), bench.folder / "profiles.gpkg"
    number, thickness = np.repeat(np.arange(profiles), 5), random.integers(10, 50, (profiles, 5))
    xy, bottom = random.uniform(0, 10_000, (profiles, 2))[number], np.cumsum(thickness, axis=1).ravel()
    clay = 25 + 5 * smooth_field(random, xy[:, 0], xy[:, 1], 1500) + bottom / 10 + random.normal(0, 2, len(xy))
    columns = {"id": number, "upper": bottom - thickness.ravel(), "lower": bottom, "clay": clay}
    xy += np.array([500_000, 5_000_000])
    path, table = write_points(bench.folder / "horizons.gpkg", xy, CRS, columns), Table("horizons", columns, xy, CRS)
    logging.getLogger("mpspline").setLevel(logging.ERROR)  # it remarks on every deep profile

    def write(destination: str) -> None:
        frame, horizons = pyogrio.read_dataframe(path), {}  # type: ignore[var-annotated]
        for row in frame[list(columns)].to_dict("records"):
            horizons.setdefault(row["id"], []).append(row | {"hzname": "H"})
        given = [{"id": key, "horizons": own} for key, own in horizons.items()]
        means = mpspline.mpspline(given, "clay", output_type="wide", parallel=True, batch_size=profiles)
        means = means[sorted(means.columns, key="clay_15_30".__eq__)]
        pyogrio.write_dataframe(frame[["id", "geometry"]].drop_duplicates("id").merge(means, on="id"), destination)

    return Setup(
        f"{profiles:,} profiles of 5 horizons",
        {"INPUT": path, "GROUP_FIELD": "id", "FIELDS": ["clay"], "OUTPUT": output},
        lambda: standard_depths(
            table, find_horizons(table, "id"), ["clay"], parse_depths(GLOBAL_SOIL_MAP), DepthRules()
        ),
        _peer("GeoPandas and mpspline", write, output, "clay_15_30", 0.999),
    )


def reading(bench: Bench) -> list[Outcome]:
    """Every field and location, by the reader that all algorithms use. GDAL reads into a layer in memory."""
    launch.start_qgis()
    from qgis.core import QgsProcessingContext

    from ...algorithms.run import Run
    from ...algorithms.samples.extractcovariates import ExtractCovariates
    from ...algorithms.table_input import read_table

    def ours(path: Path) -> Table:
        return read_table(
            Run(ExtractCovariates().create(), {"INPUT": str(path)}, QgsProcessingContext(), None), "INPUT"
        )

    rows, package, outcomes = round(1_000_000 * bench.scale), bench.folder / "lab.gpkg", []
    tidy = _lab_files(bench.folder, bench.random(), rows)[1]
    launch.run_in_process("importsamples", {"INPUT": tidy, "OUTPUT": package})
    for name, path in (("GeoPackage", package), ("CSV file", tidy)):
        seconds, table = timed(partial(ours, path))
        theirs, dataset = timed(partial(_translated, path, "", format="Memory"))
        layer, some = dataset.GetLayer(0), range(0, rows, 1000)
        first = layer.GetNextFeature().GetFID()
        agreement = agreeing(
            table.columns["lat"][some], np.array([layer.GetFeature(first + at)["lat"] for at in some]), 0.999999
        )
        title = f"Reading {rows:,} features of 8 fields from a {name}"
        outcomes.append(Outcome(title, seconds, "ogr2ogr, into memory", theirs, ADDS_A_FIFTH, agreement, "processing"))
    return outcomes


RACES = (reading,)
TIMINGS = (
    Timing("importsamples", _import),
    Timing("closurefields", _closure_fields),
    Timing("extractcovariates", _extract),
    Timing("predictpoints", _predict_points),
    Timing("standarddepths", _standard_depths),
)
