"""Recognises the outputs of `spatialvariables` among a model's covariates.

They were built from every sample, the held-out ones too, so a model drops them and rebuilds them inside each fold.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from .. import job
from ..errors import InputError, listing
from .spatial_variables import PREFIX, VARIABLE_KEYS, SpatialVariables, VariableSettings

TAG = "SOILMAP_SPATIAL_VARIABLES"

# Joins put a layer's name in front, repeats take a number, and a shapefile cuts 'sv_neighbours' short.
NAME = re.compile(rf"(?:^|[\W_]){PREFIX}({'|'.join(key[:5] for key in VARIABLE_KEYS)})", re.IGNORECASE)


@dataclass(frozen=True)
class Recognised:
    """The covariates to drop, and the spatial variables and settings that replace them in the recipe."""

    names: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)


def raster_tags(variables: SpatialVariables, target: str) -> dict[str, str]:
    """The metadata by which `recognise` knows a raster of these variables, whatever its bands are called."""
    settings = asdict(VariableSettings.of(variables.settings))
    return {TAG: json.dumps({"target": target, "keys": variables.keys, "settings": settings})}


def recognise(columns: Mapping[str, Mapping[str, str]], target: str) -> Recognised:
    """Find spatial variables of `target` among covariates, given each one's name and raster metadata.

    A field has no metadata, so its name alone marks it, and it is rebuilt with the default settings.
    """
    names, keys, settings, foreign = [], set(), {}, {}
    for name, metadata in columns.items():
        match = NAME.search(name)
        named = [key for key in VARIABLE_KEYS if match and key.startswith(match[1].lower())]
        if TAG in metadata:
            source, tagged, options = _read_tag(name, metadata[TAG])
            if source.casefold() != target.casefold():
                foreign[name] = source
                continue
            settings.update(options)
            named = named or tagged
        if named:
            names.append(name)
            keys.update(named)
    if foreign:
        raise InputError(
            f"The covariates {listing(foreign)} are spatial variables of {listing(set(foreign.values()))}, not of "
            f"'{target}'. They hold measured values at the samples but only estimates elsewhere, which would flatter "
            f"the score. Choose SPATIAL_VARIABLES to build them from '{target}'. To bring in a separate survey, map "
            "it with 'kriging' and give that map."
        )
    ordered = tuple(key for key in VARIABLE_KEYS if key in keys)
    if names:
        job.log(
            f"The covariates {listing(names)} are spatial variables. To keep the score honest, {listing(ordered)} "
            f"are rebuilt from '{target}' inside each fold in their place."
        )
    return Recognised(tuple(names), ordered, settings)


def _read_tag(name: str, text: str) -> tuple[str, list[str], dict[str, Any]]:
    try:
        tag = json.loads(text)
        options = asdict(VariableSettings.of({**tag["settings"], "radii": tuple(tag["settings"]["radii"])}))
        return str(tag["target"]), [key for key in VARIABLE_KEYS if key in tag["keys"]], options
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"The covariate '{name}' is a spatial variable whose metadata is damaged. Remove it, and choose "
            "SPATIAL_VARIABLES instead."
        ) from error
