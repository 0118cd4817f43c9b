"""The automatic learner: Gaussian processes and forests, weighted by their held-out errors."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from .. import job
from ..arrays import Floats
from ..libraries import scipy
from ..storable import require, storable
from .base import Learner, Predictor, Settings, Trained, Training
from .forest import MOST_ROWS_PER_TREE, Bagging, forest_options
from .process import Process, fit_process
from .process_covariance import BOTH, COVARIATES, PLACE, Form
from .process_inputs import Inputs, InputScaling
from .settings import Option
from .trees import Forest

DIRECTIONS = 6
TREES, TREES_OF_LARGE_SURVEY, LARGE_SURVEY = 250, 100, 3000
MOST_TRIED = 50
# Held-out errors flatter a process a little and are noisy, so equal weights count as much as this many samples do.
SHRINKAGE = 150.0
# The members share most of their error, so their disagreement shows only a part of it.
DISAGREEMENT = 3.0
SITES_AT_ONCE = 65_536


@dataclass(frozen=True)
class Design:
    """One of the ensemble's processes. `warp` is the most that it may bend a skewed target's scale."""

    forms: tuple[Form, ...]
    warp: float


@dataclass(frozen=True)
class ForestDesign:
    """A split tries the share `tried` of the columns, and a tree draws `draws` times as many groups as there are."""

    splitter: str
    tried: float
    leaf: int
    draws: float

    def grow(self, training: Training) -> Trained:
        rows, columns = training.x.shape
        options = forest_options(min(max(round(self.tried * columns), 1), MOST_TRIED), self.leaf)
        options["max_samples"] = Option(min(self.draws, MOST_ROWS_PER_TREE / rows), (1, 1), (0, self.draws))
        count = TREES if rows <= LARGE_SURVEY else TREES_OF_LARGE_SURVEY
        return Bagging(self.splitter, options)(training, {"n_estimators": count, "min_samples_split": 2})


DESIGNS = (
    Design((PLACE, COVARIATES), 4.0),
    Design((PLACE, BOTH, replace(COVARIATES, smooth=True)), 0.4),
    Design((PLACE, replace(BOTH, smooth=True)), 1.0),
)
FORESTS = (
    ForestDesign("best", tried=0.17, leaf=1, draws=1.0),
    ForestDesign("random", tried=0.8, leaf=2, draws=1.6),
)
MEMBERS = {
    "Additive kriging": "A spatial pattern, plus curved effects of any covariates that are the same everywhere",
    "Local kriging": "The same, but the effects of covariates may change from place to place",
    "Smooth kriging": "Gradual change with place and covariates together",
    "Random forest": "Sharp borders in any direction, and thresholds in the covariates",
    "Guided extra trees": "The same, starting from the additive kriging's estimate",
}


@dataclass(frozen=True)
class Member:
    """What the report says of one model in the ensemble. `rmse` is from its predictions without a sample's group."""

    title: str
    about: str
    weight: float
    rmse: float


@storable
@dataclass(frozen=True)
class Ensemble(Predictor):
    """The weighted mean of the processes and the forests. The second forest also reads the first process's result.

    The variance adds the members' disagreement to the first process's variance and that among the first forest's
    trees. `variance_factors` bring each of those two to half the held-out mean squared error.
    """

    scaling: InputScaling
    processes: tuple[Process, ...]
    forests: tuple[Forest, ...]
    weights: Floats
    variance_factors: Floats

    def __post_init__(self) -> None:
        require(
            self.processes and len(self.forests) in (0, 2) and len(self.weights) == len(self.processes + self.forests),
            "the ensemble's weights do not match its members",
        )

    def predict(self, x: Floats, xy: Floats | None) -> Floats:
        """(n,) predictions."""
        return self._in_blocks(x, xy, False)[0]

    def predict_with_variance(self, x: Floats, xy: Floats | None) -> tuple[Floats, Floats | None]:
        """Predictions, and their variances before calibration."""
        mean, variance = self._in_blocks(x, xy, True)
        return mean, variance

    def _in_blocks(self, x: Floats, xy: Floats | None, with_variance: bool) -> Floats:
        result = np.zeros((2, len(x)))
        for rows in job.blocks(len(x), SITES_AT_ONCE):
            inputs = self.scaling.apply(x[rows], None if xy is None else xy[rows])
            means = [process.predict(inputs) for process in self.processes]
            if with_variance:
                first = self.processes[0]
                result[1, rows] = self.variance_factors[0] * first.variance(inputs) * first.warp.slope(means[0]) ** 2
            if self.forests:
                columns = _tree_columns(x[rows], inputs, means[0])
                mean, variance = self.forests[0].predict_with_variance(columns[:, :-1], None)
                means += [mean, self.forests[1].predict(columns, None)]
                result[1, rows] += self.variance_factors[1] * variance
            result[:, rows] += _mix(np.array(means), self.weights)
        return result


