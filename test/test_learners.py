"""Each learner against the library that trained it, and the rules that hold for every row of the catalogue."""

from dataclasses import replace

import numpy as np
import pytest
import xgboost
from sklearn import cross_decomposition, ensemble, linear_model, neighbors, neural_network, svm, tree
from soilmap.core import job
from soilmap.core.errors import CancelledError, InputError
from soilmap.core.learners import extreme_boosting
from soilmap.core.learners.base import Training
from soilmap.core.learners.catalogue import LEARNERS, find_learner, learners_for
from soilmap.core.learners.forest import tree_options
from soilmap.core.learners.growing import builder_agrees, tree_grower
from soilmap.core.learners.settings import format_settings, parse_settings
from soilmap.core.learners.trees import Forest, Trees

ROWS = [(key, 0) for key in learners_for(False)] + [(key, 5) for key in learners_for(True)]
SMALL = {"n_estimators": 30, "n_trees": 20, "max_iter": 40}


def training_of(x, y, groups=None, class_count=0):
    names = tuple(f"c{j}" for j in range(x.shape[1]))
    return Training(x, y, None, np.arange(len(y)) if groups is None else groups, names, names, 3, class_count)


def survey(class_count=0, rows=120, seed=0):
    """With classes, 1 is absent and 4 has one sample."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 5)).astype(np.float32).astype(float)
    y = 50 + 3 * x[:, 0] + np.abs(x[:, 1]) + 0.3 * random.normal(size=rows)
    if class_count:
        y = np.array([0, 2, 3])[np.digitize(y, [49.5, 52])]
        y[0] = 4
    return training_of(x, y, np.arange(rows) // 2, class_count)


def train(key, training, **settings):
    learner = find_learner(key, training.class_count > 0)
    small = {name: value for name, value in SMALL.items() if name in learner.options}
    return learner.train(training, {**small, **settings})


@pytest.fixture
def fitted(monkeypatch):
    """`fitted(Class)` gives a list that collects the library's own estimators as we train them."""

    def spy(kind):
        seen, original = [], kind.fit

        def fit(self, *arguments, **options):
            seen.append(self)
            return original(self, *arguments, **options)

        monkeypatch.setattr(kind, "fit", fit)
        monkeypatch.setattr("soilmap.core.learners.growing.builder_agrees", lambda: False)
        return seen

    with job.running(job.Job(threads=1)):
        yield spy


SITES = survey(rows=2500, seed=1).x
TRAINING = survey()
SCORES = (SITES - TRAINING.x.mean(axis=0)) / TRAINING.x.std(axis=0)


def in_units(scores):
    return np.ravel(scores) * TRAINING.y.std() + TRAINING.y.mean()


def magnify(x):
    return x * extreme_boosting.magnified(TRAINING.x)[1]


@pytest.mark.parametrize("seed", range(12))
def test_trees_of_any_shape_agree_with_scikit_learn_even_on_their_thresholds(seed):
    random = np.random.default_rng(seed)
    rows, columns, outputs = random.integers(1, 700), random.integers(1, 9), random.integers(2, 4)
    x = np.round(random.normal(size=(rows, columns)), random.integers(0, 6))
    kind = (ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor)[seed % 2]
    peer = kind(7, max_depth=[None, 1, 4][seed % 3], random_state=0).fit(x, random.normal(size=(rows, outputs)))
    edges = np.concatenate([each.tree_.threshold for each in peer.estimators_]).astype(np.float32)
    pool = np.concatenate([edges, np.nextafter(edges, np.float32(9)), np.nextafter(edges, np.float32(-9))])
    sites = random.choice(pool, (random.choice([1, 1023, 1024, 2100]), columns))
    np.testing.assert_allclose(Trees.from_sklearn(peer.estimators_).total(sites) / 7, peer.predict(sites), atol=1e-12)


