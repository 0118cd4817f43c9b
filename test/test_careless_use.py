"""Ordinary slips, made in every algorithm. Each gets the right result or a message that names the cause."""

import csv
import os
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsGeometry,
    QgsProcessingException,
    QgsRasterLayer,
    QgsRasterRange,
    QgsVectorLayer,
)
from soilmap.provider import algorithm_classes
from soilmap.tools import launch

INPUTS = {kind().name(): {each.name: each for each in kind.inputs} for kind in algorithm_classes()}
NEEDS_MORE = {"importsamples", "distance", "areameans", "terrain", "predict", "predictpoints"}
WITH_SAMPLES = sorted(name for name, inputs in INPUTS.items() if "INPUT" in inputs and name not in NEEDS_MORE)
MARKUP = "<img src=x onerror=alert(1)> $a^$ é"
FORMULA = "=HYPERLINK(1)"
# What keeps each run short. Names that an algorithm does not have are not passed.
QUICK = {"FOLDS": 2, "CELL_SIZE": 40, "DEPTHS": "0-30"}
METHODS = {
    "soiltexture": {"METHOD": "regressionkriging"},
    "comparemodels": {"MODELS": ["linear"]},
    "explain": {"LEARNER": "linear"},
    "machinelearning": {"LEARNER": "linear"},
}


class Survey:
    """Forty samples, a raster, and the parameters with which any algorithm runs on them."""

    def __init__(self, make_points, make_raster):
        random = np.random.default_rng(0)
        self.make_points, self.make_raster = make_points, make_raster
        self.cells = np.add.outer(np.arange(20.0), np.sin(np.arange(20)) * 3)
        self.raster = make_raster("wetness", self.cells, cell=20)
        rows, columns = np.divmod(random.permutation(400)[:40], 20)
        self.xy = np.column_stack([500_010.0 + 20 * columns, 4_999_990.0 - 20 * rows])
        clay = np.round(10 + self.cells[rows, columns] + random.normal(0, 1, 40), 2)
        silt = np.round(random.uniform(20, 40, 40), 2)
        self.fields = {"clay": clay, "silt": silt, "sand": np.round(100 - clay - silt, 2), "top": np.zeros(40)}
        self.fields |= {"bottom": np.full(40, 30.0), "soil": np.where(clay > 20, "heavy", "light")}

    def points(self, name="samples", rows=slice(None), **more):
        fields = {key: column[rows] for key, column in (self.fields | more).items()}
        return self.make_points(name, self.xy[rows], **fields)

    def parameters(self, algorithm, source, target="clay", classes="soil", **more):
        given = {"INPUT": source, "TARGET": classes if algorithm == "classify" else target, "MAP": self.raster}
        given |= {"COVARIATES": [self.raster], "SAND": "sand", "SILT": "silt", "CLAY": target}
        given |= {"FIELDS": [target, "silt", "sand"], **QUICK, **METHODS.get(algorithm, {}), **more}
        return {name: value for name, value in given.items() if name in INPUTS[algorithm]}


@pytest.fixture
def survey(qgis_app, make_points, make_raster):
    return Survey(make_points, make_raster)


@pytest.fixture
def refused(run):
    def check(cause, algorithm, **parameters):
        with pytest.raises(QgsProcessingException) as caught:
            run(algorithm, **parameters)
        assert "Traceback" not in str(caught.value) + run.log
        assert re.search(cause, str(caught.value))

    return check


def outputs(algorithm, folder):
    """A file for each table and report, and for the main raster."""
    suffixes = {"TableOutput": "csv", "RasterOutput": "tif", "FileOutput": "html"}
    return {
        name: str(folder / f"{name} é.{suffixes[type(each).__name__]}")
        for name, each in INPUTS[algorithm].items()
        if type(each).__name__ == "TableOutput" or name in ("OUTPUT", "OUTPUT_REPORT")
    }


