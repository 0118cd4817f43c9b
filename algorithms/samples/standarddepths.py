from ...core import job
from ...core.report.depths import depth_report
from ...core.survey.covariates import field_names
from ...core.survey.horizons import parse_depths
from ...core.survey.spline import DEFAULT_COVERAGE, DEFAULT_SMOOTHING
from ...core.survey.standard_depths import DepthRules, profile_table, standard_depths
from ..base import Algorithm
from ..outputs import FileOutput, NumberResult, TableOutput
from ..parameters import Choice, Fields, Number
from ..profiles import DEPTH_FIELDS, DEPTH_UNIT, DEPTHS, HORIZONS, read_horizons
from ..reading import read_located
from ..run import Run
from ..shared import BOUNDS, LOCATION, MAXIMUM, MINIMUM
from ..table_output import write_table

FIELDS = Fields("FIELDS", "Properties", "The measured fields. Each gives a field a depth, such as clay_0_5.")
METHOD = Choice(
    "METHOD",
    "Method",
    "The spline suits properties that change gradually; the mean suits sharp boundaries.",
    {"spline": "equal-area quadratic spline, which also bridges gaps", "weighted_mean": "weighted by thickness"},
    default="spline",
)
PARTS = Fields(
    "PARTS",
    "Parts of a whole",
    "Fields to close to 100 at every depth. Unset: sand, silt and clay, if all are among the properties.",
    optional=True,
    advanced=True,
)
SMOOTHING = Number(
    "SMOOTHING",
    "Smoothing of the spline",
    "Lambda, for depths in centimetres. At 0 every horizon keeps its mean exactly.",
    default=DEFAULT_SMOOTHING,
    minimum=0,
    advanced=True,
)
COVERAGE = Number(
    "COVERAGE",
    "Least coverage (%)",
    "An interval is left empty where the profile reaches less of it than this.",
    default=100 * DEFAULT_COVERAGE,
    minimum=0,
    maximum=100,
    advanced=True,
)
OUTPUT = TableOutput("OUTPUT", "Profiles", "A row a profile, ready to map.", optional=True)
REPORT = FileOutput("OUTPUT_REPORT", "Report", "Means by depth, example profiles, gaps and overlaps.", optional=True)
PROFILES = NumberResult("PROFILES", "Profiles", "The number of rows written.")


class StandardDepths(Algorithm):
    """Puts horizons of uneven depth on the same intervals, so that each interval can be mapped.

    The result has a row for each profile and a field for each property and interval, such as clay_0_5. Nothing is
    extrapolated below or above a profile. Where horizons overlap their mean is used; profiles with overlaps or gaps
    are named in the log and the report. Sand, silt and clay still sum to 100.
    """

    title = "Standard depths"
    keywords = "spline, equal-area, mass-preserving, horizon, profile, GlobalSoilMap, harmonise"
    inputs = (
        *(HORIZONS, FIELDS, *DEPTH_FIELDS, DEPTHS, METHOD, PARTS, SMOOTHING, COVERAGE, DEPTH_UNIT, *BOUNDS, *LOCATION),
        *(OUTPUT, REPORT, PROFILES),
    )

    def execute(self, run: Run) -> None:
        intervals, table = parse_depths(run[DEPTHS]), read_located(run, HORIZONS)
        horizons = read_horizons(run, table)
        fields, parts = field_names(table, [*run[FIELDS], *run[PARTS]]), field_names(table, run[PARTS])
        smoothing = run[SMOOTHING] if run[METHOD] == "spline" else None
        rules = DepthRules(smoothing, run[COVERAGE] / 100, run[MINIMUM], run[MAXIMUM])
        with job.stage("Fitting the profiles", 0.1, 0.6):
            columns = standard_depths(table, horizons, fields, intervals, rules, parts)
        with job.stage("Writing", 0.6, 1):
            write_table(run, OUTPUT.name, profile_table(table, horizons, fields), columns, title="Standard depths")
            if run[REPORT]:
                depth_report(table, horizons, fields, intervals, rules, columns).save(run[REPORT])
        run[PROFILES] = len(horizons.names)
