"""From a table of horizons to validated maps of depth slices."""

from dataclasses import dataclass, replace

import numpy as np

from .. import job
from ..arrays import Array, Floats
from ..data import located
from ..errors import InputError, listing
from ..model.depths import DepthModel, interval_name
from ..model.products import Request
from ..model.storage import SavedModel
from ..model.transforms import Transform
from ..raster import Frame, Stack
from ..raster.crs import transform
from ..raster.grid import bounds_of
from ..tables.table import Table
from ..validation.folds import FoldSettings
from ..validation.metrics import METRICS
from ..validation.profiles import HeldOutProfiles, ProfileSurvey, fit_and_validate
from . import lineage
from .accounting import Accounting, whole_column
from .assembly import check_map_is_near, placed
from .horizons import Horizons
from .placement import GridSettings, check_area_of_use, map_points, plan_stack
from .standard_depths import DepthRules, measurements

FEWEST_REACHING = 3


@dataclass(frozen=True)
class Slices:
    """What is asked for: `intervals` in centimetres, the property's bounds in `rules`, a level and a threshold."""

    intervals: Floats
    rules: DepthRules
    request: Request


@dataclass(frozen=True)
class SliceStudy:
    """A fitted kriging and its validation. The model's intervals are those that the profiles reach."""

    table: Table
    survey: ProfileSurvey
    observed: Floats
    model: DepthModel
    held_out: HeldOutProfiles | None
    frame: Frame
    stack: Stack

    def saved(self, algorithm: str) -> SavedModel:
        """The model with what it takes to apply it, and to refuse its maps as covariates of the same profiles."""
        xy, crs = self.frame.from_metres(self.survey.xy, self.table.crs), self.stack.grid.crs
        known = np.isfinite(self.observed + xy[:, :1])
        hashes = lineage.fingerprints(xy[np.nonzero(known)[0]], self.table.crs, self.observed[known][:, None])
        bounds = bounds_of(transform(xy[self.survey.usable], self.table.crs, crs))
        targets = self.model.products()["prediction"].bands
        return SavedModel(self.model, self.frame, targets, algorithm, lineage.sketch(hashes), bounds, crs)

    def columns(self) -> dict[str, Array]:
        """Each profile's observed and held-out values at each depth, and its fold."""
        held, usable, count = self.held_out, self.survey.usable, len(self.observed)
        arrays = {"observed": self.observed}
        if held:
            arrays |= {"predicted": held.predicted, "lower": held.lower, "upper": held.upper}
            arrays["residual"] = self.observed - held.predicted
        columns = {
            interval_name(kind, interval): array[:, at]
            for at, interval in enumerate(self.model.intervals)
            for kind, array in arrays.items()
        }
        if held:
            columns["fold"] = whole_column(held.fold[held.fold >= 0] + 1, np.flatnonzero(held.fold >= 0), count)
        reason = np.where(np.isnan(self.survey.xy[:, 0]), "no location", "no value")
        return columns | {"status": np.where(np.isin(np.arange(count), usable), "used", reason)}


def study_slices(
    table: Table,
    horizons: Horizons,
    field: str,
    slices: Slices,
    grid: GridSettings,
    folds: FoldSettings,
    anisotropy: float | None = None,
) -> SliceStudy:
    """Lay out the map, fit, and validate. `anisotropy` is the range across over the range down."""
    crs = next((each.crs for each in (grid.template, grid.mask) if each), "")
    table = placed(table, crs, Accounting.of(len(table)))
    xy = located(table.xy)[horizons.first_rows]
    known = xy[np.isfinite(xy[:, 0])]
    check_area_of_use(table.name, known, table.crs)
    stack, frame = plan_stack((), grid, bounds_of(known), table.crs), Frame.around(known, table.crs)
    stack.grid.check_size()
    check_map_is_near(table, known, stack)

    values = measurements(table, horizons, field)[0]
    where, stretch = frame.to_metres(xy, table.crs), anisotropy and anisotropy / 100
    survey = ProfileSurvey(where, horizons, values, Transform("none", *slices.rules.bounds(values)), stretch)
    if (beyond := (values < survey.bounds.minimum) | (values > survey.bounds.maximum)).any():
        rows = listing([table.row_name(row) for row in horizons.rows[beyond]], 5)
        raise InputError(f"'{field}' is beyond MINIMUM or MAXIMUM in {rows}. Correct the values or the bounds.")
    job.log(f"{len(survey.usable):,} of the {len(xy):,} profiles have a location and a value of '{field}'.")
    observed = survey.bounds.clip(slices.rules.means(horizons, values[:, None], slices.intervals)[..., 0])
    reached = np.isfinite(observed[survey.usable]).sum(axis=0) >= FEWEST_REACHING
    if not reached.all():
        depths = listing(f"{top:g}-{bottom:g} cm" for top, bottom in slices.intervals[~reached])
        if not reached.any():
            raise InputError(f"Fewer than {FEWEST_REACHING} profiles reach {depths}. Check DEPTHS and DEPTH_UNIT.")
        job.warn(f"Fewer than {FEWEST_REACHING} profiles reach {depths}, which is therefore not mapped.")
    intervals, observed = slices.intervals[reached], observed[:, reached]
    with job.single_threaded_blas():
        folds = replace(folds, map_xy=frame.to_metres(map_points(stack), stack.grid.crs))
        model, held_out = fit_and_validate(survey, field, observed, intervals, folds, slices.request)
    return SliceStudy(table, survey, observed, model, held_out, frame, stack)


def score_columns(study: SliceStudy) -> dict[str, Array]:
    """A row of scores for each slice, and a last one for all."""
    held, names = study.held_out, [f"{top:g} to {bottom:g} cm" for top, bottom in study.model.intervals]
    rows = [held.scores(at) if held else {"n": 0} for at in (*range(len(names)), None)]
    keys = ("n", *METRICS, "rmse_of_mean")
    return {"depth": np.array([*names, "all"])} | {
        key: np.array([row.get(key, np.nan) for row in rows]) for key in keys
    }
