"""Layers and laboratory files in, as tables; tables out, as layers. All of the toolbox's vector input and output."""

from .table_input import read_table
from .table_output import write_table

__all__ = ["read_table", "write_table"]
