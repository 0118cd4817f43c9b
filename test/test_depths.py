"""Standard depths and kriging by depth."""

import numpy as np
import pytest
from qgis.core import QgsProcessingException
from soilmap.core import job
from soilmap.core.data import Sites
from soilmap.core.errors import InputError
from soilmap.core.model.products import Request
from soilmap.core.model.transforms import Transform
from soilmap.core.spatial.depth_kriging import fit_depth_kriging
from soilmap.core.survey.horizons import find_horizons, parse_depths
from soilmap.core.survey.spline import interval_means
from soilmap.core.survey.standard_depths import DepthRules, standard_depths
from soilmap.core.tables.table import Table
from soilmap.core.validation.folds import FoldSettings
from soilmap.core.validation.profiles import ProfileSurvey, fit_and_validate


def means(top, bottom, values, intervals, smoothing, coverage=0.5):
    top, bottom, values, intervals = (np.array(each, float) for each in (top, bottom, values, intervals))
    return interval_means(
        np.zeros(len(top), int), top, bottom, values[:, None], intervals, 1, smoothing, coverage
    ).ravel()


def depths(intervals, fields, rules=None, **columns):
    table = Table("horizons", {"id": ["A"] * len(columns["top"]), **columns})
    horizons = find_horizons(table, "id")
    result = standard_depths(table, horizons, fields, parse_depths(intervals), rules or DepthRules())
    return {name: column[0] for name, column in result.items()}, horizons.findings


@pytest.mark.parametrize("seed", range(20))
def test_the_unsmoothed_spline_keeps_every_horizons_mean(seed):
    random = np.random.default_rng(seed)
    edges = np.cumsum(random.uniform(1, 40, random.integers(2, 14)))
    kept = np.append(True, random.random(len(edges) - 2) < 0.75)
    top, bottom, values = edges[:-1][kept], edges[1:][kept], random.normal(0, 50, kept.sum())
    np.testing.assert_allclose(means(top, bottom, values, np.column_stack([top, bottom]), 0), values, atol=1e-8)


@pytest.mark.parametrize("smoothing", [0.1, 10])
def test_the_spline_is_the_curve_that_minimises_its_criterion(smoothing):
    top, bottom, values = np.array([0, 10, 40, 55]), np.array([10, 25, 55, 100]), np.array([30, 12, 25, 5.0])
    step = 0.1
    depth = np.arange(step / 2, 100, step)
    average = ((depth > top[:, None]) & (depth < bottom[:, None])) * step / (bottom - top)[:, None]
    slope = np.diff(np.eye(len(depth)), axis=0)
    curve = np.linalg.solve(average.T @ average / 4 + smoothing * slope.T @ slope / step, average.T @ values / 4)
    intervals = np.column_stack([np.arange(0, 100, 5), np.arange(5, 105, 5)])
    np.testing.assert_allclose(
        means(top, bottom, values, intervals, smoothing), curve.reshape(20, -1).mean(1), atol=2e-3
    )


def test_weighted_means_and_no_extrapolation():
    found = means([0, 10], [10, 40], [1, 5], [[0, 20], [30, 50], [35, 60], [60, 90]], None)
    np.testing.assert_allclose(found, [3, 5, np.nan, np.nan])


def test_an_overlap_is_named_and_averaged():
    result, findings = depths("0-15, 15-20, 20-40", ["v"], DepthRules(0), top=[0, 15], bottom=[20, 40], v=[10, 20])
    assert list(result.values()) == pytest.approx([10, 15, 20])
    assert findings == {"profiles have horizons that overlap, where their mean is used": ["A"]}


def test_negative_values_meet_no_bound_and_positive_ones_stay_positive():
    layers = {"top": [0, 10, 20], "bottom": [10, 20, 60]}
    assert depths("0-10", ["v"], DepthRules(0), v=[-8, -2, 3], **layers)[0]["v_0_10"] == pytest.approx(-8)
    assert depths("50-60", ["v"], v=[90, 40, 0.1], **layers)[0]["v_50_60"] == 0


def test_texture_stays_closed():
    parts = {"sand": [900, 100, 0, 300], "silt": [70, 500, 0, 300], "clay": [0, 400, 0, 410]}
    result, _ = depths("0, 5, 15, 30, 60", list(parts), top=[0, 10, 20, 30], bottom=[10, 20, 30, 60], **parts)
    values = np.reshape(list(result.values()), (3, 4))
    assert (values >= 0).all()
    np.testing.assert_allclose(values.sum(axis=0), 100)


