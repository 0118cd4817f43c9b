import itertools
from dataclasses import replace

import numpy as np
import pytest
from soilmap.core.errors import InputError
from soilmap.core.learners.base import Training
from soilmap.core.model.returned_variables import raster_tags, recognise
from soilmap.core.model.spatial_variables import fit_variables
from soilmap.core.spatial.jenks import jenks_breaks
from soilmap.core.spatial.trend import fit_trend

KEYS = ("neighbours", "moran", "kriging", "idw", "trend", "zones")


def survey(seed=0, count=90, groups=None):
    random = np.random.default_rng(seed)
    xy = random.uniform(0, 1000, (count, 2)) + np.array([5e5, 6e6])
    y = np.sin(xy[:, 0] / 150) + np.cos(xy[:, 1] / 200) + 0.2 * random.normal(size=count)
    return Training(np.zeros((count, 0)), y, xy, np.arange(count) if groups is None else groups, (), (), 1)


def plain_idw(xy, y, site, count, power):
    distance = np.hypot(*(xy - site).T)
    near = np.argsort(distance)[:count]
    return np.average(y[near], weights=distance[near] ** -power)


def plain_moran(xy, y, site, radius):
    inside = np.hypot(*(xy - site).T) <= radius
    distance = np.linalg.norm(xy[inside, None] - xy[inside], axis=2)
    weights = np.divide(1, distance, out=np.zeros_like(distance), where=(distance > 0) & (distance <= radius))
    if inside.sum() < 3 or not weights.any():
        return 0
    z = y[inside] - y[inside].mean()
    return len(z) / weights.sum() * (z @ weights @ z) / (z @ z)


def plain_variables(xy, y, site):
    morans = [plain_moran(xy, y, site, radius) for radius in (100, 300)]
    return [plain_idw(xy, y, site, 3, 1.0), *morans, plain_idw(xy, y, site, 15, 2.0)]


@pytest.mark.parametrize("seed", range(3))
def test_local_variables_follow_their_formulas_on_a_grid_and_without_the_own_group(seed):
    training = survey(seed, groups=np.arange(90) // (seed + 1))
    xy, y = training.xy, training.y
    variables, held_out = fit_variables(["neighbours", "moran", "idw"], training, {"radii": (100, 300)})
    cells = np.array([(x, y) for y in (300, 310) for x in range(-400, 1400, 7)]) + np.array([5e5, 6e6])
    assert variables.compute(None, cells) == pytest.approx(
        np.array([plain_variables(xy, y, c) for c in cells]), abs=1e-8
    )
    others = training.groups[:, None] != training.groups
    expected = [plain_variables(xy[other], y[other], site) for other, site in zip(others, xy, strict=True)]
    assert held_out == pytest.approx(np.array(expected), abs=1e-8)


def test_the_trend_recovers_a_quadratic_far_from_the_origin_and_stays_bounded():
    xy = survey().xy
    u, v = (xy - xy.min(axis=0)).T
    values = 3 + u - 2 * v + 0.01 * u * v - 0.002 * v**2
    trend = fit_trend(xy, values, 2)
    assert trend.predict(xy) == pytest.approx(values)
    assert values.min() <= trend.predict(np.array([[0.0, 0.0]]))[0] <= values.max()


@pytest.mark.parametrize("seed", range(5))
def test_jenks_breaks_are_the_best_of_all_partitions(seed):
    values = np.sort(np.random.default_rng(seed).lognormal(size=14).round(1))

    def within(cuts):
        return sum(len(part) * part.var() for part in np.split(values, cuts))

    best = min(map(within, itertools.combinations(range(1, 14), 3)))
    assert within(np.searchsorted(values, jenks_breaks(values, 4))) == pytest.approx(best)


def test_jenks_finds_a_small_far_class_among_many_values():
    values = np.r_[np.random.default_rng(0).normal(size=5000), 500, 501]
    assert np.sum(values > jenks_breaks(values, 2)[0]) == 2
    assert len(jenks_breaks(np.ones(9), 5)) == 0


def test_a_rows_own_group_stays_out_of_its_variables():
    training = survey(groups=np.arange(90) // 3)
    changed = replace(training, y=np.where(training.groups == 4, 50.0, training.y))
    keys = [key for key in KEYS if key != "kriging"]  # its variogram is fitted to all the training rows
    before, after = (fit_variables(keys, each, {})[1] for each in (training, changed))
    assert after[12:15] == pytest.approx(before[12:15])
    assert not np.allclose(after, before)


def test_variables_of_noise_do_not_hold_the_target_even_with_replicates():
    random = np.random.default_rng(1)
    training = replace(survey(count=300), y=random.normal(size=300)).take(np.repeat(np.arange(300), 2))
    held_out = fit_variables(KEYS, training, {})[1]
    assert max(np.corrcoef(column, training.y)[0, 1] for column in held_out.T) < 0.15


def test_rebuilding_keeps_names_and_radii_and_uses_the_new_samples():
    variables = fit_variables(KEYS, survey(), {})[0]
    region = survey(5, count=40)
    region = replace(region, xy=region.xy + 1e5, y=region.y + 10)
    rebuilt = variables.refitted(region)[0]
    assert (rebuilt.names, rebuilt.settings) == (variables.names, variables.settings)
    assert rebuilt.compute(None, region.xy)[:, rebuilt.names.index("sv_idw")] == pytest.approx(region.y)


@pytest.mark.parametrize("surface", ["idw", "trend", "kriging"])
@pytest.mark.parametrize("count", [3, 7])
def test_tiny_constant_surveys_give_finite_values(count, surface):
    training = replace(survey(count=count), y=np.ones(count))
    variables, held_out = fit_variables(KEYS, training, {"zone_surface": surface})
    assert np.isfinite(held_out).all() and np.isfinite(variables.compute(None, training.xy + 5)).all()


def test_classes_give_a_variable_for_each_class():
    training = survey()
    variables, shares = fit_variables(["idw"], replace(training, y=np.digitize(training.y, [0, 1]), class_count=3), {})
    assert len(variables.names) == 3 and shares.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("keys", "change", "settings", "message"),
    [
        (["spline"], {}, {}, "'spline'.*'neighbours'"),
        (["idw"], {"xy": None}, {}, "X_FIELD"),
        (["moran"], {}, {"radii": (-5,)}, "above 0"),
        (["idw"], {"groups": np.zeros(90, int)}, {}, "at least 3"),
    ],
)
def test_bad_requests_say_what_to_do(keys, change, settings, message):
    with pytest.raises(InputError, match=message):
        fit_variables(keys, replace(survey(), **change), settings)


def test_a_radius_that_holds_thousands_of_samples_is_refused():
    with pytest.raises(InputError, match="Use at most"):
        fit_variables(["moran"], survey(count=3500), {"radii": (5000,)})


def test_returned_rasters_and_fields_are_recognised():
    tags = raster_tags(fit_variables(["moran", "trend"], survey(), {"radii": (50, 80)})[0], "zinc")
    found = recognise({"renamed": tags, "SV_NEIGHBO": {}, "join_sv_idw_2": {}, "sv_depth": {}, "csv_idw": {}}, "Zinc")
    assert found.names == ("renamed", "SV_NEIGHBO", "join_sv_idw_2")
    assert found.keys == ("neighbours", "moran", "idw", "trend")
    assert found.settings["radii"] == (50, 80)
    with pytest.raises(InputError, match="of 'zinc', not of 'lead'"):
        recognise({"sv_trend": tags}, "lead")
