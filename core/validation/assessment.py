"""A finished map read at independent points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .. import job
from ..arrays import Array
from ..data import label_of, located
from ..errors import InputError, listing
from ..model.classifier import MOST_CLASSES
from ..raster import Band, find_band
from ..survey import lineage
from ..survey.accounting import Accounting
from ..survey.assembly import Survey, TargetSettings, assemble
from ..survey.covariates import CovariateSettings, classify_covariates
from ..survey.placement import GridSettings
from ..tables.table import Table
from .class_scores import ClassScores, score_classes
from .crossvalidation import observed_values
from .metrics import METRICS, score

MAP, LIMITS = "map", ("lower", "upper")
KINDS = {
    "auto": "classes for a text field, or whole numbers on a raster with a palette or at most 12 integer values",
    "numbers": "a measured property",
    "classes": "class codes or labels",
}
RESAMPLES = 400
MOST_RESAMPLED = 5000  # locations; the intervals of more are scaled from those of a part


@dataclass(frozen=True)
class Assessment:
    """The observed and mapped values at the survey's samples: numbers, or text labels for classes."""

    survey: Survey
    band: Band
    observed: Array
    predicted: Array
    limits: tuple[Array, ...] = ()

    @property
    def class_scores(self) -> ClassScores | None:
        return score_classes(self.observed, self.predicted) if self.survey.settings.classes else None

    @cached_property
    def scores(self) -> dict[str, float]:
        """`METRICS` of a numeric map."""
        return score(self.observed, self.predicted, *self.limits)

    @cached_property
    def columns(self) -> dict[str, Array]:
        """Each score of a numeric map, with a 95 % interval from resampling the locations."""
        groups, random = self.survey.samples.groups, np.random.default_rng(0)
        order, counts = np.argsort(groups, kind="stable"), np.unique(groups, return_counts=True)[1]
        starts, size, draws = np.cumsum(counts) - counts, min(len(counts), MOST_RESAMPLED), []
        for _ in range(RESAMPLES):
            job.checkpoint()
            places = random.integers(len(counts), size=size)
            held = counts[places]  # every row of a drawn location is taken
            rows = order[np.repeat(starts[places] + held - np.cumsum(held), held) + np.arange(held.sum())]
            scores = score(*(values[rows] for values in (self.observed, self.predicted, *self.limits)))
            draws.append([scores[key] for key in METRICS])
        values = np.array([self.scores[key] for key in METRICS])
        ends = [
            np.quantile(column[np.isfinite(column)], [0.025, 0.975]) if np.isfinite(column).any() else [np.nan] * 2
            for column in np.array(draws).T
        ]
        lower, upper = values + (np.array(ends).T - values) * np.sqrt(size / len(counts))
        return {"score": np.array(list(METRICS)), "value": values, "lower": lower, "upper": upper}


def choose_band(bands: Sequence[Band], wanted: str, target: str) -> Band:
    """The band with this name or number; unset, the only one or the one named as the target."""
    if wanted.isdecimal() and 1 <= int(wanted) <= len(bands):
        return bands[int(wanted) - 1]
    band = bands[0] if len(bands) == 1 and not wanted else find_band(wanted or target, bands)
    if band is None:
        raise InputError(f"Set BAND to the name or number of one of the map's bands: {listing(b.name for b in bands)}.")
    return band


def assess(
    table: Table, target: str, band: Band, uncertainty: Sequence[Band], kind: str, any_points: bool
) -> Assessment:
    """Read the map, and the bands `lower` and `upper` of `uncertainty`, in the cells that hold the points.

    `kind` is one of `KINDS`. Unless `any_points`, the map's own training samples are refused.
    """
    classes = _holds_classes(table, target, band) if kind == "auto" else kind == "classes"
    limits = [find_band(name, uncertainty) for name in LIMITS] if uncertainty else []
    if None in limits or (limits and classes):
        raise InputError("UNCERTAINTY is for a numeric map, and needs bands named 'lower' and 'upper'.")
    bands = [
        replace(each, name=name, metadata={})
        for name, each in zip((MAP, *LIMITS), (band, *limits), strict=False)
        if each
    ]
    names = [each.name for each in bands]
    covariates = CovariateSettings(bands, categorical=names) if classes else CovariateSettings(bands, continuous=names)
    survey = assemble(table, TargetSettings([target], classes), covariates, GridSettings(band.grid))
    if not any_points:
        _refuse_training_points(survey, band)
    mapped, *ends = (survey.samples.sites.columns[name].astype(float) for name in names)
    if classes:
        return Assessment(survey, band, survey.samples.target, _labels(mapped, band, survey))
    return Assessment(survey, band, observed_values(survey.samples), mapped, tuple(ends))


def _holds_classes(table: Table, target: str, band: Band) -> bool:
    if not table.is_numeric(target):
        return True
    if (np.nan_to_num(table.numbers(target).values) % 1).any():
        return False
    with job.quiet():
        classes = bool(classify_covariates(table, CovariateSettings([band]), Accounting.of(len(table)))[2])
    if classes:
        job.log(f"'{band.layer}' is taken as a map of classes. If it holds measurements, set KIND to numbers.")
    return classes


def _refuse_training_points(survey: Survey, band: Band) -> None:
    hashes = lineage.fingerprints(
        located(survey.table.xy)[survey.rows], survey.table.crs, survey.samples.target[:, None]
    )
    try:
        lineage.refuse_own_maps([band], (), survey.targets, hashes)
    except InputError:
        raise InputError(
            f"The map '{band.layer}' was made from samples in '{survey.table.name}', so they would flatter it. Give "
            "points that it has not seen, or read the held-out scores in its report. To measure only how closely it "
            "follows its own samples, set ALLOW_TRAINING_POINTS."
        ) from None


def _labels(codes: Array, band: Band, survey: Survey) -> Array:
    """The map's classes as the points name them: by the raster's legend, or by its codes."""
    observed, (distinct, index) = set(survey.samples.target.tolist()), np.unique(codes, return_inverse=True)
    if (distinct % 1).any() or max(len(distinct), len(observed)) > MOST_CLASSES:
        raise InputError(
            f"'{band.layer}' and '{survey.targets[0]}' must both hold classes, at most {MOST_CLASSES}, or both numbers."
        )
    spelling = {label.casefold(): label for label in observed} | {label: label for label in observed}
    legend = {code: spelling.get(label, spelling.get(label.casefold(), label)) for code, label in band.legend.items()}
    if observed & set(legend.values()):
        return np.array([legend.get(int(code), label_of(code)) for code in distinct])[index]
    plain = [label_of(code) for code in distinct]
    if not observed & set(plain):
        raise InputError(
            f"The points and the map share no class. '{survey.targets[0]}' has {listing(sorted(observed), 8)}, "
            f"and '{band.layer}' has {listing(legend.values() or plain, 8)}. Give a field with its codes or labels."
        )
    return np.array(plain)[index]
