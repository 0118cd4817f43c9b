"""The reader of laboratory files: what it makes of each form, and that nothing gets past it as a traceback."""

import csv
import io

import numpy as np
import pytest
from soilmap.core.errors import InputError
from soilmap.core.tables.cells import Kind, read_cell
from soilmap.core.tables.numbers import TextColumn
from soilmap.core.tables.reader import ReadOptions, read_lab_file
from soilmap.core.tables.table import Table

nan = np.nan
CLEAN = "id,use,clay,zinc\nA,Crop,12.5,1022\nB,Forest,22.25,640\nC,Crop,31,257\nD,Crop,8.75,12690\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="lab.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_lab_file(tmp_path / name, ReadOptions(**options))

    return read


def same(found, expected):
    np.testing.assert_allclose(np.asarray(found, float), expected, rtol=1e-12)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "   "),
        "sep=|\n" + CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1022", "1.022").replace("12690", "12.690"),
        CLEAN.replace("1022", '"1,022"').replace("12690", "12 690"),
        "Soil report, March\n\nClient:,Farm\nSamples:,4\n\n" + CLEAN,
        "Job,17\nBatch,2\n" + CLEAN,
        CLEAN.replace("zinc\n", "zinc\n,,%,mg/kg\n"),
        CLEAN.replace("zinc\n", "zinc\n-,-,-,(mg/kg)\n"),
        CLEAN.replace("zinc\n", "zinc\n,,-,-\n"),
        CLEAN.replace("C,Crop", ",,,\nid,use,clay,zinc\n# second page\nC,Crop"),
        CLEAN + "Mean,,18.6,3652\nTotal,,74.5,14609\n\nChecked by the laboratory\n",
        CLEAN.replace("\n", ",,\n").replace("id,use,clay", " ID ,Use,CLAY\u00a0"),
        CLEAN.replace("\n", ",\n").replace("zinc,", "zinc"),
        CLEAN.replace("640", "640,"),
        CLEAN.replace("12.5", "12.5 %").replace("22.25", "2.225e1"),
    ],
)
def test_every_form_gives_the_clean_table(read, content):
    table = read(content).table
    assert len(table.columns) == 4
    assert table.labels("id").tolist() == list("ABCD")
    assert table.labels("use").tolist() == ["Crop", "Forest", "Crop", "Crop"]
    same(table.numbers("clay").values, [12.5, 22.25, 31, 8.75])
    same(table.numbers("zinc").values, [1022, 640, 257, 12690])


