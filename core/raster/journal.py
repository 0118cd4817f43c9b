"""Finished tiles kept on disk, so that a run that was killed can carry on."""

import json
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import files
from ..arrays import Array
from .grid import Window


@dataclass(frozen=True)
class Journal:
    """A folder with one file for each finished tile."""

    folder: Path

    def _path(self, window: Window) -> Path:
        return self.folder / ("_".join(map(str, window)) + ".npz")

    def has(self, window: Window) -> bool:
        return self._path(window).exists()

    def save(self, window: Window, arrays: Sequence[Array], counts: Counter[str]) -> None:
        unfinished = self.folder / "unfinished.npz"
        np.savez(unfinished, *arrays, counts=json.dumps(counts))
        unfinished.replace(self._path(window))

    def load(self, window: Window) -> tuple[list[Array], Counter[str]]:
        with np.load(self._path(window)) as saved:
            arrays = [saved[f"arr_{index}"] for index in range(len(saved.files) - 1)]
            return arrays, Counter(json.loads(str(saved["counts"])))


@contextmanager
def journal_beside(outputs: Sequence[str | Path], fingerprint: str) -> Iterator[Journal]:
    """The journal of the run with this fingerprint. It outlives the run only if the process is killed."""
    root = Path(outputs[0]).with_name(f".{Path(outputs[0]).name}.resume")
    record = root / "staging.json"
    if record.exists():  # the killed run's half-written rasters
        for output, name in zip(outputs, json.loads(record.read_text()), strict=False):
            if Path(name).name == name and name.startswith(files.STAGING_PREFIX):
                shutil.rmtree(Path(output).parent / name, ignore_errors=True)
    for other in root.glob("*/"):
        if other.name != fingerprint:
            shutil.rmtree(other, ignore_errors=True)
    staging = [files.staged(output).parent.name for output in outputs]
    (root / fingerprint).mkdir(parents=True, exist_ok=True)
    try:
        record.write_text(json.dumps(staging))
        yield Journal(root / fingerprint)
    finally:
        shutil.rmtree(root, ignore_errors=True)
