"""What every result's folder shares."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from endocore.io.tables import write_table


def write_tables(folder: Path, tables: Mapping[str, pd.DataFrame], synthetic: bool) -> None:
    """A table with no columns does not apply, and is left out."""
    for name, table in tables.items():
        if len(table.columns):
            marked = table.assign(synthetic=True) if synthetic else table
            write_table(folder / f"{name}.csv", marked)


def file_names(tables: Iterable[str], figures: Iterable[str], *others: str) -> list[str]:
    drawn = [f"{stem}.{kind}" for stem in figures for kind in ("svg", "pdf")]
    return [*(f"{name}.csv" for name in tables), *drawn, *others]
