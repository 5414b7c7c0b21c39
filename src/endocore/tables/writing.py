"""Tables written whole, and safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd

from endocore.errors import InputError
from endocore.files import atomic_path
from endocore.tables.cells import escape_formula


def _escaped(cells: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(cells):
        return cells
    return cells.map({value: escape_formula(str(value)) for value in cells.dropna().unique()})


def check_table_name(path: Path) -> None:
    """Lets a long job refuse its output's name before it starts."""
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{path}: tables are written as .csv or .parquet. Change the name.")


def write_table(path: str | Path, frame: pd.DataFrame) -> None:
    """Write `frame` without its index. `read_table` gives back the same values."""
    path = Path(path)
    check_table_name(path)
    with atomic_path(path) as partial:
        if path.suffix.lower() == ".parquet":
            frame.to_parquet(partial, index=False)
        else:
            columns = {escape_formula(str(name)): _escaped(cells) for name, cells in frame.items()}
            pd.DataFrame(columns).to_csv(partial, index=False, lineterminator="\n")