def test_forest_variance_is_that_of_the_trees_and_a_nan_spoils_no_other_site():
    peer = ensemble.RandomForestRegressor(20, random_state=0).fit(TRAINING.x, TRAINING.y)
    forest = Forest(Trees.from_sklearn(peer.estimators_))
    mean, variance = forest.predict_with_variance(np.vstack([np.full(5, np.nan), SITES]), None)
    np.testing.assert_allclose(mean[1:], peer.predict(SITES))
    np.testing.assert_allclose(variance[1:], np.var([each.predict(SITES) for each in peer.estimators_], axis=0))


@pytest.mark.parametrize(
    ("name", "index", "value"),
    [
        ("children", (0, 0), 0),
        ("children", (0, 1), 10**6),
        ("children", (0, 1), 1),
        ("feature", 0, -5),
        ("starts", 1, 0),
    ],
)
def test_damaged_trees_are_refused(name, index, value):
    trees = train("random_forest", TRAINING).predictor.trees
    damaged = getattr(trees, name).copy()
    damaged[index] = value
    with pytest.raises(InputError, match="damaged"):
        replace(trees, **{name: damaged})


@pytest.mark.parametrize("key", ["random_forest", "extra_trees", "bagged_trees"])
def test_forests_agree_with_their_trees(key, fitted):
    predicted = train(key, TRAINING).predictor.predict(SITES, None)
    trees = fitted(tree.DecisionTreeRegressor)
    train(key, TRAINING)
    expected = np.mean([each.predict(magnify(SITES)) for each in trees], axis=0) + TRAINING.y.mean()
    np.testing.assert_allclose(predicted, expected)


def test_a_tree_of_class_shares_is_a_gini_tree():
    training = survey(5)
    ours = train("bagged_trees", training, n_estimators=1, bootstrap=False, max_depth=1).predictor.predict(SITES, None)
    peer = tree.DecisionTreeClassifier(max_depth=1).fit(training.x, training.y)
    np.testing.assert_allclose(ours[:, peer.classes_], peer.predict_proba(SITES))


@pytest.mark.parametrize(
    ("key", "kind", "settings"),
    [
        ("gbdt", ensemble.GradientBoostingRegressor, {}),
        ("gbdt", ensemble.GradientBoostingRegressor, {"loss": "huber"}),
        ("adaboost", ensemble.AdaBoostRegressor, {}),
        ("adaboost", ensemble.AdaBoostRegressor, {"loss": "square", "max_depth": 2}),
    ],
)
def test_boosting_agrees_with_scikit_learn(key, kind, settings, fitted):
    peers = fitted(kind)
    predicted = train(key, TRAINING, **settings).predictor.predict(SITES, None)
    np.testing.assert_allclose(predicted, in_units(peers[0].predict(magnify(SITES))))


@pytest.mark.parametrize(
    ("key", "class_count", "settings"),
    [
        ("xgboost", 0, {}),
        ("xgboost", 0, {"gamma": 1.0}),
        ("xgboost", 0, {"colsample_bynode": 0.5}),
        ("xgboost", 5, {}),
        ("xgboost_dart", 0, {"rate_drop": 0.5, "skip_drop": 0.0}),
    ],
)
def test_xgboost_agrees_with_its_booster(key, class_count, settings, monkeypatch):
    boosters, convert = [], extreme_boosting.trees_of
    monkeypatch.setattr(extreme_boosting, "trees_of", lambda *given: boosters.append(given[0]) or convert(*given))
    sites = np.vstack([SITES, TRAINING.x])
    predicted = train(key, survey(class_count), **settings).predictor.predict(sites, None)
    expected = boosters[0].predict(xgboost.DMatrix(magnify(sites)))
    if class_count:
        np.testing.assert_allclose(predicted[:, [0, 2, 3, 4]], expected, atol=1e-5)
    else:
        np.testing.assert_allclose(predicted, in_units(expected), rtol=1e-6)