def test_ranges_metres_and_non_detects():
    table = Table("t", {"id": ["A", "A"], "Depth": ["0-0,3", "0,3-0,6"], "cd": ["2", "<0.5"]})
    result = standard_depths(table, find_horizons(table, "id"), ["cd"], parse_depths("0,30,60"), DepthRules(None))
    assert {name: column[0] for name, column in result.items()} == {
        "cd_0_30": 2,
        "cd_30_60": 0.5,
        "cd_30_60_censored": 1,
    }


def test_a_non_detect_without_a_limit_is_not_a_gap():
    result, _ = depths("0, 30, 60", ["cd"], DepthRules(None), top=[0, 30], bottom=[30, 60], cd=["2", "n.d."])
    assert (result["cd_30_60"], result["cd_30_60_censored"]) == (2, 1)


def test_one_name_for_two_places_is_refused():
    table = Table("t", {"id": [1, 1], "top": [0, 10], "bottom": [10, 20]}, np.array([[0.0, 0], [500, 0]]))
    with pytest.raises(InputError, match="more than 100 m apart"):
        find_horizons(table, "id")


def two_pits_at_one_place(**fields):
    columns = {"top": [0, 20, 0, 30, 0, 15], "bottom": [20, 50, 30, 60, 20, 40], "sample": list("abcdef")}
    return Table("pits", columns | fields, np.repeat([[0.0, 0], [0, 0], [500, 0]], 2, axis=0), "EPSG:32633")


@pytest.mark.parametrize("field", ["id", "Profile no", "pedon"])
def test_profiles_at_one_place_are_told_apart_by_their_identifier(field):
    table = two_pits_at_one_place(site=list("xxxxyy"), **{field: [1, 1, 2, 2, 1, 1]})
    assert find_horizons(table).profile.tolist() == [0, 0, 1, 1, 2, 2]


def test_profiles_at_one_place_are_refused_unless_they_are_named():
    table = two_pits_at_one_place(site=list("xxxxyy"))
    with pytest.raises(InputError, match=r"'row 1', 'row 2', 'row 3'.*GROUP_FIELD"):
        find_horizons(table)
    assert len(find_horizons(table, "site").names) == 2
    assert len(find_horizons(two_pits_at_one_place(profile=list("xxxxyy"))).names) == 2


def test_edgeroi_keeps_its_profiles_without_a_profile_field(run, shared):
    horizons = str(shared / "edgeroi" / "horizons.csv")
    assert run("standarddepths", INPUT=horizons, SAMPLE_CRS="EPSG:32755", FIELDS=["clay"])["PROFILES"] == 359


@pytest.mark.parametrize("text", ["", "30", "30-0", "topsoil", "0-5, x", "nan, 5"])
def test_unreadable_depths(text):
    with pytest.raises(InputError, match="0-30, 30-60"):
        parse_depths(text)


def truth(xy, depth):
    return 20 + 5 * np.sin(xy[:, 0] / 200) + 4 * np.cos(xy[:, 1] / 150) * depth / 100 + depth / 5


def survey(count, seed=0):
    random = np.random.default_rng(seed)
    xy, profile = random.uniform(0, 1000, (count, 2)), np.repeat(np.arange(count), 3)
    edges = np.array([0, 20, 50, 100]) + np.pad(random.uniform(-5, 5, (count, 2)), ((0, 0), (1, 1)))
    top, bottom = edges[:, :-1].ravel(), edges[:, 1:].ravel()
    values = truth(xy[profile], (top + bottom) / 2) + random.normal(0, 0.3, len(top))
    return Table("t", {"id": profile, "top": top, "bottom": bottom, "clay": values}, xy[profile])


def fitted(table):
    columns = table.columns
    return fit_depth_kriging(table.xy[::3], columns["id"], (columns["top"] + columns["bottom"]) / 2, columns["clay"])


def test_it_agrees_with_pykrige_used_plainly():
    ok3d = pytest.importorskip("pykrige.ok3d")
    model, sites = fitted(survey(18)), np.random.default_rng(1).uniform(0, 1000, (30, 2))
    plain = ok3d.OrdinaryKriging3D(
        *model.xy[model.profile].T,
        model.depth,
        model.residuals,
        "custom",
        [],
        lambda _, distance: model.variogram(distance),
        anisotropy_scaling_z=model.variogram.anisotropy,
        exact_values=False,
    )
    mean, variance = plain.execute("points", *sites.T, np.full(30, 40.0))
    ours = model.predict(sites, np.array([40.0, 40.0]))
    np.testing.assert_allclose(ours, [mean + np.interp(40, model.knots, model.trend), variance], rtol=1e-6)


