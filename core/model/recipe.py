"""A recipe says how to fit a model. A named algorithm only presets one."""

from dataclasses import dataclass, field
from typing import Any

from ..spatial.variogram import KrigingSettings
from ..storable import storable

DEFAULT_SEED = 1


@storable
@dataclass(frozen=True)
class Recipe:
    """The steps of a fit, in the order in which they run.

    `minimum` and `maximum` bound the property. `variable_settings` holds the options of the spatial variables and
    `keep` the number of covariates that a ranking keeps (None chooses). With `kriging` set, the learner's held-out
    residuals are kriged; the learners `mean` and `linear` then become ordinary and regression kriging.
    """

    learner: str = "mean"
    settings: dict[str, Any] = field(default_factory=dict)
    transform: str = "none"
    minimum: float | None = None
    maximum: float | None = None
    log_covariates: tuple[str, ...] = ()
    selection: tuple[str, ...] = ()
    keep: int | None = None
    spatial_variables: tuple[str, ...] = ()
    variable_settings: dict[str, Any] = field(default_factory=dict)
    tuning: str = "none"
    trials: int = 30
    kriging: KrigingSettings | None = None
    seed: int = DEFAULT_SEED


ORDINARY_KRIGING = Recipe(kriging=KrigingSettings())
REGRESSION_KRIGING = Recipe("linear", kriging=KrigingSettings())
FOREST_KRIGING = Recipe("random_forest", kriging=KrigingSettings())
AUTOMATIC = Recipe("automap", transform="auto")
