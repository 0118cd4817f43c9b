"""Moran's I against esda and against known patterns."""

import numpy as np
import pytest
from soilmap.core.errors import InputError
from soilmap.core.spatial.moran import CLUSTERS, Autocorrelation, false_discovery


def patchy(seed=0, count=200, strength=1.0):
    random = np.random.default_rng(seed)
    xy = random.uniform(0, 1000, (count, 2))
    return xy, strength * np.sin(xy[:, 0] / 150) + random.normal(size=count)


@pytest.mark.parametrize("distance", [None, 150])
def test_agrees_with_esda(distance):
    esda, weights = pytest.importorskip("esda"), pytest.importorskip("libpysal").weights
    xy, values = patchy()
    links = weights.KNN(xy, 8) if distance is None else weights.DistanceBand(xy, distance)
    ours, theirs = Autocorrelation.of(xy, values, 8, distance), esda.Moran(values, links, permutations=0)
    found = ours.overall()
    assert (found.index, found.expected, found.z) == pytest.approx((theirs.I, theirs.EI, theirs.z_rand), rel=1e-9)
    assert found.p_analytic == pytest.approx(theirs.p_rand, abs=1e-12)
    assert (found.p_permutation, found.pattern) == (0.002, "clustered")
    np.testing.assert_allclose(ours.local().index, esda.Moran_Local(values, links, permutations=0).Is, atol=1e-12)


def test_noise_is_significant_one_time_in_twenty():
    fields = [Autocorrelation.of(*patchy(seed, 60, 0)) for seed in range(100)]
    assert 1 <= sum(field.overall(199).pattern != "no spatial structure found" for field in fields) <= 11
    local = [field.local(199) for field in fields]
    assert np.mean([one.p <= 0.05 for one in local]) == pytest.approx(0.05, abs=0.015)
    assert np.mean([one.cluster > 0 for one in local]) < 0.005


def test_local_p_values_match_an_enumeration():
    xy, values = np.column_stack([2.0 ** np.arange(6), np.zeros(6)]), np.array([9.0, 8, 1, 2, 3, 4])
    # The first location's one neighbour holds the highest of the five other values.
    assert Autocorrelation.of(xy, values, 1).local(9999).p[0] == pytest.approx(2 / 5, abs=0.03)


def test_a_hot_spot_is_found_and_an_island_is_marked():
    xy, values = patchy(strength=0)
    hot = np.linalg.norm(xy - 500, axis=1) < 200
    xy[0] = 9000
    cluster = np.array(CLUSTERS)[Autocorrelation.of(xy, values + 6 * hot, distance=120).local().cluster]
    assert cluster[0] == "no neighbours" and np.mean(cluster[hot] == "high-high") > 0.8


def test_replicates_are_not_each_others_neighbours():
    xy, values = patchy(strength=0)
    repeated = Autocorrelation.of(np.repeat(xy, 3, axis=0), np.repeat(values, 3))
    assert repeated.overall().index == pytest.approx(Autocorrelation.of(xy, values).overall().index)
    assert len(repeated.local().p) == 600


def test_false_discovery_adjustment():
    np.testing.assert_allclose(false_discovery(np.array([0.04, np.nan, 0.01, 0.03])), [0.04, np.nan, 0.03, 0.04])


def test_impossible_requests_are_refused():
    xy, values = patchy()
    for arguments, message in [
        ((xy[:4], values[:4]), "5 or more"),
        ((xy, values * 0 + 0.1), "all the same"),
        ((xy, values, 8, 0.01), "longer distance"),
    ]:
        with pytest.raises(InputError, match=message):
            Autocorrelation.of(*arguments)
