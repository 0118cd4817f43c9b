"""The GWR-XGBoost hybrid, and the models that it is made of."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..spatial.variogram import KrigingSettings
from .recipe import Recipe


def hybrid_recipe(window: Mapping[str, Any], settings: Mapping[str, Any], kriging: KrigingSettings | None) -> Recipe:
    """XGBoost with these `settings`, on the covariates and the variables of a GWR with this `window`."""
    variables = {"gwr": dict(window)}
    return Recipe("xgboost", dict(settings), spatial_variables=("gwr",), variable_settings=variables, kriging=kriging)


def hybrid_parts(hybrid: Recipe) -> dict[str, Recipe]:
    """OLS, GWR and XGBoost alone, with the hybrid's own settings."""
    plain = replace(hybrid, spatial_variables=(), kriging=None)
    return {
        "OLS": replace(plain, learner="linear", settings={}),
        "GWR": replace(plain, learner="gwr", settings=hybrid.variable_settings["gwr"]),
        "XGBoost": plain,
    }
