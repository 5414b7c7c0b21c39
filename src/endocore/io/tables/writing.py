"""Tables written whole, and safe to open in a spreadsheet."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa

from endocore.errors import InputError
from endocore.io.files import atomic_path
from endocore.io.tables.cells import escape_formula


def _escaped(cells: pd.Series) -> pd.Series:
    if cells.dtype == "float64":  # Python prints the same digits as NumPy, in half the time
        return cells.astype(object)
    if pd.api.types.is_numeric_dtype(cells):
        return cells
    return cells.map({value: escape_formula(str(value)) for value in cells.dropna().unique()})


def _write_csv(path: Path, parts: Iterator[pd.DataFrame]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, part in enumerate(parts):
            columns = {escape_formula(str(name)): _escaped(cells) for name, cells in part.items()}
            pd.DataFrame(columns).to_csv(file, index=False, header=not number, lineterminator="\n")


def _write_parquet(path: Path, parts: Iterator[pd.DataFrame]) -> None:
    import pyarrow.parquet as pq

    first = next(parts)
    # An empty part's columns may lack their types.
    if first.empty:
        first = next((part for part in parts if len(part)), first)
    table = pa.Table.from_pandas(first, preserve_index=False)
    with path.open("wb") as file, pq.ParquetWriter(file, table.schema) as writer:
        writer.write_table(table)
        for part in filter(len, parts):
            writer.write_table(pa.Table.from_pandas(part, table.schema, preserve_index=False))


def check_table_name(path: Path) -> None:
    """Lets a long job refuse its output's name before it starts."""
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{path}: tables are written as .csv or .parquet. Change the name.")


def write_table(path: str | Path, frame: pd.DataFrame | Iterable[pd.DataFrame]) -> None:
    """Write a table, or stream one or more parts of it. `read_table` gives the same values back."""
    path = Path(path)
    check_table_name(path)
    write = _write_parquet if path.suffix.lower() == ".parquet" else _write_csv
    with atomic_path(path) as partial:
        write(partial, iter([frame] if isinstance(frame, pd.DataFrame) else frame))
