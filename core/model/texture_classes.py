"""Systems of soil texture classes. Each belongs to one limit between silt and sand."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Flags, Floats

Rule = Callable[[Floats, Floats, Floats], Flags]

# The colours of pure sand, silt and clay, which a class mixes in its own proportions.
PURE_COLOURS = np.array([(255, 232, 130), (60, 170, 150), (170, 40, 70)])


@dataclass(frozen=True)
class TextureSystem:
    """Classes numbered from 1. A soil is in the first class whose rule its per cent sand, silt and clay meet."""

    title: str
    rules: dict[str, Rule]

    @property
    def legend(self) -> dict[int, str]:
        return dict(enumerate(self.rules, 1))

    def classify(self, parts: Floats) -> Floats:
        """The class codes of closed (3, ...) parts; NaN for nodata."""
        sand, silt, clay = np.round(np.asarray(parts, float), 6)  # closing must not move 40 % to just below it
        return np.select([rule(sand, silt, clay) for rule in self.rules.values()], list(self.legend), np.nan)

    @cached_property
    def centres(self) -> Floats:
        """(classes, 3) mean compositions of the classes."""
        silt, clay = np.mgrid[0.25:100:0.5, 0.25:100:0.5].reshape(2, -1)
        parts = np.stack([100 - silt - clay, silt, clay])[:, silt + clay < 100]
        codes = self.classify(parts)
        return np.array([parts[:, codes == code].mean(axis=1) for code in self.legend])

    @property
    def colours(self) -> dict[int, str]:
        """A colour for each code: sandy classes yellow, silty ones green, clayey ones dark red."""
        shares = self.centres**2 / (self.centres**2).sum(axis=1, keepdims=True)
        shades = np.resize([1.0, 0.82, 1.15], len(shares))[:, None]  # to tell neighbouring classes apart
        mixed = np.minimum(np.rint(shares @ PURE_COLOURS * shades), 255).astype(int)
        return {code: "#{:02x}{:02x}{:02x}".format(*colour) for code, colour in zip(self.legend, mixed, strict=True)}


def _box(least_clay: float, most_clay: float, least_silt: float, most_silt: float) -> Rule:
    return lambda _, silt, clay: (least_clay <= clay) & (clay < most_clay) & (least_silt <= silt) & (silt < most_silt)


ANY = np.inf

USDA = TextureSystem(
    "USDA",
    {
        "sand": lambda sand, silt, clay: silt + 1.5 * clay < 15,
        "loamy sand": lambda sand, silt, clay: silt + 2 * clay < 30,
        "sandy loam": lambda sand, silt, clay: ((clay < 20) & (sand > 52)) | ((clay < 7) & (silt < 50)),
        "loam": _box(7, 27, 28, 50),
        "silt": _box(0, 12, 80, ANY),
        "silt loam": _box(0, 27, 50, ANY),
        "sandy clay loam": lambda sand, silt, clay: (clay < 35) & (sand > 45),
        "clay loam": lambda sand, silt, clay: (clay < 40) & (sand > 20) & (sand <= 45),
        "silty clay loam": lambda sand, silt, clay: (clay < 40) & (sand <= 20),
        "sandy clay": lambda sand, silt, clay: sand > 45,
        "silty clay": _box(40, ANY, 40, ANY),
        "clay": _box(40, ANY, 0, 40),
    },
)

GERMAN = TextureSystem(
    "German soil mapping guide (Bodenkundliche Kartieranleitung)",
    {
        "Ss pure sand": _box(0, 5, 0, 10),
        "Su2 slightly silty sand": _box(0, 5, 10, 25),
        "Su3 moderately silty sand": _box(0, 8, 25, 40),
        "Su4 strongly silty sand": _box(0, 8, 40, 50),
        "Sl2 slightly loamy sand": _box(5, 8, 10, 25),
        "Sl3 moderately loamy sand": _box(8, 12, 10, 40),
        "Sl4 strongly loamy sand": _box(12, 17, 10, 40),
        "Slu silty-loamy sand": _box(8, 17, 40, 50),
        "St2 slightly clayey sand": _box(5, 17, 0, 10),
        "St3 moderately clayey sand": _box(17, 25, 0, 15),
        "Uu pure silt": _box(0, 8, 80, ANY),
        "Us sandy silt": _box(0, 8, 50, 80),
        "Uls sandy-loamy silt": _box(8, 17, 50, 65),
        "Ut2 slightly clayey silt": _box(8, 12, 65, ANY),
        "Ut3 moderately clayey silt": _box(12, 17, 65, ANY),
        "Ut4 strongly clayey silt": _box(17, 25, 65, ANY),
        "Ls2 slightly sandy loam": _box(17, 25, 40, 50),
        "Ls3 moderately sandy loam": _box(17, 25, 30, 40),
        "Ls4 strongly sandy loam": _box(17, 25, 15, 30),
        "Lu silty loam": _box(17, 30, 50, 65),
        "Lt2 slightly clayey loam": _box(25, 35, 30, 50),
        "Lt3 moderately clayey loam": _box(35, 45, 30, 50),
        "Lts sandy-clayey loam": _box(25, 45, 15, 30),
        "Ts4 strongly sandy clay": _box(25, 35, 0, 15),
        "Ts3 moderately sandy clay": _box(35, 45, 0, 15),
        "Ts2 slightly sandy clay": _box(45, 65, 0, 15),
        "Tu4 strongly silty clay": _box(25, ANY, 65, ANY),
        "Tu3 moderately silty clay": _box(30, 45, 50, 65),
        "Tu2 slightly silty clay": _box(45, 65, 30, ANY),
        "Tl loamy clay": _box(45, 65, 15, 30),
        "Tt pure clay": _box(65, ANY, 0, ANY),
    },
)

INTERNATIONAL = TextureSystem(
    "International Society of Soil Science",
    {
        "sand": lambda sand, silt, clay: silt + 3 * clay < 15,
        "loamy sand": lambda sand, silt, clay: sand > 85,
        "sandy loam": lambda sand, silt, clay: (clay < 15) & (sand > 65),
        "loam": _box(0, 15, 0, 45),
        "silt loam": _box(0, 15, 45, ANY),
        "sandy clay loam": _box(15, 25, 0, 20),
        "clay loam": _box(15, 25, 20, 45),
        "silty clay loam": _box(15, 25, 45, ANY),
        "sandy clay": lambda sand, silt, clay: sand > 55,
        "light clay": _box(25, 45, 0, 45),
        "silty clay": _box(25, 45, 45, ANY),
        "heavy clay": _box(45, ANY, 0, ANY),
    },
)

# By the upper limit of silt, in microns.
SYSTEMS = {20: INTERNATIONAL, 50: USDA, 63: GERMAN}
