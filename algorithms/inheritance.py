"""Keeps a raster that has seen the samples from passing, once transformed, for an honest covariate."""

from collections.abc import Sequence

from ..core.errors import InputError, listing
from ..core.model import returned_variables
from ..core.raster import Band
from ..core.survey import lineage


def inherited_tags(bands: Sequence[Band]) -> dict[str, str]:
    """The metadata by which a model knows that a raster derived from `bands` was made from its own samples."""
    if built := {band.layer for band in bands if returned_variables.TAG in band.metadata}:
        raise InputError(
            f"{listing(sorted(built))} holds spatial variables, which come from the samples. Anything derived from "
            "them would flatter a model's score. Leave it out, and choose SPATIAL_VARIABLES in the model."
        )
    maps = [band.metadata for band in bands if lineage.TAG in band.metadata]
    return {
        tag: separator.join(dict.fromkeys(metadata.get(tag, "") for metadata in maps))
        for tag, separator in ((lineage.TAG, " "), (lineage.TARGET_TAG, ";"))
        if maps
    }
