"""Each learner's array form against the library that trained it: the same model, cells, blocks and cores."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from ...core import job
from ...core.arrays import Floats
from ...core.explain.explanation import Explanation
from ...core.learners.base import Predictor, Training
from ...core.learners.boosting import Boosted, MedianOfTrees
from ...core.learners.cascade import Cascade
from ...core.learners.catalogue import LEARNERS
from ...core.learners.extreme_boosting import trees_of
from ...core.learners.network import Network
from ...core.learners.scaling import Scaling, standardised
from ...core.learners.trees import Forest, Trees
from ...core.libraries import Library, mgwr, sklearn, xgboost
from ...core.model.fit import fit
from ...core.model.hybrid import hybrid_recipe
from ...core.model.recipe import Recipe
from ...core.spatial.gwr_bandwidth import GwrSettings
from ..core_calls import parameters_of, samples_of, validated_map, write_map
from ..harness import Bench, Outcome, Setup, Timing, make_survey, timed
from ..peers import ADDS_A_FIFTH, Peer, agreeing
from ..peers.learners import Predict as Mapper
from ..peers.learners import fit_xgboost, grown_forest, mapping_peer, matrix_of
from ..peers.rasters import read_map

BLOCK = 16_384
SHAP_CELLS = 300
Predict = Callable[[Floats], Floats]


def _survey(bench: Bench, cells: int) -> tuple[Floats, Floats, Floats]:
    """1,000 samples of 15 covariates, their target in standard scores, and the map's cells in squares of `BLOCK`."""
    survey = make_survey(bench, 1000, max(bench.side(cells) // 128, 1) * 128, 15)
    values, across = survey.stack().read(), survey.grid.width // 128
    squares = values.reshape(15, across, 128, across, 128).swapaxes(2, 3).reshape(15, -1)
    # Samples in one cell would tie as neighbours, where we count both and scikit-learn picks one.
    x, rows = np.unique(np.column_stack(list(survey.covariates.values())), axis=0, return_index=True)
    return x, standardised(survey.columns["target"][rows])[0], squares.T


def _race(title: str, cells: Floats, ours: Predictor, peer: str, theirs: Predict, goal: float) -> Outcome:
    def apply(predict: Predict) -> tuple[float, Floats]:
        predict(cells[:10])
        blocks = job.blocks(len(cells), BLOCK)
        return timed(lambda: np.concatenate(list(job.parallel_map(lambda rows: predict(cells[rows]), blocks))))

    our_time, our_map = apply(lambda x: ours.predict(x, None))
    their_time, their_map = apply(theirs)
    gaps = np.abs(our_map - their_map.ravel())
    # Two neighbours equally far to within float32's rounding may swap in a few cells.
    if np.mean(gaps > 1e-4) > (1e-3 if "neighbours" in title else 0):
        raise AssertionError(f"{title}: differs from {peer} by {gaps.max():g}")
    agreement = f"largest difference {gaps.max():.0e} sd"
    return Outcome(f"{title}, {len(cells):,} cells", our_time, peer, their_time, goal, agreement)


def _forest(peer: Any) -> Forest:
    return Forest(Trees.from_sklearn(peer.estimators_))


def forest(bench: Bench) -> list[Outcome]:
    """Fully grown trees, which are twice the size of our default's."""
    x, y, cells = _survey(bench, 4_200_000)
    peer = sklearn.ensemble.RandomForestRegressor(500, max_features=5, random_state=bench.seed).fit(x, y)
    title = "Applying a forest of 500 trees, 1,000 samples, 15 covariates"
    return [_race(title, cells, _forest(peer), "scikit-learn", peer.predict, 5)]


def _tree_pairs(x: Floats, y: Floats) -> Iterator[tuple[str, Predictor, str, Predict, float]]:
    ensemble = sklearn.ensemble
    extra = ensemble.ExtraTreesRegressor(500, max_features=0.7, min_samples_split=5, bootstrap=True).fit(x, y)
    yield "extremely randomised trees", _forest(extra), "scikit-learn", extra.predict, 5
    bagged = ensemble.RandomForestRegressor(500, min_samples_split=5).fit(x, y)
    yield "bagged trees", _forest(bagged), "scikit-learn", bagged.predict, 5

    def layer(inputs: Floats) -> list[Any]:
        kinds = ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor
        return [
            kind(100, max_features=5, min_samples_split=5, bootstrap=True, oob_score=True).fit(inputs, y)
            for kind in kinds
        ]

    first = layer(x)
    second = layer(np.column_stack([x, *(each.oob_prediction_ for each in first)]))

    def through_layers(cells: Floats) -> Floats:
        inputs = np.column_stack([cells, *(each.predict(cells) for each in first)])
        return np.mean([each.predict(inputs) for each in second], axis=0)

    cascade = Cascade((tuple(map(_forest, first)), tuple(map(_forest, second))))
    yield "a deep forest of two layers", cascade, "scikit-learn", through_layers, 2

    gbdt = ensemble.GradientBoostingRegressor(n_estimators=200, learning_rate=0.03, max_depth=4, init="zero").fit(x, y)
    boosted = Boosted(Trees.from_sklearn(gbdt.estimators_[:, 0]).scaled(0.03), 0.0)
    yield "gradient-boosted trees", boosted, "scikit-learn", gbdt.predict, 2
    ada = ensemble.AdaBoostRegressor(sklearn.tree.DecisionTreeRegressor(max_depth=7), n_estimators=100).fit(x, y)
    median = MedianOfTrees(Trees.from_sklearn(ada.estimators_), ada.estimator_weights_[: len(ada.estimators_)])
    yield "AdaBoost", median, "scikit-learn", ada.predict, 2
    common = {"max_depth": 4, "eta": 0.05, "base_score": 0.0, "nthread": 1, "verbosity": 0}
    for title, rounds, more in (("XGBoost", 300, {}), ("DART", 100, {"booster": "dart", "rate_drop": 0.1})):
        booster = xgboost.train({**common, **more}, xgboost.DMatrix(x, y), rounds)
        yield title, Boosted(trees_of(booster)[0], 0.0), "XGBoost", booster.inplace_predict, 2


def _other_pairs(x: Floats, y: Floats) -> Iterator[tuple[str, Predictor, Predict, int]]:
    """With the share of the cells that each is timed on. These fits are deterministic, so each side makes its own."""
    names = tuple(map(str, range(x.shape[1])))
    training = Training(x, y, None, np.arange(len(y)), names, names, 1)
    scale = sklearn.preprocessing.StandardScaler().fit(x).transform

    def ours(key: str, **settings: Any) -> Any:
        return LEARNERS[key].train(training, settings).predictor

    yield "linear regression", ours("linear"), sklearn.linear_model.LinearRegression().fit(x, y).predict, 1
    yield "PLS", ours("pls", n_components=4), sklearn.cross_decomposition.PLSRegression(4).fit(x, y).predict, 1
    network = sklearn.neural_network.MLPRegressor
    networks = [
        network(hidden_layer_sizes=8, activation="tanh", solver="lbfgs", alpha=8, max_iter=5000).fit(scale(x), y)
        for _ in range(5)
    ]

    def averaged(cells: Floats) -> Floats:
        scores = scale(cells)
        return np.mean([each.predict(scores) for each in networks], axis=0)

    yield "a network", Network.mean_of(networks[:1], Scaling.of(x), 0, 1), lambda c: networks[0].predict(scale(c)), 1
    yield "five networks", Network.mean_of(networks, Scaling.of(x), 0, 1), averaged, 1
    machine = sklearn.svm.SVR(gamma="auto").fit(Scaling.of(x).apply(x), standardised(y)[0])
    yield "a support vector machine", ours("svm"), lambda cells: machine.predict(scale(cells)), 4
    near = ours("subspace_knn")
    members = [(each, sklearn.neighbors.KNeighborsRegressor(5).fit(scale(x)[:, each], y)) for each in near.subspaces]

    def voted(cells: Floats) -> Floats:
        scores = scale(cells)
        return np.mean([member.predict(scores[:, each]) for each, member in members], axis=0)

    yield "subspace nearest neighbours", near, voted, 8


def other_learners(bench: Bench) -> list[Outcome]:
    """The rest of the catalogue, at the sizes of its defaults."""
    x, y, cells = _survey(bench, 270_000)
    outcomes = [
        _race(f"Applying {title}", cells, ours, peer, theirs, goal)
        for title, ours, peer, theirs, goal in _tree_pairs(x, y)
    ]
    for title, ours, theirs, part in _other_pairs(x, y):
        outcomes.append(_race(f"Applying {title}", cells[: len(cells) // part], ours, "scikit-learn", theirs, 1))
    return outcomes


def _machine_learning(bench: Bench) -> Setup:
    survey = make_survey(bench, 300, bench.side(250_000), 10)
    setup = validated_map(bench, survey, Recipe("xgboost"), LEARNER="xgboost")
    target, path = survey.columns["target"], setup.parameters["OUTPUT"]
    return replace(setup, peer=mapping_peer("XGBoost", fit_xgboost, survey, target, path, 0.9, ADDS_A_FIFTH))


def _fit_hybrid(x: Floats, xy: Floats, y: Floats) -> Mapper:
    """XGBoost on the covariates, and on mgwr's coefficients and predictions from ten inner folds."""

    def local_terms(rows: Any) -> Mapper:
        data = xy[rows], y[rows, None], x[rows].astype(float)
        bandwidth = mgwr.sel_bw.Sel_BW(*data, n_jobs=1).search()
        fitted = mgwr.gwr.GWR(*data, bandwidth, n_jobs=1).fit()

        def at(x: Floats, xy: Floats) -> Floats:
            found = [  # mgwr predicts at no more sites than it has samples
                mgwr.gwr.GWR(*data, bandwidth, n_jobs=1).predict(xy[part], x[part], fitted.scale, fitted.resid_response)
                for part in job.blocks(len(x), len(data[0]))
            ]
            return np.hstack([x, np.vstack([np.hstack([each.params, each.predictions]) for each in found])])

        return at

    folds, terms = np.arange(len(y)) % 10, np.empty((len(y), 2 * x.shape[1] + 2))
    for fold in range(10):
        terms[folds == fold] = local_terms(folds != fold)(x[folds == fold], xy[folds == fold])
    at, boosted = local_terms(folds >= 0), fit_xgboost(terms, xy, y)
    return lambda x, xy: boosted(at(x, xy), xy)


def _gwr_xgboost(bench: Bench) -> Setup:
    survey, name = make_survey(bench, 150, bench.side(100_000), 3), "mgwr and XGBoost, without validation"
    setup = validated_map(bench, survey, hybrid_recipe(asdict(GwrSettings()), {}, None))
    target, path = survey.columns["target"], setup.parameters["OUTPUT"]
    peer = mapping_peer(name, _fit_hybrid, survey, target, path, 0.7, validated=False)
    return replace(setup, peer=peer if bench.scale <= 1 else None)  # it would take minutes


def _explain(bench: Bench) -> Setup:
    survey, path = make_survey(bench, 300, bench.side(25_000), 10), str(bench.folder / "shap.tif")
    chosen = bench.random().choice(survey.grid.cells, SHAP_CELLS, replace=False)

    def run() -> tuple[float, object]:
        seconds, forest = timed(lambda: grown_forest(matrix_of(survey), survey.columns["target"]))
        explainer, cells = Library("shap").TreeExplainer(forest), survey.stack().read().reshape(10, -1).T[chosen]
        each, values = timed(lambda: explainer.shap_values(cells, check_additivity=False))
        return seconds + each * survey.grid.cells / SHAP_CELLS / job.available_cores(), values.T

    name = f"shap, scaled from {SHAP_CELLS} cells on one core to all on every core"
    return Setup(
        f"random forest, 300 samples, {survey.grid.cells:,} cells",
        parameters_of(survey) | {"OUTPUT": path},
        lambda: write_map(
            bench, survey, Explanation.of(fit(Recipe("random_forest"), samples_of(survey))), "contributions"
        ),
        Peer(name, run, lambda values: agreeing(read_map(path)[:10, chosen], values, 0.95), 5),
    )


RACES = [forest, other_learners]
TIMINGS = [
    Timing("machinelearning", _machine_learning),
    Timing("gwrxgboost", _gwr_xgboost),
    Timing("explain", _explain),
]
