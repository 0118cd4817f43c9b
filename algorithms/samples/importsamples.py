import numpy as np

from ...core import job
from ...core.raster.crs import crs_name
from ...core.report.lab_file import import_report
from ...core.tables.reader import ReadOptions, read_lab_file
from ...core.tables.table import Table
from ..base import Algorithm
from ..layers import File
from ..outputs import FileOutput, NumberResult, TableOutput
from ..parameters import Choice, Crs, Names, OptionalInteger, Text
from ..run import Run
from ..table_input import log_reading, warn_of_fields
from ..table_output import write_table

INPUT = File(
    "INPUT",
    "Laboratory file",
    "A CSV, TSV, XLSX or ODS file, as it was saved.",
    file_filter="Tables (*.csv *.tsv *.txt *.xlsx *.xlsm *.xls *.ods);;All files (*.*)",
)
X_FIELD = Text("X_FIELD", "X or longitude column", "Unset, it is looked for under the usual names.", optional=True)
Y_FIELD = Text("Y_FIELD", "Y or latitude column", "Degrees, minutes and seconds are understood.", optional=True)
SAMPLE_CRS = Crs("SAMPLE_CRS", "CRS of the coordinates", "Unset, longitude and latitude are WGS 84.", optional=True)
SHEET = Text("SHEET", "Sheet", "The sheet of a spreadsheet to read. Unset, the fullest.", optional=True, advanced=True)
HEADER_LINE = OptionalInteger(
    "HEADER_LINE", "Line of the header", "Counted from 1; 0 for none. Unset, it is found.", minimum=0, advanced=True
)
DECIMAL = Choice(
    "DECIMAL",
    "Decimal mark",
    "Only needed where every number could be read either way, as 1,234 can.",
    {"auto": "from the other numbers", "point": "1.5", "comma": "1,5"},
    default="auto",
    advanced=True,
)
ENCODING = Text(
    "ENCODING",
    "Encoding",
    "Such as cp1250 or gbk. UTF-8, UTF-16, Windows-1252 and Windows-1251 are found unaided.",
    optional=True,
    advanced=True,
)
MISSING = Names(
    "MISSING",
    "More spellings of 'no value'",
    "Comma-separated. Give 'nd' here if it means 'not determined': otherwise it is read as a non-detect.",
    optional=True,
    advanced=True,
)
OUTPUT = TableOutput("OUTPUT", "Samples", "Typed points, or a table if there are no coordinates.", optional=True)
REPORT = FileOutput("OUTPUT_REPORT", "Import report", "How each field and line was read.", optional=True)
ROWS = NumberResult("ROWS", "Rows imported", "The number of samples read.")


class ImportSamples(Algorithm):
    """Turns a laboratory's or an instrument's file into a clean layer, and reports what it did.

    Separators, decimal commas, title, unit, comment and total rows, repeated headers and spellings of 'no value' are
    found unaided. A depth range such as 0-30 gains a top and a bottom field. Where the file is ambiguous, the message
    names the line and the setting that settles it.

    A non-detect such as <0.5 keeps its limit in the field and is flagged in a field ending in _censored. Keep the
    two together: the mapping algorithms then treat it as a value below that limit.
    """

    title = "Import samples"
    keywords = "csv, excel, xlsx, spreadsheet, laboratory, xrf, detection limit, non-detect, clean"
    inputs = (INPUT, X_FIELD, Y_FIELD, SAMPLE_CRS, SHEET, HEADER_LINE, DECIMAL, ENCODING, MISSING, OUTPUT, REPORT, ROWS)

    def execute(self, run: Run) -> None:
        mark = {"point": ".", "comma": ","}.get(run[DECIMAL], "")
        with job.stage("Reading the file", 0, 0.4):
            lab = read_lab_file(
                run[INPUT], ReadOptions(run[SHEET], run[HEADER_LINE], mark, run[ENCODING], run[MISSING])
            )
            log_reading(lab)
            warn_of_fields(lab, lab.table.columns)
        table, location = _locate(lab.table, run[X_FIELD], run[Y_FIELD], run[SAMPLE_CRS])
        job.log(location)
        with job.stage("Writing the layer", 0.4, 1):
            write_table(run, OUTPUT.name, table, title=table.name.rpartition(".")[0])
        if run[REPORT]:
            import_report(lab, table, location).save(run[REPORT])
        run[ROWS] = len(table)


def _locate(table: Table, x_field: str, y_field: str, crs: str) -> tuple[Table, str]:
    """The table with its locations, and a sentence on where they came from."""
    usual = table.usual_coordinates(crs) if crs else table.coordinate_fields(degrees=True)
    fields = (x_field, y_field) if x_field or y_field else usual
    if fields is None:
        return table, "The result is a table. For points, give the X and Y columns and their CRS."
    table = table.located(*fields, crs)
    if not table.crs:
        job.warn("The points have no CRS. Set SAMPLE_CRS, or assign one to the layer before mapping.")
    unplaced = int(np.isnan(np.asarray(table.xy)[:, 0]).sum())
    rest = f"; {unplaced:,} rows have none, and are kept without a geometry" if unplaced else ""
    return table, f"Locations are from '{fields[0]}' and '{fields[1]}', in {crs_name(table.crs)}{rest}."