def test_xgboost_stops_early_on_noise_and_late_on_signal():
    noise = replace(TRAINING, y=np.random.default_rng(5).normal(size=120))
    early, late = (find_learner("xgboost").train(each, {}) for each in (noise, TRAINING))
    assert early.details["best_iteration"] < 20 < late.details["best_iteration"] == len(late.predictor.trees)
    error = np.sqrt(np.mean((late.held_out - TRAINING.y) ** 2))
    assert late.details["validation_rmse"][late.details["best_iteration"] - 1] == pytest.approx(error)
    assert late.details["training_rmse"][-1] < error


@pytest.mark.parametrize("activation", ["tanh", "logistic", "relu"])
@pytest.mark.parametrize(("key", "settings"), [("neural_network", {}), ("averaged_networks", {"n_estimators": 3})])
def test_networks_agree_with_scikit_learn(key, settings, activation, fitted):
    peers = fitted(neural_network.MLPRegressor)
    predicted = train(key, TRAINING, activation=activation, **settings).predictor.predict(SITES, None)
    np.testing.assert_allclose(predicted, in_units(np.mean([n.predict(SCORES) for n in peers], axis=0)), rtol=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_support_vector_regression_agrees_with_scikit_learn(kernel, fitted):
    peers = fitted(svm.SVR)
    predicted = train("svm", TRAINING, kernel=kernel).predictor.predict(SITES, None)
    np.testing.assert_allclose(predicted, in_units(peers[0].predict(SCORES)))


@pytest.mark.parametrize("classes", [2, 5])
def test_the_cubic_machine_agrees_with_scikit_learn(classes, fitted):
    peers, training = fitted(svm.SVC), survey(5)
    predictor = train("svm", replace(training, y=np.minimum(training.y, classes))).predictor
    peer = peers[0].set_params(decision_function_shape="ovo")
    assert (peer.kernel, peer.degree) == ("poly", 3)
    expected = peer.decision_function(SCORES).reshape(len(SITES), -1) * (-1 if classes == 2 else 1)
    np.testing.assert_allclose(predictor.machines.decisions(SITES), expected, atol=1e-8)
    assert np.mean(predictor.predict(SITES, None).argmax(axis=1) == peer.predict(SCORES)) > 0.97


@pytest.mark.parametrize("class_count", [0, 5])
def test_subspace_neighbours_agree_with_scikit_learn(class_count):
    training = survey(class_count)
    predictor = train("subspace_knn", training, n_estimators=4, n_neighbors=3).predictor
    y = np.eye(5)[training.y] if class_count else training.y
    peer = neighbors.KNeighborsRegressor(3)
    expected = [peer.fit(predictor.scores.T[:, each], y).predict(SCORES[:, each]) for each in predictor.subspaces]
    np.testing.assert_allclose(predictor.predict(SITES, None), np.mean(expected, axis=0))


def test_tied_neighbours_all_count():
    training = training_of(np.repeat([[0.0], [1.0]], 10, axis=0), np.arange(20.0))
    np.testing.assert_allclose(
        train("subspace_knn", training).predictor.predict(training.x[[0, -1]], None), [4.5, 14.5]
    )


def test_least_squares_and_its_closed_form_for_left_out_groups():
    groups = np.random.default_rng(0).integers(0, 40, 120)
    trained = train("linear", replace(TRAINING, groups=groups))
    peer = linear_model.LinearRegression()
    np.testing.assert_allclose(trained.predictor.predict(SITES, None), peer.fit(TRAINING.x, TRAINING.y).predict(SITES))
    for group in np.unique(groups):
        held = groups == group
        without = train("linear", TRAINING.take(~held)).predictor
        mean, variance = without.predict_with_variance(TRAINING.x[held], None)
        np.testing.assert_allclose(trained.held_out[held], mean)
        np.testing.assert_allclose(trained.held_out_variance[held], variance + 1 / np.sum(~held))


@pytest.mark.parametrize("components", [1, 3])
def test_pls_agrees_with_scikit_learn(components):
    peer = cross_decomposition.PLSRegression(components).fit(TRAINING.x, TRAINING.y)
    predicted = train("pls", TRAINING, n_components=components).predictor.predict(SITES, None)
    np.testing.assert_allclose(predicted, np.ravel(peer.predict(SITES)))


def test_pls_finds_the_number_of_hidden_factors():
    random = np.random.default_rng(0)
    factors = random.normal(size=(150, 3))
    spectra = (factors * [9, 3, 1]) @ random.normal(size=(3, 200)) + 0.3 * random.normal(size=(150, 200))
    y = factors.sum(axis=1) + 0.2 * random.normal(size=150)
    assert train("pls", training_of(spectra, y)).details["components"] == 3


def test_the_cascade_feeds_held_out_predictions_forward(fitted, monkeypatch):
    inputs = []
    trees = fitted(tree.DecisionTreeRegressor)
    collect = tree.DecisionTreeRegressor.fit
    monkeypatch.setattr(tree.DecisionTreeRegressor, "fit", lambda *a, **k: inputs.append(a[1]) or collect(*a, **k))
    noise = replace(TRAINING, y=np.random.default_rng(1).normal(size=120))
    predictor = train("deep_forest", noise, n_trees=40, max_layers=2, n_tolerant_rounds=None).predictor
    assert [x.shape[1] for x in inputs[::40]] == [5, 5, 7, 7]
    assert np.corrcoef(inputs[-1][:, 5], noise.y)[0, 1] < 0.25

    def layer(members, x):
        return [np.mean([each.predict(x) for each in members[k : k + 40]], axis=0) + noise.y.mean() for k in (0, 40)]

    first = np.column_stack(layer(trees[:80], magnify(SITES)))
    np.testing.assert_allclose(np.column_stack([each.predict(SITES, None) for each in predictor.layers[0]]), first)
    second = [each.predict(np.column_stack([SITES, first]), None) for each in predictor.layers[1]]
    np.testing.assert_allclose(predictor.predict(SITES, None), np.mean(second, axis=0))


@pytest.mark.parametrize(("key", "class_count"), ROWS)
def test_every_learner_learns_and_ignores_the_thread_count(key, class_count):
    results = []
    for threads in (1, 3):
        with job.running(job.Job(threads)):
            predictor = train(key, survey(class_count)).predictor
            results.append(predictor.predict(np.asfortranarray(SITES, np.float32), None))
    np.testing.assert_array_equal(*results)
    assert len(predictor.predict(SITES[:0], None)) == 0
    truth = survey(class_count, rows=2500, seed=1).y
    if class_count:
        np.testing.assert_allclose(results[0].sum(axis=1), 1)
        assert results[0].shape == (2500, 5)
        assert not results[0][:, 1].any()
        assert np.mean(results[0].argmax(axis=1) == truth) > 0.6
    else:
        assert np.mean((results[0] - truth) ** 2) < 0.6 * truth.var()


@pytest.mark.parametrize(("key", "class_count"), [*ROWS, ("mean", 0)])
def test_held_out_predictions_have_not_seen_the_rows_profile(key, class_count):
    random = np.random.default_rng(2)
    x, y = random.normal(size=(100, 5)), random.integers(0, 2, 100) if class_count else random.normal(size=100)
    profiles = np.repeat(np.arange(100), 3)
    held_out = train(key, training_of(x[profiles], y[profiles], profiles * 7, class_count)).held_out
    if held_out is not None:
        assert np.corrcoef(held_out[:, 1] if class_count else held_out, y[profiles])[0, 1] < 0.3


@pytest.mark.parametrize("key", learners_for(False))
def test_units_do_not_matter(key):
    """Curvatures in SI units are far below scikit-learn's tolerance for equal values."""
    tiny = replace(TRAINING, x=TRAINING.x * 2.0**-30, y=TRAINING.y * 2.0**-12)
    usual = train(key, TRAINING).predictor.predict(SITES, None)
    np.testing.assert_allclose(train(key, tiny).predictor.predict(SITES * 2.0**-30, None) * 2.0**12, usual, rtol=1e-6)


@pytest.mark.parametrize(("key", "class_count"), ROWS)
def test_degenerate_surveys_give_finite_predictions(key, class_count):
    base = survey(class_count, rows=12)
    for training in (
        replace(base, y=base.y * 0 + 2),
        replace(base, x=base.x * 0 + 0.1),
        replace(base, x=base.x[:, [0, 0, 0, 1, 1]]),
        replace(base, groups=base.groups * 0),
        base.keep([0]),
        base.take([0, 5]),
        base.take([3]),
    ):
        trained = train(key, training)
        assert np.isfinite(trained.predictor.predict(SITES[:9, : training.x.shape[1]], None)).all()
        assert trained.held_out is None or np.isfinite(trained.held_out).all()


@pytest.mark.parametrize("key", sorted(set(LEARNERS) - {"linear"}))
def test_training_can_be_cancelled(key):
    with job.running(job.Job(is_cancelled=lambda: True)), pytest.raises(CancelledError):
        train(key, TRAINING)


@pytest.mark.parametrize("key", ["svm", "subspace_knn"])
def test_quadratic_learners_refuse_large_surveys(key):
    with pytest.raises(InputError, match=r"at most .* samples.*random_forest"):
        train(key, survey(rows=10_001))


def test_settings_are_read_in_the_librarys_types():
    forest = find_learner("random_forest")
    settings = parse_settings(" n_estimators=1e2, max_features = 1.0;max_depth=None\nbootstrap=FALSE,", forest)
    assert repr(settings) == "{'n_estimators': 100, 'max_features': 1.0, 'max_depth': None, 'bootstrap': False}"
    assert repr(parse_settings(format_settings(settings), forest)) == repr(settings)
    assert repr(parse_settings("max_features=1", forest)) == "{'max_features': 1}"
    assert parse_settings("max_features='sqrt'", forest) == {"max_features": "sqrt"}


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("random_forest", "trees=5", "no setting 'trees'.*'n_estimators'.*'max_features'"),
        ("linear", "alpha=1", "It has no settings"),
        ("gbdt", "learning_rate=0,05", "Cannot read '05'.*decimal point"),
        ("gbdt", "learning_rate=3", "from 0.0001 to 1"),
        ("gbdt", "max_depth=2.5", "whole number"),
        ("gbdt", "max_depth=true", "whole number"),
        ("svm", "C=nan", "a number from"),
        ("svm", "kernel=cubic", "'rbf' or 'poly' or 'linear'"),
        ("svm", "C=1, C=2", "twice"),
    ],
)
def test_bad_settings_are_told_what_is_valid(key, text, message):
    with pytest.raises(InputError, match=message):
        parse_settings(text, find_learner(key))


