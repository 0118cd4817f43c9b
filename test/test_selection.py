import numpy as np
import pytest
from soilmap.core import job
from soilmap.core.errors import InputError
from soilmap.core.learners.base import Training
from soilmap.core.learners.catalogue import find_learner
from soilmap.core.model.linear_selection import by_inflation, stepwise
from soilmap.core.model.relieff import relieff
from soilmap.core.model.selection import METHODS, select


def training_of(x, y, sources=None, groups=None, class_count=0):
    names = tuple(f"x{j}" for j in range(x.shape[1]))
    groups = np.arange(len(y)) if groups is None else groups
    return Training(x, y, None, groups, names, sources or names, 1, class_count)


def blocks_of(x):
    return {f"x{j}": x[:, [j]] for j in range(x.shape[1])}


def squares_left(x, y):
    design = np.c_[np.ones(len(y)), x]
    return np.sum((y - design @ np.linalg.lstsq(design, y, rcond=None)[0]) ** 2)


def test_vif_is_one_over_the_unexplained_share():
    x = np.random.default_rng(0).normal(size=(80, 4))
    x[:, 1] += 0.8 * x[:, 0]
    scores, kept = by_inflation(blocks_of(x), None)
    expected = [80 * x[:, j].var() / squares_left(np.delete(x, j, 1), x[:, j]) for j in range(4)]
    assert len(kept) == 4
    assert list(scores.values()) == pytest.approx(expected)


def test_vif_drops_twins_and_constants_but_not_a_complete_class_covariate():
    random = np.random.default_rng(1)
    x = random.normal(size=(60, 2))
    blocks = blocks_of(np.c_[x, 3 * x[:, 0], np.ones(60)]) | {"soil": np.eye(3)[random.integers(3, size=60)]}
    assert by_inflation(blocks, None)[1] == ["x0", "x1", "soil"]


def test_vif_handles_more_covariates_than_samples():
    x = np.random.default_rng(2).normal(size=(30, 400)).cumsum(axis=1)
    scores, kept = by_inflation(blocks_of(x), None)
    assert kept and max(scores[name] for name in kept) < 5


@pytest.mark.parametrize("seed", range(4))
def test_no_single_step_improves_the_stepwise_choice(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(50, 7)) @ (np.eye(7) + 0.4 * random.normal(size=(7, 7)))
    y = x[:, 0] - x[:, 3] + random.normal(size=50)

    def aicc(columns):
        k = len(columns) + 2
        return 50 * np.log(squares_left(x[:, sorted(columns)], y)) + 2 * k + 2 * k * (k + 1) / (50 - k - 1)

    gains, kept = stepwise(blocks_of(x), y[:, None], None)
    chosen = {int(name[1:]) for name in kept}
    for j in range(7):
        assert aicc(chosen) <= aicc(chosen ^ {j})
        assert gains[f"x{j}"] == pytest.approx(aicc(chosen - {j}) - aicc(chosen | {j}), abs=1e-5)


def test_relieff_matches_a_case_worked_by_hand():
    # Both ranges are 1. Each row has one hit, which differs by (0.2, 1), and two misses. The first misses differ by
    # (0.8, 0) and the second by (1, 1) for the outer rows and (0.6, 1) for the inner ones: (0.8, 1) on average.
    x = np.array([[0, 0], [0.2, 1], [0.8, 0], [1, 1]])
    second = np.exp(-4) / (np.exp(-1) + np.exp(-4))
    weights = relieff(training_of(x, np.array([0, 0, 1, 1]), class_count=2), neighbours=2, rank_scale=1)
    assert weights == pytest.approx([0.8 - 0.2, second - 1])


def test_rrelieff_matches_a_case_worked_by_hand():
    # Nearest neighbours differ in x by 0.25, 0.25, 0.75. The ranks of y are 1.5, 1.5, 3, so differ by 0, 0, 0.75.
    weights = relieff(training_of(np.array([[0.0], [1], [4]]), np.array([2.0, 2, 10])), neighbours=1)
    assert weights == pytest.approx([0.5625 / 0.75 - (1.25 - 0.5625) / (3 - 0.75)])