def test_a_known_field_is_recovered_without_seams():
    with job.single_threaded_blas():
        model = fitted(survey(150))
    line, interval = np.column_stack([np.linspace(100, 900, 4000), np.full(4000, 500)]), np.array([30.0, 60])
    found = model.predict(line, interval)[0]
    assert np.sqrt(np.mean((found - truth(line, 45)) ** 2)) < 0.4
    assert np.abs(np.diff(found)).max() < 0.03
    np.testing.assert_allclose(model.predict(line[1234:1300], interval)[0], found[1234:1300], rtol=1e-9)


def studied(table, values, scheme="random", threshold=None):
    horizons, intervals = find_horizons(table, "id"), parse_depths("0, 30, 100")
    profiles = ProfileSurvey(table.xy[::3], horizons, values, Transform("none", 0))
    observed = DepthRules().means(horizons, values[:, None], intervals)[..., 0]
    with job.single_threaded_blas():
        return fit_and_validate(
            profiles, "clay", observed, intervals, FoldSettings(scheme, 4), Request((), 90, threshold)
        )


@pytest.mark.parametrize("scheme", ["random", "holdout", "none"])
def test_intervals_and_probabilities_hold_at_new_profiles(scheme):
    """Horizons are noisy, and skewed: neither the kriging variance nor a normal curve describes a slice's error."""
    table, new = survey(200), survey(3000, seed=1)
    values, unseen = (
        each.columns["clay"] + np.random.default_rng(len(each)).exponential(4, len(each)) for each in (table, new)
    )
    model, held = studied(table, values, scheme, 34)
    actual = DepthRules().means(find_horizons(new, "id"), unseen[:, None], model.intervals)[..., 0].T
    found = model.produce(Sites(new.xy[::3]), Request(("uncertainty", "exceedance"), 90, 34)).values
    _, lower, upper = found["uncertainty"].reshape(3, 2, -1)
    np.testing.assert_allclose([(actual < lower).mean(axis=1), (actual > upper).mean(axis=1)], 0.05, atol=0.04)
    np.testing.assert_allclose(found["exceedance"].mean(axis=1), (actual > 34).mean(axis=1), atol=0.05)
    assert scheme != "random" or 0.86 < held.scores()["picp"] < 0.94


def test_a_depth_applies_only_near_the_profiles_that_reach_it():
    table = survey(80)
    shallow = (table.xy[:, 0] > 400) & (table.columns["top"] > 0)
    model, _ = studied(table, np.where(shallow, np.nan, table.columns["clay"]))
    found = model.produce(Sites(np.array([[200.0, 500], [800, 500], [3000, 500]])), Request(("applicability",)))
    assert found.values["applicability"][2:].tolist() == [[1, 1, 0], [1, 0, 0]]


def test_a_held_out_profile_takes_no_part_in_its_own_prediction():
    table = survey(40)
    horizons = find_horizons(table, "id")
    before = studied(table, table.columns["clay"])[1]
    after = studied(table, table.columns["clay"] + 50 * (before.fold[horizons.profile] == 0))[1]
    np.testing.assert_array_equal(after.predicted[before.fold == 0], before.predicted[before.fold == 0])
    noise = horizons.top + np.random.default_rng(0).normal(size=40)[horizons.profile] * 10 + 50
    assert studied(table, noise)[1].scores()["r2"] < 0.1


