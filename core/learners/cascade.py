"""Deep forest: layers of forests, each of which also reads the predictions of the layer before."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats
from ..storable import require, storable
from .base import Predictor, Settings, Trained, Training, cross_fit
from .forest import EXTRA_TREES, RANDOM_FOREST
from .settings import Option, resolve

FOREST_SETTINGS = ("max_features", "min_samples_leaf", "min_samples_split", "max_depth")
CASCADE_OPTIONS = {
    "max_layers": Option(4, (1, 20)),
    "n_tolerant_rounds": Option(1, (1, 20), words=(None,)),
    "n_trees": Option(100, (20, 2000)),
    **{name: RANDOM_FOREST.options[name] for name in FOREST_SETTINGS},
}


@storable
@dataclass(frozen=True)
class Cascade(Predictor):
    """The mean of the last layer's forests."""

    layers: tuple[tuple[Predictor, ...], ...]

    def __post_init__(self) -> None:
        require(self.layers and all(self.layers), "the cascade has an empty layer")

    def predict(self, x: Floats, xy: Floats | None) -> Floats:
        """(n,) predictions."""
        return np.mean([forest.predict(inputs, xy) for forest, inputs in self._last_layer(x)], axis=0)

    def predict_with_variance(self, x: Floats, xy: Floats | None) -> tuple[Floats, Floats | None]:
        """Predictions, and the variance among all trees of the last layer."""
        parts = np.array([forest.predict_with_variance(inputs, xy) for forest, inputs in self._last_layer(x)])
        return parts[:, 0].mean(axis=0), parts[:, 1].mean(axis=0) + parts[:, 0].var(axis=0)

    def _last_layer(self, x: Floats) -> list[tuple[Predictor, Floats]]:
        inputs = x
        for layer in self.layers[:-1]:
            inputs = _augmented(x, [forest.predict(inputs, None) for forest in layer])
        return [(forest, inputs) for forest in self.layers[-1]]


def _augmented(x: Floats, predictions: list[Floats]) -> Floats:
    return np.vstack([x.T, *predictions], dtype=np.float32).T


def train_deep_forest(training: Training, settings: Settings) -> Trained:
    """Add layers of a random forest and extremely randomised trees while the held-out error falls.

    A layer learns from predictions made without each row's group. Those still carry a row's target to the other rows,
    and so back to it in the next layer: the cascade's own errors are slightly hopeful and are not passed on.
    """
    chosen = resolve(CASCADE_OPTIONS, settings)
    forest_settings = {name: chosen[name] for name in FOREST_SETTINGS if chosen[name] != "auto"}
    forest_settings["n_estimators"] = chosen["n_trees"]
    patience = chosen["n_tolerant_rounds"]
    layers: list[tuple[Predictor, ...]] = []
    errors: list[float] = []
    inputs = training
    for depth in range(chosen["max_layers"]):
        forests, held_out = [], []
        for index, train in enumerate((RANDOM_FOREST, EXTRA_TREES)):
            seeded = replace(inputs, seed=training.seed + 2 * depth + index)
            trained = train(seeded, forest_settings)
            forests.append(trained.predictor)
            if trained.held_out is not None:
                held_out.append(trained.held_out)
            elif np.ptp(training.groups) > 0:
                held_out.append(cross_fit(train, seeded, forest_settings)[0])
        layers.append(tuple(forests))
        if not held_out:
            return Trained(Cascade(tuple(layers)))
        errors.append(float(np.sqrt(np.mean((np.mean(held_out, axis=0) - training.y) ** 2))))
        if patience is not None and depth - np.argmin(errors) >= patience:
            break
        inputs = replace(training, x=_augmented(training.x, held_out))
    kept = len(layers) if patience is None else int(np.argmin(errors)) + 1
    return Trained(Cascade(tuple(layers[:kept])), details={"layers": kept, "layer_rmse": np.array(errors)})
