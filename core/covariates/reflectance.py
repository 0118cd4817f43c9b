"""From stored numbers to reflectance: by the user's word, by metadata or by what the values prove, never a guess."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from .. import job
from ..arrays import Floats
from ..errors import InputError
from ..raster.band import Band
from ..raster.stack import Stack
from .glimpse import ENOUGH_CELLS, glimpse, require_data
from .sensors import Scene, has_word, product_text

SENTINEL_SCALE, SENTINEL_OFFSET = 1e-4, -0.1
LANDSAT_SCALE, LANDSAT_OFFSET = 2.75e-5, -0.2
FIRST_BASELINE_WITH_OFFSET = 4.0
# With 0.1 added, a value below 0.08 would be a reflectance under -0.02, which only deep shadow has.
DARK, DARK_SHARE = 0.08, 0.1
PLAUSIBLE_MEDIAN = (-0.02, 1.5)
DIMMEST_SCENE = 0.002
HINT = (
    "Reflectance = value x SCALE + OFFSET. Sentinel-2 has SCALE 0.0001, and OFFSET -0.1 if processed since 25 January "
    "2022 and not harmonised, else 0. Landsat Collection 2 Level 2 has 0.0000275 and -0.2."
)


def as_reflectance(scene: Scene, scale: float | None = None, offset: float | None = None) -> dict[str, Band]:
    """The scene's bands, set to read as reflectance. `scale` and `offset` replace a file's own."""
    if scale is not None and scale <= 0:
        raise InputError(f"SCALE must be above 0. {HINT}")
    stored = [replace(band, scale=1.0, offset=0.0, nodata_ranges=_stored_ranges(band)) for band in scene.bands.values()]
    samples = _samples(Stack.of(stored))
    known = [_stated(band, sample, scene.sensor) for band, sample in zip(scene.bands.values(), samples, strict=True)]
    scales = [scale or stated for stated, _ in known]
    dark = any(s and np.mean(sample * s < DARK) > DARK_SHARE for sample, s in zip(samples, scales, strict=True))
    result, medians = {}, []
    for role, band, sample, factor, (_, shift) in zip(scene.bands, stored, samples, scales, known, strict=True):
        if factor is None:
            raise InputError(
                f"'{band.name}' holds numbers near {np.median(sample):,.0f}, not reflectance. Set SCALE. {HINT}"
            )
        shift = shift if offset is None else offset
        if shift is None and not dark:
            raise InputError(
                f"It cannot be told whether '{band.name}' carries Sentinel-2's offset of 1000: the files do not say, "
                f"and no band is dark enough to rule it out. Set OFFSET. {HINT}"
            )
        shift = shift or 0.0
        medians.append(float(np.median(sample)) * factor + shift)
        if not PLAUSIBLE_MEDIAN[0] <= medians[-1] <= PLAUSIBLE_MEDIAN[1]:
            raise InputError(
                f"With a scale of {factor:g} and an offset of {shift:g}, '{band.name}' would have a typical "
                f"reflectance of {medians[-1]:.3g}, which cannot be. {HINT}"
            )
        ranges = [(low * factor + shift, high * factor + shift) for low, high in band.nodata_ranges]
        ranges += [(shift, shift)] if factor != 1 else []
        result[role] = replace(band, scale=factor, offset=shift, nodata_ranges=tuple(ranges), categorical=False)
        job.log(f"'{band.name}': reflectance = value x {factor:g} {shift:+g}, typically {medians[-1]:.3f}.")
    if max(medians) < DIMMEST_SCENE and scale:
        raise InputError(f"With a SCALE of {scale:g} every band would be black. Are they reflectance already? {HINT}")
    if not dark and offset is None and scene.sensor == "sentinel2" and all(band.scale == 1 for band in result.values()):
        job.warn(
            f"No band falls below {DARK}. If Sentinel-2's offset was never removed, set OFFSET to {SENTINEL_OFFSET}."
        )
    return result


def _samples(stack: Stack) -> list[Floats]:
    """Some of each band's values, without the zeros that both archives fill with, often with no nodata tag."""
    pieces = [values for _, values in glimpse(stack, 4 * ENOUGH_CELLS)]

    def sample(band: int) -> Floats:
        parts = [values[band][np.abs(values[band]) > 0] for values in pieces]
        step = sum(map(len, parts)) // 50_000 + 1
        return np.concatenate([part[::step] for part in parts])

    samples = [sample(band) for band in range(len(stack.bands))]
    require_data(stack, np.array([len(sample) > 0 for sample in samples]))
    return samples


def _stored_ranges(band: Band) -> tuple[tuple[float, float], ...]:
    return tuple(
        ((low - band.offset) / band.scale, (high - band.offset) / band.scale) for low, high in band.nodata_ranges
    )


def _stated(band: Band, sample: Floats, sensor: str | None) -> tuple[float | None, float | None]:
    """The scale and offset that the file or its product fixes; None for what it leaves open."""
    if band.scale != 1:
        # A scale alone does not show that whoever wrote it knew of Sentinel-2's offset.
        return band.scale, band.offset or (_sentinel_offset(band) if sensor == "sentinel2" else 0.0)
    if np.median(sample) + band.offset <= PLAUSIBLE_MEDIAN[1] and not band.is_integer:
        return 1.0, band.offset
    if sensor == "sentinel2":
        return SENTINEL_SCALE, band.offset * SENTINEL_SCALE or _sentinel_offset(band)
    if sensor and has_word(r"sr_b\d|l2s[pr]", product_text(band)):
        return LANDSAT_SCALE, LANDSAT_OFFSET
    return None, 0.0 if sensor else None


def _sentinel_offset(band: Band) -> float | None:
    """From the band's metadata, or from that of the SAFE folder that an original JPEG 2000 file lies in."""
    stated = dict(band.metadata)
    if Path(band.path).suffix.lower() == ".jp2":
        for file in (file for folder in Path(band.path).parents[:5] for file in folder.glob("MTD_MSIL*.xml")):
            stated.update(
                re.findall(r"<(\w+_ADD_OFFSET|PROCESSING_BASELINE)\b[^>]*>([^<]+)", file.read_text("latin-1"))
            )
    numbers = {key: float(text) for key, text in stated.items() if re.fullmatch(r"-?\d+(\.\d*)?", text)}
    for key in ("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET"):
        if key in numbers:
            return numbers[key] * SENTINEL_SCALE
    # A later baseline proves nothing, as resellers remove the offset and keep the tag.
    return 0.0 if numbers.get("PROCESSING_BASELINE", np.inf) < FIRST_BASELINE_WITH_OFFSET else None
