"""The `.soilmodel` file: a zip of JSON and plain arrays. Loading one runs none of its content as code."""

import hashlib
import importlib
import io
import json
import pkgutil
import zipfile
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from .. import files, job
from ..about import VERSION
from ..errors import CancelledError, InputError
from ..raster import Frame
from ..raster.grid import Bounds
from ..storable import NOT_SAVED, STORABLE, require, storable
from .products import Mappable

FORMAT = 1
MOST_BYTES = 4 * 2**30
MANIFEST, CHECKSUM = "model.json", "sha256.txt"


@storable
@dataclass(frozen=True)
class SavedModel:
    """A model, the plane that it measures in (None without locations), and what it was made from.

    `sketch` recognises its samples without holding them: see `survey.lineage`. `bounds` is their box in `crs`,
    the CRS of the first map.
    """

    model: Mappable
    frame: Frame | None
    targets: tuple[str, ...]
    algorithm: str = ""
    sketch: str = ""
    bounds: Bounds | None = None
    crs: str = ""

    def __post_init__(self) -> None:
        require(isinstance(self.model, Mappable) and isinstance(self.frame, Frame | None), "it holds no model")
        require(self.targets and all(isinstance(name, str) for name in self.targets), "it names no target")


def save_model(saved: SavedModel, path: str | Path) -> None:
    """Write the file. The same model gives the same bytes."""
    members: dict[str, bytes] = {}
    manifest = {"format": FORMAT, "version": VERSION, "content": _encode(saved, members)}
    members[MANIFEST] = json.dumps(manifest, indent=1).encode()
    if sum(map(len, members.values())) > MOST_BYTES:
        raise InputError(f"The model is larger than the limit of {MOST_BYTES // 2**30} GB. Use fewer trees.")
    members[CHECKSUM] = _checksum(members)
    with files.transaction(), zipfile.ZipFile(files.staged(path), "w") as archive:
        for name, content in members.items():
            job.checkpoint()
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)


def load_model(path: str | Path) -> SavedModel:
    """Read the file, or say why it cannot be trusted."""
    name = Path(path).name
    _register_classes()
    try:
        with zipfile.ZipFile(path) as archive:
            require(sum(member.file_size for member in archive.infolist()) <= MOST_BYTES, "it is too large")
            members = {member: archive.read(member) for member in archive.namelist()}
        manifest = json.loads(members[MANIFEST])
        if manifest["format"] != FORMAT:
            raise InputError(
                f"It has format {manifest['format']}, and this toolbox ({VERSION}) reads format {FORMAT}. "
                "Update the toolbox."
            )
        require(members.pop(CHECKSUM) == _checksum(members), "it was altered after it was saved")
        saved = _decode(manifest["content"], members)
        require(isinstance(saved, SavedModel), "it holds no model")
    except CancelledError:
        raise
    except InputError as error:
        raise InputError(f"'{name}' cannot be loaded. {error}") from error
    except Exception as error:  # zip, zlib, JSON and NumPy each have errors of their own for a damaged file
        raise InputError(f"'{name}' is not a .soilmodel file, or it is cut off or damaged ({error}).") from error
    return saved


def _checksum(members: dict[str, bytes]) -> bytes:
    digest = hashlib.sha256()
    for name in sorted(members):
        digest.update(name.encode())
        digest.update(members[name])
    return digest.hexdigest().encode()


def _register_classes() -> None:
    """A class is known once its module has been imported."""
    for folder in ("spatial", "learners", "model"):
        package = importlib.import_module(f"..{folder}", __package__)
        for module in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f"{package.__name__}.{module.name}")


def _encode(value: Any, members: dict[str, bytes]) -> Any:
    if isinstance(value, np.ndarray):
        name, buffer = f"arrays/{len(members)}.npy", io.BytesIO()
        np.save(buffer, value, allow_pickle=False)
        members[name] = buffer.getvalue()
        return {"array": name}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, (tuple, list)):
        return [_encode(item, members) for item in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": {key: _encode(item, members) for key, item in value.items()}}
    if STORABLE.get(type(value).__name__) is not type(value):
        raise TypeError(f"{type(value).__name__} is not storable")
    saved = [field.name for field in fields(value) if field.metadata != NOT_SAVED]
    return {"class": type(value).__name__, "fields": {name: _encode(getattr(value, name), members) for name in saved}}


def _decode(value: Any, members: dict[str, bytes]) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, members) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return np.load(io.BytesIO(members[value["array"]]), allow_pickle=False)
    if "dict" in value:
        return {key: _decode(item, members) for key, item in value["dict"].items()}
    return STORABLE[value["class"]](**{name: _decode(item, members) for name, item in value["fields"].items()})
