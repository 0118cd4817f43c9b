"""Spectral indices of a scene, file to file, with clouds masked."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .. import job
from ..arrays import Flags, Floats
from ..errors import InputError, listing
from ..raster.band import Band
from ..raster.stack import Stack
from ..raster.tiles import Tile, map_tiles
from ..raster.writing import RasterFile
from .glimpse import glimpse
from .indices import GENERAL_INDICES, INDICES, Index
from .reflectance import as_reflectance
from .sensors import ROLES, Scene, has_word, product_text

CLEAR_CLASSES = (2, 4, 5, 6, 7)  # dark ground, vegetation, bare ground, water, unclassified
OBSCURED_BITS = 0b111111  # fill, dilated cloud, cirrus, cloud, shadow, snow

# Which cells each kind of mask hides.
MASK_TYPES: dict[str, Callable[[Floats], Flags]] = {
    "scl": lambda codes: ~np.isin(codes, CLEAR_CLASSES),
    "qa_pixel": lambda codes: np.nan_to_num(codes, nan=1).astype(np.int64) & OBSCURED_BITS != 0,
    "nonzero": lambda codes: np.abs(codes) > 0,
}


def write_indices(
    scene: Scene,
    keys: Sequence[str],
    output: RasterFile,
    scale: float | None = None,
    offset: float | None = None,
    mask: Band | None = None,
    mask_type: str | None = None,
) -> None:
    """Give `output` a band for each key of `INDICES` on the finest band's grid.

    Without keys, these are the general indices that the bands allow. Negative reflectance counts as 0.
    A masked cell, or one where a denominator is 0, is nodata.
    """
    indices = _chosen(scene, keys)
    roles = [role for role in ROLES if any(role in index.roles for index in indices)]
    bands = as_reflectance(scene, scale, offset)
    stack = Stack([bands[role] for role in roles], Stack.of(list(bands.values())).grid)
    if mask:
        clouds = Stack([replace(mask, categorical=True)], stack.grid)
        Stack.of([*stack.bands, mask])  # refuses the mask of another place
        hides = MASK_TYPES[mask_type or _mask_type(clouds)]

    def compute(tile: Tile) -> list[Floats]:
        values = np.maximum(tile.values, 0, dtype=np.float32)
        present = ~np.isnan(values).any(axis=0)
        tile.counts["cells"] += int(np.count_nonzero(present))
        if mask:
            hidden = hides(clouds.read(tile.window)[0])
            values[:, hidden] = np.nan
            tile.counts["masked"] += int((present & hidden).sum())
            present &= ~hidden
        reflectance = dict(zip(roles, values, strict=True))
        result = np.empty((len(indices), *present.shape), np.float32)
        for index, layer in zip(indices, result, strict=True):
            with np.errstate(all="ignore"):
                layer[...] = index.compute(reflectance)
            undefined = ~np.isfinite(layer)
            layer[undefined] = np.nan
            tile.counts[index.key] += int(np.count_nonzero(undefined & present))
        return [result]

    with job.stage("Computing the indices", 0, 1):
        counts = map_tiles(compute, stack, [replace(output, bands=[index.key for index in indices])])
    if mask:
        report = job.warn if counts["masked"] > counts["cells"] / 2 else job.log
        report(f"'{mask.layer}' masks {counts['masked']:,} of {counts['cells']:,} cells.")
    for index in indices:
        if counts[index.key]:
            job.log(f"{index.key} divides by zero in {counts[index.key]:,} cells, which are nodata.")


def _chosen(scene: Scene, keys: Sequence[str]) -> list[Index]:
    if unknown := [key for key in keys if key not in INDICES]:
        raise InputError(f"There is no index {listing(unknown)}. Choose among {listing(INDICES, most=len(INDICES))}.")
    possible = [key for key in GENERAL_INDICES if INDICES[key].roles <= set(scene.bands)]
    indices = [INDICES[key] for key in dict.fromkeys(keys or possible or GENERAL_INDICES[:1])]
    for index in indices:
        if missing := [scene.describe(role) for role in ROLES if role in index.roles - set(scene.bands)]:
            raise InputError(
                f"{index.key} needs the missing band {' and '.join(missing)}. Add it to BANDS, name it in BAND_NAMES, "
                f"or leave the index out. Found: {listing(map(scene.describe, scene.bands)) or 'none'}."
            )
    return indices


def _mask_type(clouds: Stack) -> str:
    mask = clouds.bands[0]
    for key in ("scl", "qa_pixel"):
        if has_word(key, product_text(mask)):
            return key
    pieces = glimpse(Stack.of([replace(mask, nodata=None)]))
    if any(np.any((codes > 1) & (codes != mask.nodata)) for _, codes in pieces):
        raise InputError(f"It is unclear what the codes of '{mask.layer}' mean. Set MASK_TYPE: {listing(MASK_TYPES)}.")
    return "nonzero"
