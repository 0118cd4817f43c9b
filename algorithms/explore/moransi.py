from ...core.report.autocorrelation import CLUSTER_COLOURS, moran_report
from ...core.spatial.moran import DEFAULT_NEIGHBOURS
from ...core.survey.autocorrelation import MoranSettings, cluster_columns, examine, score_columns
from ...core.survey.description import Measurements, in_metres
from ...core.tables.table import Table
from ..base import Algorithm
from ..modelling import OUTPUT_REPORT
from ..outputs import NumberResult, TableOutput
from ..parameters import Fields, Integer, OptionalNumber
from ..reading import read_located
from ..run import Run
from ..shared import INPUT, LOCATION, SEED
from ..styles import Categorised
from ..table_output import write_table

FIELDS = Fields("FIELDS", "Fields to test", "One or more numeric fields, such as measurements or residuals.")
NEIGHBOURS = Integer(
    "NEIGHBOURS",
    "Nearest neighbours",
    "How many locations each one is compared with.",
    default=DEFAULT_NEIGHBOURS,
    minimum=1,
)
DISTANCE = OptionalNumber(
    "DISTANCE",
    "Distance (m)",
    "If given, the neighbours are all locations within it instead.",
    minimum=0,
    advanced=True,
)
PERMUTATIONS = Integer(
    "PERMUTATIONS",
    "Permutations",
    "More can detect smaller clusters, and take longer.",
    default=9999,
    minimum=99,
    maximum=99_999,
    advanced=True,
)
OUTPUT = TableOutput(
    "OUTPUT",
    "Local clusters",
    "The input rows with <field>_i, _p, _q (p adjusted for false discoveries) and _cluster.",
    optional=True,
)
OUTPUT_SCORES = TableOutput(
    "OUTPUT_SCORES",
    "Global statistics",
    "Moran's I and its tests, a row for each field.",
    geometry="none",
    optional=True,
)
MORANS_I = NumberResult("MORANS_I", "Moran's I", "Of the first field.")
P_VALUE = NumberResult("P_VALUE", "p-value", "Of the first field, two-sided, by permutation.")


class MoransI(Algorithm):
    """Tests whether nearby samples are alike, and finds the hot spots, cold spots and spatial outliers.

    Use it before mapping, to see whether location tells anything about a property, or afterwards on the residuals.
    Samples at one location are averaged.

    You get Moran's I for each field with analytic and permutation p-values, and the samples coloured by the first
    field's local cluster. Clusters are corrected for testing every location, so noise gives next to none.
    """

    title = "Moran's I"
    keywords = "spatial autocorrelation, LISA, hot spot, cluster, outlier"
    inputs = (
        INPUT,
        FIELDS,
        NEIGHBOURS,
        DISTANCE,
        PERMUTATIONS,
        *LOCATION,
        SEED,
        OUTPUT,
        OUTPUT_SCORES,
        OUTPUT_REPORT,
        MORANS_I,
        P_VALUE,
    )

    def execute(self, run: Run) -> None:
        fields = run[FIELDS]
        table, xy = in_metres(read_located(run, fields=fields))
        settings = MoranSettings(run[NEIGHBOURS], run[DISTANCE], run[PERMUTATIONS], run[SEED])
        found = examine(xy, Measurements.of_fields(table, fields), settings, bool(run[OUTPUT] or run[OUTPUT_REPORT]))
        first = next(iter(found))
        run[MORANS_I], run[P_VALUE] = found[first].overall.index, found[first].overall.p_permutation
        style = Categorised(f"{first}_cluster", CLUSTER_COLOURS)
        write_table(run, OUTPUT.name, table, cluster_columns(found, len(table)), style, f"{first} clusters")
        write_table(run, OUTPUT_SCORES.name, Table("Moran's I", score_columns(found)), title="Moran's I")
        if run[OUTPUT_REPORT]:
            moran_report(table.name, found, settings).save(run[OUTPUT_REPORT])
