"""Neural networks with one hidden layer and weight decay, alone or averaged."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import job
from ..arrays import Floats
from ..libraries import sklearn
from ..storable import require, storable
from .base import Predictor, Settings, Trained, Training
from .fitting import library_warnings_ignored
from .scaling import Scaling, standardised
from .settings import Option, resolve

# L-BFGS cannot be interrupted, so it runs in spells of about this many multiplications.
WORK_PER_SPELL = 5e8

NETWORK_OPTIONS = {
    "hidden_layer_sizes": Option(8, (1, 500)),
    "alpha": Option("auto", real=(0, 1e4), words=("auto",)),
    "activation": Option("tanh", words=("tanh", "logistic", "relu")),
    "max_iter": Option(200, (1, 100_000)),
}
AVERAGED_OPTIONS = {**NETWORK_OPTIONS, "n_estimators": Option(5, (1, 100))}


@storable
@dataclass(frozen=True)
class Network(Predictor):
    """`offset + f(scores @ hidden + bias) @ output`, where f is the rectifier if `rectified` and else tanh."""

    scaling: Scaling
    hidden: Floats
    bias: Floats
    output: Floats
    offset: float
    rectified: bool

    def __post_init__(self) -> None:
        require(
            self.hidden.shape == self.scaling.centre.shape + self.bias.shape and self.output.shape == self.bias.shape,
            "the network's layers do not match",
        )

    @classmethod
    def mean_of(cls, fitted: list[Any], scaling: Scaling, mean: float, spread: float) -> "Network":
        """The mean of scikit-learn networks, which is one wider network. `mean` and `spread` are the target's."""
        hidden, bias = np.hstack([n.coefs_[0] for n in fitted]), np.hstack([n.intercepts_[0] for n in fitted])
        output = np.hstack([n.coefs_[1][:, 0] for n in fitted]) * spread / len(fitted)
        offset = mean + spread * float(np.mean([n.intercepts_[1][0] for n in fitted]))
        if fitted[0].activation == "logistic":  # logistic(z) = (1 + tanh(z / 2)) / 2
            hidden, bias, output, offset = hidden / 2, bias / 2, output / 2, offset + float(output.sum()) / 2
        return cls(scaling, hidden, bias, output, offset, fitted[0].activation == "relu")

    def predict(self, x: Floats, xy: Floats | None) -> Floats:
        """(n,) predictions."""
        result = np.empty(len(x))
        per_unit, centre = self.hidden.T / self.scaling.spread, self.scaling.centre[:, None]
        hidden, bias, output = (part.astype(np.float32) for part in (per_unit, self.bias[:, None], self.output))
        for rows in job.blocks(len(x), 4096):
            # Subtracted in float64 and only then rounded, so that a large offset costs no digits.
            centred = np.empty((len(centre), rows.stop - rows.start), np.float32)
            units = hidden @ np.subtract(x[rows].T, centre, out=centred)
            units += bias
            result[rows] = output @ (np.maximum(units, 0, out=units) if self.rectified else np.tanh(units, out=units))
        return result + self.offset


@dataclass(frozen=True)
class Networks:
    """Trains `n_estimators` networks from different starting weights, or one if that is not among the options."""

    options: Mapping[str, Option]

    def __call__(self, training: Training, settings: Settings) -> Trained:
        """The networks' mean."""
        # A prior under which a hidden unit's input has a spread of the order of 1, however many columns there are.
        chosen = resolve(self.options, settings, alpha=max(training.x.shape[1] / 2, 2.0))
        count, iterations = chosen.pop("n_estimators", 1), chosen.pop("max_iter")
        scaling, (y, mean, spread) = Scaling.of(training.x), standardised(training.y)
        scores = scaling.apply(training.x)
        spell = max(int(WORK_PER_SPELL / (scores.size * chosen["hidden_layer_sizes"])), 10)

        def train_one(seed: int) -> Any:
            network = sklearn.neural_network.MLPRegressor(**chosen, solver="lbfgs", warm_start=True, random_state=seed)
            for steps in job.blocks(iterations, spell):
                job.checkpoint()
                network.max_iter = steps.stop - steps.start
                network.fit(scores, y)
            return network

        with library_warnings_ignored():
            fitted = list(job.parallel_map(train_one, np.random.SeedSequence(training.seed).generate_state(count)))
        return Trained(Network.mean_of(fitted, scaling, mean, spread))


NEURAL_NETWORK = Networks(NETWORK_OPTIONS)
AVERAGED_NETWORKS = Networks(AVERAGED_OPTIONS)