def test_windows_1252(read):
    text = "Amostra;Município;Cádmio (µg/g)\nA1;São Sepé;0,42\nA2;São Sepé;<0,05\nA3;Caçapava;1,30\n"
    table = read(text.encode("cp1252")).table
    assert table.labels("município")[0] == "São Sepé"
    same(table.numbers("cádmio").values, [0.42, 0.05, 1.3])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("id,zinc\n", "no rows"),
        ('id,zinc\nA,"1,022"\nB,"2,500"\n', r"line 2: '1,022' could be 1.022 or 1022"),
        ("id;ph;lat\nA;5,5;53.571\nB;6,1;53.566\n", "'53.571' could be"),
        ("id;zinc\nA;1.022\nB;640\n", "'1.022' could be"),
        (CLEAN.replace("22.25", "22,25"), "line 3 has 5 cells"),
        ("id,ph,zinc,note\nA,6.1,80,\nB,6,5,120,\nC,7,95,wet\n", "line 3 has 5 cells"),
        (CLEAN + "id,use,zinc,clay\nE,Crop,300,14\n", "line 6 is a second header"),
        (CLEAN.replace("Forest", '"Forest'), "line 3: a quote"),
        (bytes(range(256)) * 20, "not text"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_stated_options_settle_it(read):
    same(read('id,v\nA,"1,022"\n', decimal=",").table.columns["v"], [1.022])
    same(read('id,v\nA,"1,022"\n', decimal=".").table.columns["v"], [1022])
    same(read("id,v\nA,4\nB,nd\nC,-1\n", missing=("ND", "-1")).table.columns["v"], [4, nan, nan])
    assert list(read("a,b\nc,d\n1,2\n", header_line=2).table.columns) == ["c", "d"]


def test_non_detects_keep_their_limits_as_text_and_once_typed(read):
    cells = ["0.8", "<0.5", "< LOD", "NA", "lost", "2", ">100", "-9999", "3", "4", "n.d."]
    typed = read("id,cd\n" + "".join(f"S{at},{cell}\n" for at, cell in enumerate(cells))).table
    assert typed.columns["cd"].dtype == float
    for table in (typed, Table("text", {"cd": np.array(cells)})):
        values, censored, unreadable = table.numbers("cd")
        same(values, [0.8, 0.5, 0.8, nan, nan, 2, 100, nan, 3, 4, 0.8])
        assert np.flatnonzero(censored).tolist() == [1, 2, 10]
        assert np.flatnonzero(unreadable).tolist() == [4]


def test_a_row_of_limits_gives_the_limit(read):
    table = read("id,cd,pb\nLOD,0.1,2\nA,<LOD,5\nB,0.7,BDL\n").table
    same([table.columns["cd"], table.columns["pb"]], [[0.1, 0.7], [5, 2]])


def test_a_row_of_limits_at_the_foot_is_no_sample(read):
    rows = "".join(f"S{at},{at},5\n" for at in range(1, 7))
    table = read(f"id,cd,pb\nA,<LOD,5\n{rows}Mean,3.5,5\nLOD,0.1,2\n").table
    same(table.columns["cd"], [0.1, 1, 2, 3, 4, 5, 6])


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("Longitude (W),Lat (°S)", "53.2,30.5", [-53.2, -30.5]),
        ("lon [deg west],lat (N)", "53.2,30.5", [-53.2, 30.5]),
        ("Longitude (W),Latitude (S)", "-53.2,-30.5", [-53.2, -30.5]),
        ("lon (WGS84),lat (degrees)", "53.2,30.5", [53.2, 30.5]),
    ],
)
def test_a_hemisphere_in_the_header_gives_the_sign(read, header, row, expected):
    same(read(f"{header}\n{row}\n").table.located(*header.split(",")).xy, [expected])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("lat,NS,lon,EW\n30.5,S,53.2,W\n1.5,N,2.5,E", [[-53.2, -30.5], [2.5, 1.5]]),
        ("lat,a,lon,b\n30°30',s,53°12',w\n-1.5,S,2.5,W", [[-53.2, -30.5], [-2.5, -1.5]]),
        ("Hemisphere,lon,lat\nSouth,53.2,30.5\nNorthern,2.5,1.5", [[53.2, -30.5], [2.5, 1.5]]),
        ("hemisferio,lon,lat\nSW,53.2,30.5\nN/W,2.5,1.5", [[-53.2, -30.5], [-2.5, 1.5]]),
        ("lon,lat,lon_dir,GPSLatitudeRef\n53.2,30.5,W,S\n,,,", [[-53.2, -30.5]]),
        ("lon,lat (S),lat_ref\n53.2,30.5,S\n2.5,1.5,N", [[53.2, -30.5], [2.5, 1.5]]),
        ("lon,lat,aspect,texture\n53.2,30.5,S,S\n2.5,1.5,W,S", [[53.2, 30.5], [2.5, 1.5]]),
    ],
)
def test_a_hemisphere_in_its_own_column_gives_the_sign(read, content, expected):
    table = read(content).table
    same(table.located(*table.usual_coordinates("")).xy, expected)


@pytest.mark.parametrize("row", ["2.5,-1.5,N", "2.5,1.5,"])
def test_a_hemisphere_in_doubt_is_refused(read, row):
    with pytest.raises(InputError, match=r"line 3.*hemisphere"):
        read(f"lon,lat,hemisphere\n53.2,30.5,S\n{row}\n").table.located("lon", "lat")


@pytest.mark.parametrize("count", [3000, 30_000])
def test_a_column_is_read_as_its_cells_are(count):
    random = np.random.default_rng(count)
    letters = random.choice(list("00123456789.,-S<"), (count, 8))
    texts = [
        "".join(row[:size]) for row, size in zip(letters, random.integers(5 * (count > 3000), 9, count), strict=True)
    ]
    column = TextColumn.of(np.array(texts, object))
    expected = np.array([read_cell(text)[:3] for text in texts], float)
    np.testing.assert_array_equal(np.column_stack([column.kinds, column.with_point, column.with_comma]), expected)


def test_lines_are_counted_past_cells_with_line_breaks(read):
    rows = [f'S{row},{row}.5,"a{chr(10) * (row % 70 == 3)}b"' for row in range(250)]
    lines = np.cumsum([2] + [1 + row.count("\n") for row in rows[:-1]])
    same(read("\n".join(["id,ph,note", *rows])).table.row_ids, lines)


def test_mixed_units_are_not_mixed(read):
    numbers = read("id,v\nA,1 mg/kg\nB,2 mg/kg\nC,3 g/kg\n").table.numbers("v")
    assert numbers.unreadable.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("text", "degrees"),
    [
        ("53°34'12\"W", -53.57),
        ("53º 34\u2032 12,0\u2033 S", -53.57),
        ("N 53° 34.2'", 53.57),
        ("-0°30'", -0.5),
        ("53 34 12 E", 53.57),
        ("53:34:12S", -53.57),
        ("53d34m12N", 53.57),
        ("53.57 W", -53.57),
        ("S53.57", -53.57),
    ],
)
def test_angles(text, degrees):
    assert read_cell(text).with_point == pytest.approx(degrees)


@pytest.mark.parametrize("text", ["12N", "S1", "12:25:03", "53°74'", "1_000", "inf", "1e999", "1.2.3", "0-30", "5 6"])
def test_what_is_no_number(text):
    assert read_cell(text).kind == Kind.TEXT


