"""Which band of an image is which: from names, or from the user."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import job
from ..errors import InputError, listing
from ..raster.band import Band

ROLES = ("blue", "green", "red", "re1", "re2", "re3", "nir", "swir1", "swir2")


@dataclass(frozen=True)
class Sensor:
    """`numbers` gives each of `ROLES` its band, or '' if there is none. `marks` finds it in a product's name."""

    label: str
    numbers: tuple[str, ...]
    marks: str


SENSORS = {
    "sentinel2": Sensor(
        "Sentinel-2", ("2", "3", "4", "5", "6", "7", "8", "11", "12"), r"sentinel|s2[a-d]?|msil\w+|s30"
    ),
    "landsat8": Sensor("Landsat 8/9", ("2", "3", "4", "", "", "", "5", "6", "7"), r"l[co]0?[89]|landsat.?[89]|l30"),
    "landsat7": Sensor("Landsat 4-7", ("1", "2", "3", "", "", "", "4", "5", "7"), r"l[te]0?[457]|landsat.?[457]"),
}
_WORDS = {
    **{f"re{number}": rf"(?:re|red.?edge).?{number}" for number in (1, 2, 3)},
    "swir1": r"swir.?(?:1|16)",
    "swir2": r"swir.?(?:2|22)",
    "nir": r"nir|near.?infrared",
    "red": r"red(?!.?edge)",
    "green": "green",
    "blue": "blue",
}


@dataclass(frozen=True)
class Scene:
    """Bands by role. `sensor` is a key of `SENSORS`, or None for bands that are known only by their colours."""

    bands: dict[str, Band]
    sensor: str | None

    def describe(self, role: str) -> str:
        """A role as the user's files would name it."""
        if self.sensor is None:
            return role
        sensor = SENSORS[self.sensor]
        number = sensor.numbers[ROLES.index(role)]
        return f"{role} (B{number})" if number else f"{role} (which {sensor.label} does not have)"


def has_word(pattern: str, text: str) -> re.Match[str] | None:
    """Search for a pattern that is not part of a longer word or number. Underscores separate words."""
    return re.search(rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])", text.lower())


def product_text(band: Band) -> str:
    """Every name that may tell which product a band comes from."""
    stated = (band.metadata.get(key, "") for key in ("SPACECRAFT_ID", "DATATAKE_1_SPACECRAFT_NAME", "PRODUCT_URI"))
    return " ".join([band.description, band.layer, Path(band.path).name, *stated])


def recognise(bands: Sequence[Band], names: Sequence[str] = (), sensor: str | None = None) -> Scene:
    """Give bands their roles from `names`, one for each band in order, or else from their own names."""
    if names and len(names) != len(bands):
        raise InputError(
            f"BAND_NAMES has {len(names)} names for {len(bands)} bands ({listing(band.name for band in bands)}). "
            "Give one for each band in order, and '-' for a band to leave out."
        )
    if unknown := [name for name in names if name != "-" and not _label(name)]:
        raise InputError(f"BAND_NAMES holds {listing(unknown)}. Use numbers such as 'B4', or {listing(ROLES)}.")
    in_file = Counter(band.path for band in bands)
    labels = [_label(name) for name in names] or [_own_label(band, in_file[band.path] == 1) for band in bands]
    if not any(labels):
        raise InputError(
            f"The names {listing(band.name for band in bands)} do not tell which band is which. List the bands in "
            "order in BAND_NAMES, such as 'B02,B03,B04,B08' or 'blue,green,red,nir'."
        )
    sensor = sensor or _sensor(bands, labels)
    by_number = dict(zip(SENSORS[sensor].numbers, ROLES, strict=True)) if sensor else {}
    if sensor == "sentinel2" and not {"8", "08", "nir"} & set(labels):
        by_number["8a"] = "nir"  # products at 20 m have only the narrow band
    found: dict[str, Band] = {}
    for band, label in zip(bands, labels, strict=True):
        role = label if label in ROLES else by_number.get(label.lstrip("0") or "none")
        if role in found:
            raise InputError(
                f"Both '{found[role].name}' and '{band.name}' are the {role} band. Give one scene, with each band "
                "once, or leave one out with '-' in BAND_NAMES."
            )
        if role:
            found[role] = band
    assigned = ", ".join(f"{role} = '{band.name}'" for role, band in found.items())
    job.log(f"{SENSORS[sensor].label if sensor else 'Bands'}: {assigned}.")
    return Scene(found, sensor)


def _label(text: str) -> str:
    """A band number as written, such as '04' or '8a'; else a role; else ''."""
    if number := has_word(r"b(?:and)?[ _]?(8a|[01]?\d)", text):
        return number[1]
    return next((role for role, pattern in _WORDS.items() if has_word(pattern, text)), "")


def _own_label(band: Band, alone: bool) -> str:
    # 'Band 3' is what programs call the third band of any stack, whatever it holds.
    counted = re.fullmatch(rf"band[ _]?0*{band.index}", band.description.lower())
    texts = [band.metadata.get("BANDNAME", ""), "" if counted else band.description]
    texts += [band.layer, Path(band.path).stem] if alone else []
    return next(filter(None, map(_label, texts)), "")


def _sensor(bands: Sequence[Band], labels: list[str]) -> str | None:
    text = " ".join(product_text(band) for band, label in zip(bands, labels, strict=True) if label)
    marked = [key for key, sensor in SENSORS.items() if has_word(sensor.marks, text)]
    numbers = {label for label in labels if label and label not in ROLES}
    if len(marked) > 1:
        raise InputError(f"The bands come from {listing(SENSORS[key].label for key in marked)}. Give one scene.")
    if marked or not numbers:
        return marked[0] if marked else None
    # Landsat's products have no leading zeros, no 8A or 12, and a band 8 that nobody takes without band 5.
    if numbers & {"8a", "12"} or any(n.startswith("0") for n in numbers) or ("8" in numbers and "5" not in numbers):
        return "sentinel2"
    # Surface reflectance has a band 6 only from Landsat 8 on.
    if has_word("sr_b6", text):
        return "landsat8"
    raise InputError(
        f"The bands {listing('B' + number for number in sorted(numbers))} mean different colours on different "
        f"satellites. Set SENSOR: {listing(SENSORS)}."
    )
