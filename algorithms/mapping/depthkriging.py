from dataclasses import replace

import numpy as np

from ...core import job
from ...core.model.storage import save_model
from ...core.report.depths import kriging_report
from ...core.survey.depth_slices import Slices, score_columns, study_slices
from ...core.survey.horizons import parse_depths
from ...core.survey.standard_depths import DepthRules, profile_table
from ...core.tables.table import Table
from ...core.validation.folds import SCHEMES, FoldSettings
from .. import maps, reading, shared
from ..base import Algorithm
from ..maps import OFF
from ..modelling import OUTPUT_REPORT, SAMPLES_USED, SCORE_RESULTS
from ..outputs import TableOutput
from ..parameters import Choice, OptionalNumber
from ..profiles import DEPTH_FIELDS, DEPTH_UNIT, DEPTHS, HORIZONS, read_horizons
from ..run import Run
from ..table_output import write_table

ANISOTROPY = OptionalNumber(
    "VERTICAL_ANISOTROPY",
    "Vertical anisotropy",
    "The range across divided by the range down, both in metres. Unset, it is fitted.",
    minimum=1e-3,
    advanced=True,
)
VALIDATION = Choice(
    "VALIDATION",
    "Validation",
    "How whole profiles are held out. The trend and the variogram are refitted in each fold.",
    {
        key: SCHEMES[key]
        for key in ("auto", "none", "random", "stratified", "blocks", "clusters", "knndm", "loo", "holdout")
    },
    default="auto",
    advanced=True,
)
OUTPUT = replace(maps.OUTPUT, label="Depth slices", help="A band for each interval, such as clay_0_5.")
UNCERTAINTY = replace(maps.OUTPUT_UNCERTAINTY, help="Bands sd, lower and upper for each interval.", by_default=False)
EXCEEDANCE = replace(maps.OUTPUT_EXCEEDANCE, help="For each interval, the probability of a mean above THRESHOLD.")
APPLICABILITY = replace(
    maps.OUTPUT_APPLICABILITY,
    help="Bands dissimilarity and applicable for each interval, by the distance to the profiles that reach it.",
)
MAPS = {key: maps.PROPERTY_MAPS[key] for key in ("prediction", "uncertainty", "exceedance", "applicability")}
POINTS = TableOutput(
    "OUTPUT_POINTS", "Held-out predictions", "A row a profile: observed and predicted by depth.", **OFF
)
SCORES = TableOutput("OUTPUT_SCORES", "Scores", "Held-out scores of each interval.", geometry="none", **OFF)


class DepthKriging(Algorithm):
    """Kriges horizons in three dimensions, and maps a property at several depths in one run.

    A trend with depth is removed, and the rest is kriged with a variogram whose range down is far shorter than its
    range across. Validation leaves out whole profiles, and scores each depth apart. Each depth's
    intervals, and its probability of exceeding a THRESHOLD, are calibrated on the errors at profiles left out.

    It uses no covariates. Where you have them, 'Standard depths' followed by a mapping algorithm for each depth is
    usually more accurate.
    """

    title = "Kriging by depth (3-D)"
    keywords = "3D, horizon, profile, slice, vertical anisotropy, PyKrige"
    inputs = (
        *(HORIZONS, shared.TARGET, *DEPTH_FIELDS, DEPTHS, shared.MASK, DEPTH_UNIT, ANISOTROPY, *shared.BOUNDS),
        *(*shared.LOCATION, VALIDATION, shared.FOLDS, shared.SEED, *shared.GRID_OPTIONS, shared.CONFIDENCE),
        *(shared.THRESHOLD, OUTPUT, UNCERTAINTY, EXCEEDANCE, APPLICABILITY, OUTPUT_REPORT, POINTS, SCORES),
        *(maps.OUTPUT_MODEL, *SCORE_RESULTS, SAMPLES_USED),
    )

    def execute(self, run: Run) -> None:
        maps.wanted_maps(run, MAPS)
        intervals, table = parse_depths(run[DEPTHS]), reading.read_located(run, HORIZONS).located_if_possible()
        name, horizons = table.find(run[shared.TARGET]), read_horizons(run, table)
        request = reading.read_request(run)
        slices = Slices(intervals, DepthRules(minimum=run[shared.MINIMUM], maximum=run[shared.MAXIMUM]), request)
        folds = FoldSettings(run[VALIDATION], run[shared.FOLDS], run[shared.SEED])
        with job.stage("Fitting and validating", 0, 0.3):
            study = study_slices(table, horizons, name, slices, reading.read_grid(run), folds, run[ANISOTROPY])
        with job.stage("Mapping", 0.3, 0.9):
            saved = study.saved(self.name())
            if run[maps.OUTPUT_MODEL]:
                save_model(saved, run[maps.OUTPUT_MODEL])
            maps.write_maps(run, saved, study.stack, MAPS)
        if run[OUTPUT_REPORT]:
            kriging_report(study, request, run[EXCEEDANCE], run.settings()).save(run[OUTPUT_REPORT])
        write_table(
            run, POINTS.name, profile_table(study.table, horizons, [name]), study.columns(), title=f"{name} held out"
        )
        scores = Table("Scores", score_columns(study))
        write_table(run, SCORES.name, scores, title=f"{name} scores")
        pooled = study.held_out.scores() if study.held_out else {}
        for result in SCORE_RESULTS:
            run[result] = pooled.get(result.name.lower())
        run[SAMPLES_USED] = int(np.isin(horizons.profile, study.survey.usable)[np.isfinite(study.survey.values)].sum())
