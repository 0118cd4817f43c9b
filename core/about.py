"""The version, which a test holds equal to those in `metadata.txt` and `pyproject.toml`."""

VERSION = "0.1.0"