def test_identifiers_and_names_survive(read):
    table = read("sample,plot,Co,CO,ph,ph\n1.1,007,1,2,5,6\n1.10,012,3,4,7,8\n").table
    assert table.labels("sample").tolist() == ["1.1", "1.10"]
    assert table.labels("plot").tolist() == ["007", "012"]
    assert list(table.columns)[2:] == ["Co_2", "CO_3", "ph", "ph_2"]
    with pytest.raises(InputError, match="Its fields are 'sample'"):
        table.find("Co")


def test_samples_named_like_summaries_are_kept(read):
    assert len(read("state,a,b\nSD,1,2\nMax,2,3\nND,3,4\nNE,4,5\n").table) == 4
    assert len(read("kind,a,b\nTotal,1,2\nTotal,2,3\nFree,3,4\nFree,4,5\n").table) == 4


def test_depth_ranges_spectra_and_row_names(read):
    table = read("id,depth,v\nA,0-30,1\nA,30 \u2013 60 cm,2\n").table
    same([table.columns["depth_top"], table.columns["depth_bottom"]], [[0, 30], [30, 60]])
    assert list(read("id,350,351,352,353\nA,.3,.1,.4,.2\nB,.1,.3,.2,.4\n").table.columns)[1] == "350"
    same(read('"a";"b"\n"1";5;6\n"2";7;8\n').table.columns["a"], [5, 7])
    headless = read("5,1,9\n7,3,2\n")
    assert len(headless.table) == 2
    assert "no header" in headless.warnings[0]


def test_spreadsheets(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Results")
    for row in (["Report 7"], [], ["id", "cd", "pb"], ["A", 1.234, 1.125], ["B", "<0,5", 2], ["C", 2.5, 3.375]):
        sheet.append(row)
    book.save(tmp_path / "lab.xlsx")
    lab = read_lab_file(tmp_path / "lab.xlsx")
    same([lab.table.columns["cd"], lab.table.columns["pb"]], [[1.234, 0.5, 2.5], [1.125, 2, 3.375]])
    assert lab.table.row_name(0) == "row 4"
    assert "'Sheet' were not read" in lab.warnings[0]
    with pytest.raises(InputError, match="Its sheets are"):
        read_lab_file(tmp_path / "lab.xlsx", ReadOptions(sheet="other"))
    (tmp_path / "cut.xlsx").write_bytes((tmp_path / "lab.xlsx").read_bytes()[:2000])
    with pytest.raises(InputError, match="damaged"):
        read_lab_file(tmp_path / "cut.xlsx")


@pytest.mark.parametrize(
    ("name", "rows", "field", "first", "censored"),
    [
        ("vanta_pxrf_export.csv", 13, "Mg Concentration", 8807, 9),
        ("santa_maria_lab.csv", 410, "sand", 912, 0),
        ("campo_decimal_commas.csv", 68, "T_abs_m_bottom", 2.25, 0),
        ("uga_metals_report.xlsx", 30, "As arsenic", 2.208, 1),
        ("made_up_windows_1252.csv", 3, "Cádmio (µg/g)", 0.42, 1),
    ],
)
def test_real_laboratory_tables(shared, name, rows, field, first, censored):
    numbers = read_lab_file(shared / "lab_tables" / name).table.numbers(field)
    assert (len(numbers.values), numbers.values[0], numbers.censored.sum()) == (rows, first, censored)


@pytest.mark.parametrize("seed", range(100))
def test_any_table_in_any_dialect_reads_back(read, seed):
    random = np.random.default_rng(seed)
    rows, width = random.integers(3, 30), random.integers(2, 7)
    values = np.round(
        random.normal(size=(rows, width)) * 10.0 ** random.integers(0, 6, width), random.choice([1, 2, 4])
    )
    values[1:][random.random((rows - 1, width)) < 0.1] = nan
    below = (random.random(values.shape) < 0.1) & np.isfinite(values)
    mark, gap = random.choice(list(".,")), random.choice(["", "NA", "n/a", "-"])
    text = io.StringIO()
    writer = csv.writer(text, delimiter=random.choice(list(",;\t|")), quoting=int(random.integers(2)))
    writer.writerows([["Results for the north field"], []][: random.integers(3)])
    writer.writerow(["id", *(f"v{at}" for at in range(width))])
    for row in range(rows):
        cells = [
            gap if np.isnan(v) else "<" * int(b) + f"{v:.4f}" for v, b in zip(values[row], below[row], strict=True)
        ]
        writer.writerow([f"P{row}", *(cell.replace(".", mark) for cell in cells)])
    table = read(text.getvalue().encode(random.choice(["utf-8", "utf-8-sig", "utf-16"]))).table
    for at in range(width):
        same(table.numbers(f"V{at}").values, values[:, at])
        assert (table.numbers(f"V{at}").censored == below[:, at]).all()
