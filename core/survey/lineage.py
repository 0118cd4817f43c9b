"""Recognises a covariate that is itself a map of the samples being modelled: it has seen every held-out value."""

import zlib
from collections.abc import Iterable, Sequence

import numpy as np

from ..arrays import Array, Floats
from ..errors import InputError
from ..raster import Band
from ..raster.crs import geographic_crs, transform
from ..tables.table import cut_name

TAG = "SOILMAP_SAMPLES"
TARGET_TAG = "SOILMAP_TARGET"
# A field has no metadata, so `extractcovariates` marks the values of such a map by this prefix.
FIELD_PREFIX = "mapped_"
SKETCH_SIZE = 48


def fingerprints(xy: Floats, crs: str, values: Array) -> Array:
    """A hash of each of the (n, fields) values with its place, to about 100 m. At 32 bits it gives neither away."""
    places = transform(xy, crs, geographic_crs(crs)) * 1000 if crs else xy / 100
    if values.dtype.kind == "f":
        hashes = np.ascontiguousarray(values, np.float32).view(np.uint32).astype(np.uint64)
    else:
        hashes = np.array([zlib.crc32(label.encode()) for label in values.ravel()], np.uint64).reshape(values.shape)
    for axis in np.nan_to_num(np.floor(places + 0.3183)).astype(np.int64).T:  # round coordinates stay off the steps
        hashes = (hashes ^ (hashes >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15) + axis.view(np.uint64)[:, None]
    return np.unique((hashes * np.uint64(0xBF58476D1CE4E5B9)) >> np.uint64(32))


def sketch(hashes: Array) -> str:
    """The smallest hashes: a fair draw, of which any sizeable part of the samples shares some."""
    return " ".join(f"{value:x}" for value in hashes[:SKETCH_SIZE].tolist())


def tags(targets: Sequence[str], samples: str) -> dict[str, str]:
    """The metadata of a map of these targets, from the samples with this sketch."""
    return {TARGET_TAG: ";".join(targets), TAG: samples}


def refuse_own_maps(bands: Sequence[Band], fields: Iterable[str], targets: Sequence[str], hashes: Array | None) -> None:
    """Raise if a covariate was made from these samples' targets."""
    marked = tuple(f"{FIELD_PREFIX}{target}".casefold() for target in targets)
    in_shapefile = {cut_name(name) for name in marked}
    found = [name for name in fields if name.casefold().startswith(marked) or name.casefold() in in_shapefile]
    for band in bands:
        if hashes is not None and TAG in band.metadata and _shares_samples(band, targets, hashes):
            found.append(band.layer)
    if found:
        raise InputError(
            f"The covariate '{found[0]}' is a map of '{targets[0]}' made from these same samples. It has seen every "
            "value that validation holds out, so the score would flatter. Remove it; to use interpolated values as "
            "covariates, choose SPATIAL_VARIABLES in 'machinelearning', which rebuilds them inside each fold."
        )


def _shares_samples(band: Band, targets: Sequence[str], hashes: Array) -> bool:
    theirs = band.metadata[TAG].split()
    shared = len(set(theirs) & {f"{value:x}" for value in hashes.tolist()})
    # Another property measured at the same places repeats some values by chance, as zeros do.
    same_name = {name.casefold() for name in targets} & set(band.metadata.get(TARGET_TAG, "").casefold().split(";"))
    return shared >= (min(2, len(theirs)) if same_name else 0.9 * len(theirs)) > 0
