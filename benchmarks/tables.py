"""The results as the Markdown table of the manual."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core import job

Row = Mapping[str, Any]
TIMES = {"core": "`core`", "processing": "`processing.run`", "command": "`qgis_process`", "first_use": "First use"}
HEADER = ("Job", *TIMES.values(), "Peak MB", "Floor", "Peer", "Theirs", "Ratio", "Goal")


def _seconds(value: float | None) -> str:
    return "" if value is None else f"{value:.{3 if value < 0.1 else 2 if value < 10 else 1 if value < 100 else 0}f}"


def _cells(row: Row) -> list[str]:
    """The ratio is the peer's time over ours, through `row["interface"]`."""
    cells = [row["job"], *(_seconds(row.get(key)) for key in TIMES)]
    cells += [f"{row['megabytes']:,.0f}" if "megabytes" in row else "", _seconds(row.get("floor"))]
    if "peer" not in row:
        return [*cells, "", "", "", ""]
    ratio = row["theirs"] / row[row["interface"]]
    peer = f"{row['peer']} ({row['agreement']})" if row.get("agreement") else row["peer"]
    goal = f"{row['goal']:.2g}{'' if ratio >= row['goal'] else ', **short**'}"
    return [*cells, peer, _seconds(row["theirs"]), f"{ratio:.{2 if ratio < 3 else 1 if ratio < 30 else 0}f}", goal]


def _lines(results: Mapping[str, Sequence[Row]]) -> Iterator[Sequence[str]]:
    yield from (HEADER, ["---"] * len(HEADER))
    for prefix, title in (("time", "Algorithms"), ("race", "Steps and methods")):
        yield [f"**{title}**", *[""] * (len(HEADER) - 1)]
        yield from (_cells(row) for name in sorted(results) if name.startswith(prefix) for row in results[name])


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    return names[0].partition(":")[2].strip() if names else platform.machine()


def render(results: Mapping[str, Sequence[Row]]) -> str:
    """The hardware, and one table of the rows of every case."""
    hardware = f"Measured on {job.available_cores()} cores ({_processor()}, {platform.system()}). Times are seconds."
    return "\n".join([hardware, "", *(f"| {' | '.join(cells)} |" for cells in _lines(results))])