@pytest.mark.parametrize("seed", range(3))
def test_rrelieff_finds_the_drivers_of_a_skewed_target(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(120, 8))
    weights = relieff(training_of(np.exp(0.7 * x), np.exp(random.normal(0, 0.6, 120) - x[:, 0] - x[:, 1])))
    assert weights[:2].min() > max(weights[2:].max(), 0)


@pytest.mark.parametrize("metal", ["zinc", "lead", "cadmium"])
def test_rrelieff_puts_the_river_first_on_meuse(run, meuse, metal):
    rasters = [str(meuse / "covariates" / f"{name}.tif") for name in ("soil", "ffreq", "dist")]
    inputs = {"INPUT": str(meuse / "points.gpkg"), "TARGET": metal, "COVARIATES": rasters}
    assert run("rankcovariates", **inputs, SELECTION=["relieff"], KEEP=1)["SELECTED"] == "dist"


def test_relieff_with_equal_rank_weights_matches_skrebate():
    skrebate = pytest.importorskip("skrebate")
    random = np.random.default_rng(3)
    y = np.arange(60) % 2
    x = random.normal(size=(60, 12)) + np.outer(y, np.linspace(0, 2, 12))
    theirs = skrebate.ReliefF(n_neighbors=10).fit(x, y).feature_importances_
    assert relieff(training_of(x, y, class_count=2), rank_scale=np.inf) == pytest.approx(theirs, abs=1e-9)


def test_relieff_is_not_fooled_by_replicates_of_a_profile():
    random = np.random.default_rng(4)
    profile = np.repeat(np.arange(30), 12)
    x, y = random.normal(size=(30, 5))[profile], (np.arange(30) % 2)[profile]
    assert relieff(training_of(x, y, class_count=2)).mean() > 0.1
    assert abs(relieff(training_of(x, y, groups=profile, class_count=2)).mean()) < 0.05


@pytest.mark.parametrize("classes", [0, 2])
@pytest.mark.parametrize("method", ["stepwise", "rfe", "permutation", "relieff"])
def test_methods_find_the_signal_and_keep_a_class_covariate_whole(method, classes):
    random = np.random.default_rng(5)
    x = np.c_[random.normal(size=(150, 4)), np.eye(3)[random.integers(3, size=150)]]
    y = 2 * x[:, 2] + 3 * x[:, 4] + 0.2 * random.normal(size=150)
    training = training_of(x, (y > 1).astype(int) if classes else y, (*"abcd", *["soil"] * 3), class_count=classes)
    learner = find_learner("random_forest", bool(classes))
    assert list(select(training, [method], 2, learner, {"n_estimators": 30}).columns) == [2, 4, 5, 6]


def test_methods_chain_in_a_fixed_order_on_any_number_of_threads():
    random = np.random.default_rng(6)
    x = random.normal(size=(70, 8))
    training = training_of(x, x[:, 0] + x[:, 1] + random.normal(size=70))
    results = []
    for threads in (1, 3):
        with job.running(job.Job(threads)):
            results.append(select(training, reversed(METHODS), None, find_learner("linear"), {}))
    assert [step.method for step in results[0].steps] == list(METHODS)
    assert results[0].steps == results[1].steps


@pytest.mark.parametrize("method", METHODS)
def test_one_covariate_stays_even_when_nothing_varies(method):
    training = training_of(np.ones((12, 3)), np.ones(12))
    assert len(select(training, [method], None, find_learner("linear"), {}).columns) >= 1


def test_an_unknown_method_lists_the_valid_ones():
    with pytest.raises(InputError, match=r"'lasso'.*'vif'"):
        select(training_of(np.eye(4), np.arange(4.0)), ["lasso"], None, find_learner("linear"), {})
