"""A report: sections of text, tables and figures, saved as one HTML file. Every string given to it stays text."""

import base64
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from .. import files, job
from ..libraries import jinja2
from .figures import as_png


def format_number(value: object, digits: int = 4) -> str:
    """A value for reading: `digits` significant figures but every whole digit, and a dash for what is missing."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}"
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "\N{EN DASH}"
    if isinstance(value, Real):
        return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(float(value)) < 1e12 else f"{value:.{digits}g}"
    return str(value)


@dataclass
class Report:
    """Add blocks in reading order, then `save`."""

    title: str
    subtitle: str = ""
    blocks: list[dict[str, Any]] = field(default_factory=list)

    def verdict(self, *sentences: str) -> None:
        """The conclusion in plain words, set apart. It comes first."""
        self.blocks.append({"kind": "verdict", "items": sentences})

    def section(self, title: str) -> None:
        self.blocks.append({"kind": "section", "text": title})

    def text(self, text: str) -> None:
        self.blocks.append({"kind": "text", "text": text})

    def warning(self, text: str) -> None:
        self.blocks.append({"kind": "warning", "text": text})

    def bullets(self, items: Iterable[str]) -> None:
        self.blocks.append({"kind": "bullets", "items": list(items)})

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]], caption: str = "") -> None:
        """Numbers are rounded for reading and aligned right. An empty header gives a list of facts."""
        rows = list(rows)
        cells = [[format_number(value) for value in row] for row in rows]
        numeric = [
            bool(header) and any(isinstance(value, Real) for value in column) for column in zip(*rows, strict=True)
        ]
        self.blocks.append({"kind": "table", "header": header, "rows": cells, "numeric": numeric, "text": caption})

    def figure(self, figure: Any, caption: str) -> None:
        """Embed a figure from `new_figure`."""
        job.checkpoint()
        self.blocks.append({"kind": "figure", "png": base64.b64encode(as_png(figure)).decode(), "text": caption})

    def save(self, path: str | Path) -> None:
        """Write the page, with its figures inside it."""
        template = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
        page = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(template).render(report=self)
        with files.transaction():
            files.staged(path).write_text(page, encoding="utf-8")
