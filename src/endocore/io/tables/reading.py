"""CSV files, workbooks and Parquet files, read into typed columns."""

import csv
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import pandas as pd
import pyarrow as pa

from endocore.errors import InputError, some_of
from endocore.io.tables.cells import BadCellsError, convert
from endocore.io.tables.csv_file import read_csv
from endocore.io.tables.header import (
    HEADER_SEARCH_LINES,
    Columns,
    check_size,
    column_names,
    name_key,
)
from endocore.io.tables.paths import WORKBOOK_SUFFIXES, file_and_sheet
from endocore.io.tables.workbook import Sheet, read_sheets

TOTALS = {"total", "totals", "total:", "grand total", "totale", "sum", "summe", "gesamt"}


def _read_parquet(path: Path, known: Columns, required: Columns) -> tuple[pd.DataFrame, str]:
    import pyarrow.parquet as pq

    with path.open("rb") as stream:
        about = pq.read_metadata(stream)
        unpacked = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        check_size(path, unpacked, about.num_rows, about.num_columns)
        flat = [f.name for f in about.schema.to_arrow_schema() if not pa.types.is_nested(f.type)]
        table = pq.ParquetFile(stream, read_dictionary=flat).read(flat)
    table = table.rename_columns(column_names(path, flat, known, required))
    frame = table.to_pandas(ignore_metadata=True, split_blocks=True, self_destruct=True)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), ""


def _sheet_header(sheet: Sheet, known: Columns) -> tuple[int, list[str]]:
    """The first row with the most known names, and its cells up to the sheet's last column."""
    keys = set(map(name_key, known))
    found: dict[int, set[str]] = defaultdict(set)
    for (row, _), text in sheet.cells.items():
        if row <= HEADER_SEARCH_LINES:
            found[row] |= keys & {name_key(text)}
    top = max(sorted(found), key=lambda row: len(found[row]), default=1)
    width = max(column for _, column in sheet.cells)
    return top, [sheet.cells.get((top, column + 1), "") for column in range(width)]


def _choose_sheets(path: Path, name: str, known: Columns, required: Columns) -> list[Sheet]:
    """The named sheet, else the visible one with the required columns; with `*`, all of those."""
    sheets = [sheet for sheet in read_sheets(path) if sheet.cells]
    if name not in ("", "*"):
        if named := [sheet for sheet in sheets if sheet.name.casefold() == name.casefold()]:
            return named
        raise InputError(
            f"{path}: no sheet `{name}` holds anything. Name one of "
            f"{some_of((sheet.name for sheet in sheets), 12)}."
        )
    if not (sheets := [sheet for sheet in sheets if not sheet.is_hidden]):
        raise InputError(f"{path}: the workbook is empty, without even a header. Export it again.")
    lacking = [
        len(set(map(name_key, required)) - set(map(name_key, _sheet_header(sheet, known)[1])))
        for sheet in sheets
    ]
    best = [sheet for sheet, count in zip(sheets, lacking, strict=True) if count == min(lacking)]
    if len(best) > 1 and not name and not min(lacking):
        raise InputError(
            f"{path}: the sheets {some_of(sheet.name for sheet in best)} could each be the table. "
            f'Name one, as "{path}#{best[0].name}", or join them all with "{path}#*".'
        )
    return best


def _read_sheet(source: Path, sheet: Sheet, known: Columns, required: Columns) -> pd.DataFrame:
    top, header = _sheet_header(sheet, known)
    rows = sorted({row for row, _ in sheet.cells if row > top})
    check_size(source, 0, len(rows), len(header))
    names = column_names(source, header, known, required)
    for (row, column), cause in sheet.spoilt.items():
        if row > top and (name := names[column - 1]) in known:
            raise InputError(
                f"{source}, row {row}, `{name}`: {sheet.cells[row, column]!r} {cause}."
            )
    as_shown = sheet.cells | sheet.shown
    columns = {
        name: [cells.get((row, column)) for row in rows]
        for column, name in enumerate(names, 1)
        for cells in [as_shown if known.get(name, str) is str else sheet.cells]
    }
    return pd.DataFrame(columns, rows, dtype=object)