def _mix(means: Floats, weights: Floats) -> Floats:
    """The weighted mean of (members, n) predictions, and the variance that their disagreement stands for."""
    mean = np.einsum("m,mn->n", weights, means)
    return np.array([mean, DISAGREEMENT * np.einsum("m,mn->n", weights, (means - mean) ** 2)])


def _tree_columns(x: Floats, inputs: Inputs, guide: Floats) -> Floats:
    """The covariates, the position along several directions, so that borders need not run north or east, and last
    a process's prediction."""
    angles = np.arange(DIRECTIONS) * np.pi / DIRECTIONS
    turned = [np.array([np.cos(angles), np.sin(angles)]).T @ inputs.place.T] if inputs.place.shape[1] else []
    return np.vstack([x.T, *turned, guide]).astype(np.float32).T


def train_ensemble(training: Training, settings: Settings) -> Trained:
    """Fit every member and weigh them. `details` holds the `members` and the `ensemble`."""
    if not np.ptp(training.groups):  # only the inner fold of a tiny survey has one group
        training = replace(training, groups=np.arange(len(training.y)))
    scaling = InputScaling.of(training)
    inputs, y = scaling.apply(training.x, training.xy), np.asarray(training.y, float)
    with job.stage("Fitting Gaussian processes", 0, 0.7):
        fits = job.parallel_map(lambda design: fit_process(training, inputs, design.forms, design.warp), DESIGNS)
        processes, held_out, score_variances = zip(*fits, strict=True)
    variances = [score_variances[0] * processes[0].warp.slope(held_out[0]) ** 2, np.zeros(len(y))]
    forests = []
    columns = _tree_columns(training.x, inputs, held_out[0])
    if columns.shape[1] > 1:
        with job.stage("Growing trees", 0.7, 1):
            for width, design in zip((-1, None), FORESTS, strict=True):
                forests.append(design.grow(replace(training, x=columns[:, :width], y=y)))
        held_out += tuple(forest.held_out for forest in forests)
        variances[1] = np.asarray(forests[0].held_out_variance)

    errors = np.column_stack(held_out) - y[:, None]
    weights = stacking_weights(errors, len(np.unique(training.groups)))
    mean, disagreement = _mix(np.array(held_out), weights)
    factors = np.mean((mean - y) ** 2) / 2 / np.array([variance.mean() or np.inf for variance in variances])
    predictors = tuple(cast(Forest, forest.predictor) for forest in forests)
    ensemble = Ensemble(scaling, processes, predictors, weights, factors)
    members = tuple(
        map(Member, MEMBERS, MEMBERS.values(), weights.tolist(), np.sqrt(np.mean(errors**2, axis=0)).tolist())
    )
    details = {"members": members, "ensemble": ensemble}
    return Trained(ensemble, mean, factors @ variances + disagreement, details)


def stacking_weights(errors: Floats, independent: int) -> Floats:
    """Weights of at least 0 that sum to 1 and make the squared (n, members) errors small, drawn towards equal."""
    count = errors.shape[1]
    weights, pull, firm = np.full(count, 1 / count), SHRINKAGE**0.5, 1e5
    for _ in range(3):
        # Errors are measured against the mixture's own, so a member that is many times worse drops out.
        squares = (errors @ weights) ** 2
        if not squares.any():
            break
        # Where a few outliers make up the error, the samples say less than their number suggests.
        evidence = independent * min(3 / np.mean((squares / squares.mean()) ** 2), 1)
        noise = np.sqrt(squares.sum() / evidence)
        system = np.vstack([np.linalg.qr(errors / noise, mode="r"), pull * np.eye(count), np.full(count, firm)])
        wanted = np.concatenate([np.zeros(len(system) - count - 1), np.full(count, pull / count), [firm]])
        weights = scipy.optimize.nnls(system, wanted)[0]
    return weights / weights.sum()


ROWS = (
    Learner(
        "automap",
        "Automatic ensemble",
        "Gaussian processes over location and covariates, and forests, weighted by held-out error.",
        train_ensemble,
        needs_covariates=False,
    ),
)