@pytest.mark.parametrize("algorithm", WITH_SAMPLES)
def test_wrong_layers_and_fields(survey, refused, algorithm, tmp_path):
    asked, points = outputs(algorithm, tmp_path / "out"), survey.points()
    refused("no features", algorithm, **survey.parameters(algorithm, survey.points("empty", slice(0))), **asked)
    refused("wetness", algorithm, **survey.parameters(algorithm, survey.raster), **asked)
    refused("gone.gpkg", algorithm, **survey.parameters(algorithm, str(tmp_path / "gone.gpkg")), **asked)
    if algorithm != "extractcovariates":
        refused("no field 'lime'", algorithm, **survey.parameters(algorithm, points, "lime", "lime"), **asked)
        blank = survey.points("blank", lime=np.full(40, np.nan))
        refused("lime", algorithm, **survey.parameters(algorithm, blank, "lime", "lime"), **asked)
    if algorithm not in ("extractcovariates", "classify", "assessmap", "rankcovariates", "exploresamples"):
        refused("soil", algorithm, **survey.parameters(algorithm, points, "soil"), **asked)
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("algorithm", WITH_SAMPLES)
def test_an_output_that_is_an_input(survey, refused, algorithm):
    points = survey.points()
    for name, each in INPUTS[algorithm].items():
        victim = (
            points if type(each).__name__ == "TableOutput" or "COVARIATES" not in INPUTS[algorithm] else survey.raster
        )
        if each.is_output and name.startswith("OUTPUT"):
            before = Path(victim).read_bytes()
            refused("overwrit", algorithm, **survey.parameters(algorithm, points), **{name: victim})
            assert Path(victim).read_bytes() == before


@pytest.mark.parametrize("algorithm", WITH_SAMPLES)
def test_markup_formulas_and_accents_stay_text(run, survey, algorithm, tmp_path):
    labels = np.where(survey.fields["clay"] > 20, FORMULA, MARKUP)
    source = survey.points("échantillons été", **{MARKUP: survey.fields["clay"], FORMULA: labels})
    survey.raster = survey.make_raster("humidité 2", survey.cells, cell=20, bands=[f"@{MARKUP}"])
    asked = outputs(algorithm, tmp_path / "mes résultats")
    results = run(algorithm, **survey.parameters(algorithm, source, MARKUP, FORMULA), **asked)
    for name in asked:
        path = Path(results[name])
        assert path.stat().st_size
        if path.suffix == ".html":
            assert "<img src=x" not in path.read_text(encoding="utf-8")
        elif path.suffix == ".csv":
            cells = [cell for row in csv.reader(path.read_text(encoding="utf-8").splitlines()) for cell in row]
            assert not [cell for cell in cells if cell[:1] in ("=", "@")]


def test_every_form_of_the_same_samples_gives_the_same_map(run, survey, read_raster, tmp_path):
    def mapped(source, **more):
        parameters = survey.parameters("regressionkriging", source, "CLAY ", **more)
        results = run("regressionkriging", **parameters, OUTPUT="TEMPORARY_OUTPUT")
        return np.append(next(iter(read_raster(results["OUTPUT"]).values())), results["RMSE"])

    def reshaped(kind, change):
        layer = QgsVectorLayer(f"{kind}?crs=EPSG:32633", "shapes", "memory")
        layer.dataProvider().addAttributes(clean.fields())
        layer.updateFields()
        for feature in clean.getFeatures():
            feature.setGeometry(change(feature.geometry()))
            layer.dataProvider().addFeature(feature)
        return layer

    clean = QgsVectorLayer(survey.points())
    expected = mapped(clean)
    rows = [f"{x};{y};{clay}".replace(".", ",") for (x, y), clay in zip(survey.xy, survey.fields["clay"], strict=True)]
    (tmp_path / "lab.csv").write_text("\n".join(["Résultats", "", "X;Y; Clay", "m;m;%", *rows]), encoding="utf-16")
    imported = run("importsamples", INPUT=str(tmp_path / "lab.csv"), SAMPLE_CRS="EPSG:32633", OUTPUT="TEMPORARY_OUTPUT")
    mislabelled = QgsVectorLayer(survey.make_points("mislabelled", survey.xy, "EPSG:4326", **survey.fields))
    mislabelled.setCrs(QgsCoordinateReferenceSystem("EPSG:32633"))
    for source in (
        str(tmp_path / "lab.csv"),
        imported["OUTPUT"],
        mislabelled,
        survey.points("text", clay=survey.fields["clay"].astype(str)),
        reshaped("MultiPoint", lambda point: QgsGeometry.collectGeometry([point])),
        reshaped("Polygon", lambda point: point.buffer(5, 1)),
    ):
        np.testing.assert_allclose(mapped(source), expected, rtol=1e-4)


def test_nodata_and_crs_set_only_in_the_project(run, survey, read_raster):
    survey.cells[:2] = 77
    layer = QgsRasterLayer(survey.make_raster("odd", survey.cells, cell=20, crs="EPSG:32632"), "odd")
    layer.setCrs(QgsCoordinateReferenceSystem("EPSG:32633"))
    layer.dataProvider().setUserNoDataValue(1, [QgsRasterRange(77, 77)])
    for algorithm, more in (("regressionkriging", {"INPUT": survey.points(), "TARGET": "clay"}), ("zones", {})):
        (values,) = read_raster(
            run(algorithm, COVARIATES=[layer], OUTPUT="TEMPORARY_OUTPUT", **more)["OUTPUT"]
        ).values()
        assert np.isnan(values[:2]).all()
        assert np.isfinite(values[2:]).all()