def test_an_unfit_learner_is_told_what_is_valid():
    with pytest.raises(InputError, match=r"cannot predict classes.*'random_forest'.*'svm'"):
        find_learner("pls", classification=True)
    with pytest.raises(InputError, match=r"no learner 'forest'.*'random_forest'"):
        find_learner("forest")


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize(
    "changed",
    [
        {},
        {"max_features": 1},
        {"max_features": 1.0},
        {"max_features": "sqrt", "min_samples_leaf": 4},
        {"max_depth": 3, "min_samples_split": 20},
        {"max_leaf_nodes": 7},
    ],
)
def test_trees_grown_one_after_another_are_scikit_learns_own(splitter, changed):
    random = np.random.default_rng(0)
    x, y = random.random((6, 90), np.float32).T, random.random((90, 3))
    settings = {name: option.default for name, option in tree_options(0.5, 1).items()} | changed
    settings["splitter"] = splitter
    grow, theirs = tree_grower(settings, x, y, np.random.RandomState(1)), np.random.RandomState(1)
    for weights in random.poisson(1, (3, 90)).astype(float):
        ours, peer = grow(weights), tree.DecisionTreeRegressor(**settings, random_state=theirs).fit(x, y, weights).tree_
        np.testing.assert_array_equal(ours.threshold, peer.threshold)
        np.testing.assert_array_equal(ours.value, peer.value)


def test_a_recent_scikit_learn_grows_trees_without_estimators():
    pytest.importorskip("sklearn", "1.4")
    assert builder_agrees()
