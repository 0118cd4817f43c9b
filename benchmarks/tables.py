"""The results as the Markdown tables of the manual."""

import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core import job


def _seconds(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}" if value < 10 else f"{value:.0f}" if value >= 100 else f"{value:.1f}"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    return names[0].partition(":")[2].strip() if names else platform.machine()


def render(results: Mapping[str, Sequence[Mapping[str, Any]]]) -> str:
    races, timings = [], []
    for name, rows in results.items():
        for row in rows:
            if name.startswith("race"):
                ratio = row["theirs"] / row["ours"]
                goal = f"{row['goal']:g}x{'' if ratio >= row['goal'] else ', **short**'}"
                times = _seconds(row["ours"]), row["peer"], _seconds(row["theirs"])
                races.append([row["job"], *times, f"{ratio:.1f}x", goal, row["agreement"]])
            else:
                seconds = [_seconds(row[key]) for key in ("core", "processing", "command", "floor")]
                timings.append([f"`{row['algorithm']}`", row["size"], *seconds, f"{row['megabytes']:.0f}"])
    return "\n\n".join(
        [
            f"Measured on {job.available_cores()} cores of an {_processor()}, {platform.system()}. Times are seconds.",
            "## Against the peers",
            _table(["Job", "Ours", "Peer", "Theirs", "Ratio", "Goal", "Agreement"], races),
            "## Every algorithm",
            _table(["Algorithm", "Size", "`core`", "`processing.run`", "`qgis_process`", "Floor", "Peak MB"], timings),
        ]
    )
