"""The one reader and writer of tables, in CSV or Parquet. Excel workbooks are read too."""

from endocore.io.tables.cells import clean_text
from endocore.io.tables.paths import find_table, is_table, resolve_path
from endocore.io.tables.reading import read_table
from endocore.io.tables.writing import check_table_name, write_table

__all__ = [
    "check_table_name",
    "clean_text",
    "find_table",
    "is_table",
    "read_table",
    "resolve_path",
    "write_table",
]
