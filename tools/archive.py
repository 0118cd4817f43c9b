"""Builds the plugin's zip, with nothing but the standard library."""

import configparser
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FILES = ("__init__.py", "provider.py", "metadata.txt", "pyproject.toml", "LICENSE", "README.md", "CHANGELOG.md")
FOLDERS = ("algorithms", "core", "data", "icons")


def build(folder: Path) -> Path:
    """Write `soilmap-VERSION.zip`, whose one top folder is `soilmap`, and return its path."""
    metadata = configparser.ConfigParser(interpolation=None)
    metadata.read(ROOT / "metadata.txt", encoding="utf-8")
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"soilmap-{metadata['general']['version']}.zip"
    members = [ROOT / name for name in FILES] + sorted(file for name in FOLDERS for file in (ROOT / name).rglob("*"))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in members:
            name = file.relative_to(ROOT)
            if (
                file.is_file()
                and not file.name.endswith(".aux.xml")
                and not any(part.startswith((".", "__pycache__")) for part in name.parts)
            ):
                archive.write(file, "soilmap" / name)
    return path


if __name__ == "__main__":
    print(build(ROOT / "dist"))
