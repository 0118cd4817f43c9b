import numpy as np
import pytest
from qgis.core import QgsProcessingException
from scipy import stats
from soilmap.core.data import Samples, Sites
from soilmap.core.learners.forest import Bagging
from soilmap.core.model.candidates import VARIABLE_SETS, Candidate, make_candidates
from soilmap.core.model.recipe import Recipe
from soilmap.core.model.storage import load_model
from soilmap.core.validation.comparison import BEST, NOISE, WORSE, ThinnedFolds, compare
from soilmap.core.validation.crossvalidation import evaluate
from soilmap.core.validation.folds import FoldSettings, make_folds


def survey(signal=3.0, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(3, 100))
    samples = Samples.of(Sites(None, dict(zip("abc", x, strict=True))), signal * x[0] + random.normal(size=100))
    return samples, make_folds(samples, FoldSettings("random"))


def test_candidates_cross_every_choice_once():
    methods = ["kriging", "linear", "regressionkriging", "random_forest"]
    assert [each.name for each in make_candidates(Recipe(tuning="tpe"), methods, "both")] == [
        *("Ordinary kriging", "Linear regression", "Linear regression + kriged residuals", "Random forest"),
        *("Random forest + kriged residuals", "Random forest, tuned", "Random forest + kriged residuals, tuned"),
    ]
    assert len(make_candidates(Recipe(), ["pls", "kriging"], "without", VARIABLE_SETS, (90, 70, 50, 30))) == (7 + 1) * 5


def test_scores_are_those_of_a_plain_validation_and_noise_is_told_from_a_real_gap():
    samples, folds = survey()
    comparison = compare(make_candidates(Recipe(), ["mean", "linear", "pls", "kriging"]), samples, folds)
    table, plain = comparison.columns(), evaluate(Recipe("linear"), samples, folds)
    assert list(table["verdict"][:3]) == [BEST, NOISE, WORSE]
    assert "locations" in table["verdict"][3]
    row, top = list(table["method"]).index("linear"), np.argsort(samples.target)[-10:]
    assert table["rmse"][row] == plain.scores["rmse"]
    assert table["rmse_top"][row] == pytest.approx(np.sqrt(np.mean((plain.predicted - samples.target)[top] ** 2)))


def test_a_forest_is_grown_once_for_its_plain_and_its_kriged_form(monkeypatch):
    random, grown, grow = np.random.default_rng(0), [], Bagging.__call__
    xy, x = random.uniform(0, 1000, (60, 2)), random.normal(size=60)
    samples = Samples.of(Sites(xy, {"a": x}), x + np.sin(xy[:, 0] / 150))
    folds = make_folds(samples, FoldSettings("random", 3))
    candidates = make_candidates(Recipe(), ["linear", "random_forest"], "both")
    monkeypatch.setattr(Bagging, "__call__", lambda *arguments: grown.append(1) or grow(*arguments))
    comparison = compare(candidates, samples, folds)
    assert len(grown) == 3 and len(comparison.entries) == 4
    for entry in comparison.entries:
        alone = evaluate(entry.candidate.recipe, samples, folds).held_out.values
        np.testing.assert_equal(entry.evaluation.held_out.values, alone)


def test_the_gap_is_nadeau_and_bengios_corrected_t_test():
    samples, folds = survey(signal=0.5)
    comparison = compare(make_candidates(Recipe(), ["mean", "linear"]), samples, folds)
    best, other = comparison.entries
    by_fold = np.bincount(folds.number, other.squared_errors - best.squared_errors) / 10
    t = by_fold.mean() / np.sqrt((1 / 10 + 1 / 9) * by_fold.var(ddof=1))
    gap = comparison.gap(other)
    assert gap.size / (gap.upper - gap.size) == pytest.approx(t / stats.t.ppf(0.975, 9))


def test_the_expected_error_gives_back_the_luck_of_the_winner():
    samples, folds = survey(signal=0)
    recipes = [Recipe("random_forest", {"n_estimators": 2}, seed=seed) for seed in range(8)]
    lucky = compare([Candidate(str(each.seed), "", "", each) for each in recipes], samples, folds)
    assert lucky.expected_rmse > 1.01 * lucky.winner.evaluation.scores["rmse"]
    clear = compare(make_candidates(Recipe(), ["mean", "linear"]), *survey())
    assert clear.expected_rmse == pytest.approx(clear.winner.evaluation.scores["rmse"])


def test_smaller_shares_are_nested_and_test_the_same_rows():
    samples, folds = survey()
    (half, rows), (less, same) = (ThinnedFolds(**vars(folds), share=share).split(samples, 2) for share in (0.5, 0.3))
    assert (len(half), len(less)) == (45, 27) and np.array_equal(rows, same)
    assert set(less.groups) < set(half.groups) and not set(half.groups) & set(samples.groups[rows])


def test_comparemodels_ranks_reports_and_saves_the_winner(run, meuse, read_layer, tmp_path):
    results = run(
        "comparemodels", INPUT=meuse / "points.gpkg", TARGET="zinc", COVARIATES=[meuse / "covariates" / "dist.tif"],
        METHODS=["mean", "linear"], RESIDUALS="both", VARIABLE_SETS=["covariates", "idw"], TRAINING_SHARES="50",
        OUTPUT_SCORES=tmp_path / "s.gpkg", OUTPUT_REPORT=tmp_path / "r.html", OUTPUT_MODEL=tmp_path / "m.soilmodel",
        OUTPUT_POINTS=tmp_path / "p.gpkg", FOLDS=3,
    )  # fmt: skip
    table = read_layer(results["OUTPUT_SCORES"])
    assert table["rank"] == [1, 2, 3, 4, 5] * 2 and table["model"][4] == "Mean"
    assert (results["WINNER"], results["RMSE"]) == (table["model"][0], table["rmse"][0])
    assert results["EXPECTED_RMSE"] >= results["RMSE"]
    assert (load_model(results["OUTPUT_MODEL"]).model.kriging is not None) == bool(table["kriged"][0])
    assert np.sqrt(np.mean(np.square(read_layer(results["OUTPUT_POINTS"])["residual"]))) == pytest.approx(
        results["RMSE"]
    )


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"VALIDATION": "none"}, "needs a VALIDATION"),
        ({"TRAINING_SHARES": "0, 50"}, "above 1"),
        ({"TRAINING_SHARES": "0.9, 0.5"}, "per cent"),
        ({"TRAINING_SHARES": "half"}, "list of numbers"),
        ({"METHODS": ["cubist"]}, "'random_forest'"),
        ({"METHODS": ["linear"]}, "None of the models"),
    ],
)
def test_comparemodels_explains_what_it_cannot_do(parameters, message, run, meuse):
    with pytest.raises(QgsProcessingException, match=message):
        run("comparemodels", INPUT=meuse / "points.gpkg", TARGET="zinc", **parameters)