def test_both_algorithms(run, make_points, read_layer, read_raster, tmp_path):
    table = survey(60)
    path = make_points("horizons", table.xy + np.array([500_000, 5_000_000]), **table.columns)
    report, profiles = str(tmp_path / "report.html"), str(tmp_path / "profiles.gpkg")
    run("standarddepths", INPUT=path, FIELDS=["Clay"], OUTPUT=profiles, OUTPUT_REPORT=report)
    written = read_layer(profiles)
    assert written["id"] == list(range(60))
    assert written["clay_100_200"] == [None] * 60
    assert np.abs(written["clay_30_60"] - truth(table.xy[::3], 45)).max() < 1.5

    outputs = {"OUTPUT": str(tmp_path / "map.tif"), "OUTPUT_UNCERTAINTY": str(tmp_path / "sd.tif")}
    outputs |= {"OUTPUT_POINTS": "TEMPORARY_OUTPUT", "OUTPUT_SCORES": "TEMPORARY_OUTPUT", "OUTPUT_REPORT": report}
    outputs |= {"OUTPUT_EXCEEDANCE": str(tmp_path / "risk.tif"), "OUTPUT_APPLICABILITY": str(tmp_path / "area.tif")}
    with pytest.raises(QgsProcessingException, match="needs a THRESHOLD"):
        run("depthkriging", INPUT=path, TARGET="clay", **outputs)
    with pytest.raises(QgsProcessingException, match="beyond MINIMUM or MAXIMUM"):
        run("depthkriging", INPUT=path, TARGET="clay", MAXIMUM=30, OUTPUT=outputs["OUTPUT"])
    outputs |= {"THRESHOLD": 25, "OUTPUT_MODEL": str(tmp_path / "clay.soilmodel")}
    results = run("depthkriging", INPUT=path, TARGET="clay", DEPTHS="0,30,100,200", CELL_SIZE=25, FOLDS=4, **outputs)
    assert "100-200 cm" in run.log
    assert results["R2"] > 0.8
    assert results["SAMPLES_USED"] == 180
    maps, limits = read_raster(results["OUTPUT"]), read_raster(results["OUTPUT_UNCERTAINTY"])
    assert list(maps) == ["clay_0_30", "clay_30_100"]
    assert ((limits["lower_0_30"] < maps["clay_0_30"]) & (maps["clay_0_30"] < limits["upper_0_30"])).all()
    assert read_layer(results["OUTPUT_SCORES"])["n"] == [60, 60, 120]
    assert set(read_layer(results["OUTPUT_POINTS"])["fold"]) == {1, 2, 3, 4}
    risk = read_raster(results["OUTPUT_EXCEEDANCE"])["exceedance_0_30"]
    assert risk[limits["lower_0_30"] > 25].min() > 0.94 and risk[limits["upper_0_30"] < 25].max() < 0.06
    assert read_raster(results["OUTPUT_APPLICABILITY"])["applicable_30_100"].mean() > 0.8
    assert "The risk of exceeding 25: 30 to 100 cm" in (tmp_path / "report.html").read_text()
    again = run("predict", MODEL=results["OUTPUT_MODEL"], TEMPLATE=results["OUTPUT"], OUTPUT=str(tmp_path / "2.tif"))
    np.testing.assert_array_equal(read_raster(again["OUTPUT"])["clay_30_100"], maps["clay_30_100"])
    points = run("predictpoints", MODEL=results["OUTPUT_MODEL"], INPUT=profiles, OUTPUT="TEMPORARY_OUTPUT")
    assert "upper_30_100" in read_layer(points["OUTPUT"])

    run("standarddepths", INPUT=path, FIELDS=["clay"], DEPTHS="0,30,100", OUTPUT=profiles)
    with pytest.raises(QgsProcessingException, match="same samples"):
        run("regressionkriging", INPUT=profiles, TARGET="clay_0_30", COVARIATES=[results["OUTPUT"]])


@pytest.mark.parametrize("scheme", ["auto", "none", "holdout", "loo"])
def test_the_smallest_survey_with_three_deep_profiles(run, make_points, read_raster, tmp_path, scheme):
    table = survey(8)
    kept = (table.columns["id"] < 3) | (table.columns["top"] == 0)
    columns = {name: column[kept] for name, column in table.columns.items()}
    path = make_points("horizons", table.xy[kept] + np.array([500_000, 5_000_000]), **columns)
    outputs = {"OUTPUT_UNCERTAINTY": str(tmp_path / "sd.tif"), "OUTPUT_REPORT": str(tmp_path / "report.html")}
    options = {"DEPTHS": "0-15, 50-100", "CELL_SIZE": 100, "THRESHOLD": 25, "VALIDATION": scheme}
    results = run("depthkriging", INPUT=path, TARGET="clay", **options, **outputs)
    assert (read_raster(results["OUTPUT_UNCERTAINTY"])["sd_50_100"] > 0).all()


def test_edgeroi_from_horizons_to_texture_at_three_depths(run, shared, read_raster, tmp_path):
    folder, parts = shared / "edgeroi", ["sand", "silt", "clay"]
    horizons = run(
        "importsamples", INPUT=str(folder / "horizons.csv"), SAMPLE_CRS="EPSG:32755", OUTPUT="TEMPORARY_OUTPUT"
    )
    profiles = run(
        "standarddepths", INPUT=horizons["OUTPUT"], GROUP_FIELD="id", FIELDS=parts, OUTPUT="TEMPORARY_OUTPUT"
    )
    clay = []
    for depth in ("0_5", "15_30", "60_100"):
        results = run(
            "soiltexture",
            INPUT=profiles["OUTPUT"],
            **{part.upper(): f"{part}_{depth}" for part in parts},
            METHOD="regressionkriging",
            COVARIATES=[str(folder / "covariates" / name) for name in ("dem.tif", "gamma_k.tif")],
            CELL_SIZE=500,
            VALIDATION="none",
            OUTPUT=str(tmp_path / f"{depth}.tif"),
        )
        maps = read_raster(results["OUTPUT"])
        total = sum(maps.values())
        np.testing.assert_allclose(total[np.isfinite(total)], 100, rtol=1e-5)
        clay.append(np.nanmean(maps["clay"]))
    assert clay == sorted(clay)