def test_non_detects_reach_the_exceedance_map(run, survey, read_raster, tmp_path):
    clay = survey.fields["clay"]
    rows = [f"{x},{y},{'<18' if value < 18 else value}" for (x, y), value in zip(survey.xy, clay, strict=True)]
    (tmp_path / "lab.csv").write_text("\n".join(["x,y,clay", *rows]))
    imported = run("importsamples", INPUT=str(tmp_path / "lab.csv"), SAMPLE_CRS="EPSG:32633", OUTPUT="TEMPORARY_OUTPUT")
    maps = []
    for source in (str(tmp_path / "lab.csv"), imported["OUTPUT"]):
        parameters = {"INPUT": source, "TARGET": "clay", "COVARIATES": [survey.raster], "THRESHOLD": 15}
        results = run("regressionkriging", **parameters, OUTPUT_EXCEEDANCE="TEMPORARY_OUTPUT")
        assert results["SAMPLES_USED"] == 40
        maps += read_raster(results["OUTPUT_EXCEEDANCE"]).values()
    np.testing.assert_allclose(*maps, atol=1e-5)
    # Read as measurements, the limits would put every cell above the threshold.
    assert maps[0][survey.cells < 2].mean() < 0.3
    assert maps[0][survey.cells > 9].min() > 0.7


def test_a_cut_off_model_or_the_wrong_file(run, survey, refused, tmp_path):
    model, points = tmp_path / "clay.soilmodel", survey.points()
    run("regressionkriging", **survey.parameters("regressionkriging", points), OUTPUT_MODEL=str(model))
    whole = model.read_bytes()
    for content in (whole[: len(whole) // 2], whole[:200] + b"x" + whole[201:], b"", Path(points).read_bytes()):
        model.write_bytes(content)
        for algorithm in ("predict", "predictpoints", "explain"):
            parameters = survey.parameters(algorithm, points, MODEL=str(model), OUTPUT="TEMPORARY_OUTPUT")
            refused("clay.soilmodel.*(damaged|altered)", algorithm, **parameters)


@pytest.mark.parametrize("name", ["OUTPUT", "OUTPUT_POINTS", "OUTPUT_REPORT"])
def test_a_folder_that_cannot_be_written(survey, refused, tmp_path, name):
    parameters = survey.parameters("kriging", survey.points())
    (tmp_path / "notes").write_text("a file, where a folder is meant")
    refused("Cannot write", "kriging", **parameters, **{name: str(tmp_path / "notes" / "result.gpkg")})
    (tmp_path / "locked").mkdir(mode=0o500)
    if not os.access(tmp_path / "locked", os.W_OK):  # an administrator can write anywhere
        refused("Cannot write", "kriging", **parameters, **{name: str(tmp_path / "locked" / "result.gpkg")})


@pytest.mark.parametrize("result", ["map.tif", "points.gpkg", "points.csv", "points.shp", "points.xlsx"])
def test_a_full_disk_spoils_no_earlier_result(tmp_path, make_raster, result):
    resource = pytest.importorskip("resource")
    random, folder = np.random.default_rng(0), tmp_path / "results"
    folder.mkdir()
    (folder / result).write_text("earlier work")
    if result == "map.tif":
        algorithm, source = "terrain", make_raster("dem", random.normal(100, 1, (500, 500)))
    else:
        algorithm, source = "importsamples", tmp_path / "lab.csv"
        np.savetxt(source, random.random((20_000, 4)), delimiter=",", header="lon,lat,a,b", comments="")

    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    command = launch.command_for(algorithm, {"INPUT": source, "OUTPUT": folder / result})
    variables = launch.environment(launch.make_profile(tmp_path / "profile"))
    done = subprocess.run(command, env=variables, capture_output=True, text=True, preexec_fn=fill_the_disk)
    assert done.returncode == 1
    assert re.search("disk.* full", done.stderr)
    assert "Traceback" not in done.stderr
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [(result, "earlier work")]


def test_a_style_that_fails_does_not_fail_the_run(run, survey, read_raster, tmp_path):
    (tmp_path / "map.qml").mkdir()
    results = run("kriging", **survey.parameters("kriging", survey.points()), OUTPUT=str(tmp_path / "map.tif"))
    assert np.isfinite(read_raster(results["OUTPUT"])["clay"]).all()
