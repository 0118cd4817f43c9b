"""`python -m soilmap.benchmarks [WORD ...]` runs the cases whose names hold a word, or all, and prints the table.

Each case has a process and a seed of its own. Results are kept in `build/bench`, so cases can be run again singly.
`--publish` puts the table of what is kept there into the manual.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

from ..tools.launch import ROOT
from .measure import cases
from .tables import render

RESULTS = ROOT / "build" / "bench"
PAGE = ROOT / "docs" / "benchmarks.md"


def main(words: list[str]) -> int:
    RESULTS.mkdir(parents=True, exist_ok=True)
    failed = []
    for name in cases():
        if not words or any(word in name for word in words):
            print(f"{name} ...", file=sys.stderr, flush=True)
            command = [sys.executable, "-m", f"{__package__}.measure", name, str(_path(name))]
            if subprocess.run(command, stdout=subprocess.DEVNULL).returncode:  # QGIS prints its whole log there
                _path(name).unlink(missing_ok=True)
                failed.append(name)
    table = render({name: json.loads(_path(name).read_text()) for name in cases() if _path(name).exists()})
    print(table)
    if "--publish" in words:
        PAGE.write_text(re.sub(r"Measured on .*\n(\n\|.*)+", lambda _: table, PAGE.read_text("utf-8")), "utf-8")
    if not words or "accuracy" in words:
        subprocess.run([sys.executable, "-m", f"{__package__}.studies.accuracy"])
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


def _path(name: str) -> Path:
    return RESULTS / f"{name}.json"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
