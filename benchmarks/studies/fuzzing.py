"""Damages laboratory files and saved models at random. Each must give a result or an `InputError`.

python -m soilmap.benchmarks.studies.fuzzing [CASES [SEED [MORE_TABLES...]]]
"""

import io
import json
import sys
import tempfile
import traceback
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from ...core.data import Samples, Sites
from ...core.errors import InputError
from ...core.libraries import osgeo
from ...core.model.fit import fit
from ...core.model.products import Request
from ...core.model.recipe import FOREST_KRIGING, REGRESSION_KRIGING, Recipe
from ...core.model.storage import SavedModel, load_model, save_model
from ...core.tables.reader import read_lab_file

Random = np.random.Generator
TABLE = (
    'Report 17;;;;\n\nid;lat;depth;cd;note\n;;cm;mg/kg;\nA1;30°9\'43"S;0-30;0,42;São\nA2;-30,158;30-60;<0,05;"a;b"\n'
    "A3;-30,511;0-30;1.300,5;NA\nA4;-30,2;0-20;<LOD;=1+1\nMean;;;2;\n"
)
PIECES = [
    *(piece.encode() for piece in "\n\r\t,;|\" .-<>#0'°e\0²٣()"),
    *(b"LOD", b"Total", b"1e400", b"0-5", b"\n\n", b"\xff\xfe", b"9" * 400, b"-9999", b"sep=", b"_censored"),
]


def damaged(data: bytes, random: Random) -> bytes:
    """The bytes with a few pieces put in, changed, repeated or cut away."""
    for _ in range(random.integers(1, 8)):
        at, length = int(random.integers(len(data) + 1)), int(random.geometric(0.3 if random.random() < 0.8 else 0.01))
        insert = (PIECES[random.integers(len(PIECES))], random.bytes(1), b"", data[at : at + length] * 2)
        data = data[:at] + insert[random.choice(4, p=(0.6, 0.1, 0.15, 0.15))] + data[at + length - 1 :]
    return data[: random.integers(len(data) + 1)] if random.random() < 0.1 else data


def damaged_archive(data: bytes, random: Random) -> bytes:
    """A zip damaged on its way, or one whose member was edited and zipped again."""
    if random.random() < 0.3:
        return damaged(data, random)
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(result, "w") as target:
        names = source.namelist()
        main = [name for name in names if name.endswith(("sheet1.xml", "content.xml", ".json"))]
        victim = random.choice(main if random.random() < 0.5 else names)
        for name in names:
            if name != victim or random.random() < 0.95:
                target.writestr(name, damaged(source.read(name), random) if name == victim else source.read(name))
    return result.getvalue()


def tables(folder: Path) -> list[Path]:
    """One awkward table in every format."""
    for encoding in ("utf-8", "cp1252", "utf-16"):
        (folder / f"{encoding}.csv").write_bytes(TABLE.encode(encoding))
    (folder / "plain.csv").write_text("id,x,clay\nA,1.5,20\nB,2.5,<3\nC,4,31\n")
    for suffix in ("xlsx", "ods"):
        osgeo.gdal.VectorTranslate(str(folder / f"sheet.{suffix}"), str(folder / "plain.csv"), format=suffix.upper())
    return sorted(folder.iterdir())


def read_everything(path: Path) -> None:
    table = read_lab_file(path).table
    for name in table.columns:
        if not len(table.numbers(name).values) == len(table.labels(name)) == len(table):
            raise AssertionError("columns differ in length")


def models(folder: Path) -> tuple[list[Path], Callable[[Path], None]]:
    """Saved models, and a check that whatever still loads predicts as one of them does."""
    random = np.random.default_rng(0)
    sites = Sites(random.uniform(0, 100, (30, 2)), {"a": random.normal(size=30)})
    samples, paths = Samples.of(sites, sites.columns["a"] + random.normal(size=30)), []

    def predictions(path: Path) -> str:
        return json.dumps(load_model(path).model.produce(sites, Request()).values["prediction"].tolist())

    for at, recipe in enumerate((REGRESSION_KRIGING, FOREST_KRIGING, Recipe("pls"))):
        paths.append(folder / f"{at}.soilmodel")
        save_model(SavedModel(fit(recipe, samples), None, ("v",)), paths[-1])
    known = {predictions(path) for path in paths}

    def check(path: Path) -> None:
        if predictions(path) not in known:
            raise AssertionError("an altered model was loaded")

    return paths, check


def fuzz(originals: Sequence[Path], read: Callable[[Path], None], cases: int, seed: int) -> Iterator[str]:
    """'read', 'refused' or a traceback for each damaged copy."""
    with tempfile.TemporaryDirectory() as folder:
        for case in range(cases):
            random, original = np.random.default_rng([seed, case]), originals[case % len(originals)]
            path, data = Path(folder) / original.name, original.read_bytes()
            path.write_bytes(damaged_archive(data, random) if data[:2] == b"PK" else damaged(data, random))
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("error", RuntimeWarning)
                    read(path)
                yield "read"
            except InputError:
                yield "refused"
            except Exception:
                yield traceback.format_exc(limit=-1)


def main(cases: str = "3000", seed: str = "1", *more_tables: str) -> None:
    print("| Input | Cases | Read | Refused with a message | Other errors |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        targets = {"Tables": ([*tables(Path(folder)), *map(Path, more_tables)], read_everything)}
        for name, (originals, read) in (targets | {"Models": models(Path(folder))}).items():
            outcomes = Counter(fuzz(originals, read, int(cases), int(seed)))
            counts = [outcomes.pop("read", 0), outcomes.pop("refused", 0), outcomes.total()]
            print(f"| {name} | {int(cases):,} | {' | '.join(f'{count:,}' for count in counts)} |", flush=True)
            print(*outcomes, sep="\n", end="", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