def _refuse_totals(path: Path, rows: pd.DataFrame) -> None:
    """A last row called `Total` is data only if it is as full as the one above, and no sum."""
    if len(rows) < 2 or not len(last := rows.iloc[-1].dropna()):
        return
    if str(last.iloc[0]).strip().casefold() not in TOTALS:
        return
    numbers = rows[last.index[1:]].astype("string").apply(pd.to_numeric, errors="coerce")
    is_sum = (numbers.iloc[:-1].sum() - numbers.iloc[-1]).abs().fillna(1) < 1e-6
    if is_sum.all() or len(last) < rows.iloc[-2].count():
        raise InputError(f"{path}, row {rows.index[-1]}: is a row of sums, not data. Delete it.")


def _typed(
    path: Path, rows: pd.DataFrame, separator: str, known: Columns, required: Collection[str]
) -> pd.DataFrame:
    columns, problems = {}, []
    for name, cells in rows.items():
        try:
            columns[name] = convert(cells, known.get(name, str), name in required, separator)
        except BadCellsError as bad:
            first, places = bad.cells.iloc[0], bad.cells.index
            value = "an empty cell" if pd.isna(first) or first == "" else repr(str(first)[:40])
            others = f" Likewise row {some_of(places[1:])}." if len(places) > 1 else ""
            problems.append(f"{path}, row {places[0]}, `{name}`: {value} {bad.cause}.{others}")
    if problems:
        raise InputError("\n".join(problems))
    return pd.DataFrame(columns, copy=False)


def read_table(
    path: str | Path,
    required: Columns,
    optional: Columns | None = None,
    others: bool = True,
    may_be_empty: Collection[str] = (),
) -> pd.DataFrame:
    """Read a table whose columns are `str`, `int`, `float` or `bool`.

    Every cell of a required column has a value, unless it `may_be_empty`. An optional column may be
    absent. Empty cells are "", NaN or `pd.NA`. Other columns are kept as text under the names that
    the file gives, unless `others` is false. `book.xlsx#NAME` is one sheet of a workbook.
    """
    (path, sheet_name), known = file_and_sheet(path), {**required, **(optional or {})}
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the path.")
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".gz", ".zip"):
        raise InputError(f"{path}: this format is not read. Save it as CSV UTF-8, or as .xlsx.")
    check_size(path, path.stat().st_size, 0, 0)
    filled = set(required).difference(may_be_empty)

    def typed(source: Path, rows: pd.DataFrame, separator: str) -> pd.DataFrame:
        _refuse_totals(source, rows)
        table = _typed(source, rows if others else rows.filter(known), separator, known, filled)
        unnamed = [name for name in table if re.fullmatch(r"unnamed_\d+", name)]
        empty = [name for name in unnamed if (table[name] == "").all()]
        return table.drop(columns=empty).reset_index(drop=True)

    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        tables = [
            typed(source, _read_sheet(source, sheet, known, required), ",")
            for sheet in _choose_sheets(path, sheet_name, known, required)
            for source in [Path(f"{path}#{sheet.name}")]
        ]
        if len({frozenset(table) for table in tables}) > 1:
            raise InputError(f"{path}: its sheets differ in their columns. Give them one header.")
        return pd.concat(tables, ignore_index=True)
    read = _read_parquet if path.suffix.lower() == ".parquet" else read_csv
    try:
        rows, separator = read(path, known, required)
    except UnicodeError as error:
        raise InputError(
            f"{path}: not text in one known encoding. Save it as CSV UTF-8."
        ) from error
    except (pd.errors.ParserError, csv.Error, pa.ArrowException) as error:
        raise InputError(
            f"{path}: not a readable table ({str(error).strip()}). Look for an unclosed quote or a "
            "row with too many cells, or export it again."
        ) from error
    return typed(path, rows, separator)
