"""CSV files as people save them, workbooks and Parquet files, read into typed columns."""

import csv
import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from endocore.errors import InputError, did_you_mean, some_of
from endocore.io.tables.cells import BadCellsError, clean_text, convert, unescape_formula
from endocore.io.tables.paths import WORKBOOK_SUFFIXES, file_and_sheet
from endocore.io.tables.workbook import Sheet, read_sheets

MAX_TABLE_BYTES = 4 << 30
MAX_COLUMNS = 1_000
MAX_CELLS = 400_000_000

_HEAD_BYTES = 1 << 20
_HEADER_SEARCH_LINES = 50
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")
# From 3.1 on, pandas reads floats exactly without being asked.
_EXACT_FLOATS = {"float_precision": "round_trip"} if pd.__version__[:3] < "3.1" else {}

Columns = Mapping[str, type]
TOTALS = {"total", "totals", "total:", "grand total", "totale", "sum", "summe", "gesamt"}


def _key(name: str) -> str:
    """`Video ID`, `videoId` and `video_id` are one name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def _check_size(path: Path, size: int, rows: int, columns: int) -> None:
    if size > MAX_TABLE_BYTES or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{path}: past the limits for a table ({MAX_TABLE_BYTES >> 30} GiB, "
            f"{MAX_COLUMNS:,} columns, {MAX_CELLS:,} cells). Split it or drop rows."
        )


def _column_names(
    path: Path, header: Sequence[str], known: Columns, required: Columns
) -> list[str]:
    """Known columns take their own spelling, and unnamed ones their position."""
    by_key = {_key(name): name for name in known}
    written = [unescape_formula(clean_text(name)) for name in header]
    names = [
        by_key.get(_key(name), name or f"unnamed_{place}") for place, name in enumerate(written, 1)
    ]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path}: more than one column is named {some_of(repeated)}. Keep one.")
    if missing := [name for name in required if name not in names]:
        others = [name for name in names if name not in known]
        wanted = ", ".join(f"`{name}`" for name in missing)
        raise InputError(
            f"{path}: no column {wanted}{did_you_mean(missing[0], others) or '.'} The header "
            f"needs {', '.join(required)}, and has {some_of((n[:40] for n in written), 12)}."
        )
    return names


def _encoding(path: Path) -> str:
    import chardet

    with path.open("rb") as file:
        found = chardet.detect(
            file.read(_HEAD_BYTES), max_bytes=_HEAD_BYTES, include_encodings=_ENCODINGS
        )
    return "utf-8" if found["encoding"] in (None, "ascii") else str(found["encoding"])


def _line_counts(path: Path) -> list[int]:
    """Lines in each MiB, so that a table past the limits is refused before it is parsed."""
    with path.open("rb") as file:
        blocks = iter(partial(file.read, _HEAD_BYTES), b"")
        return [block.count(b"\n") or block.count(b"\r") for block in blocks]


def _find_header(lines: Sequence[str], known: Columns) -> int:
    """The first line with the most known names: titles and export details may stand above it."""
    keys = {_key(name) for name in known}

    def known_names(line: str) -> tuple[int, bool]:
        return len(keys & set(map(_key, re.split(r"[,;\t|]", line)))), bool(line.strip())

    return lines.index(max(lines, key=known_names))


def _cells(
    path: Path, encoding: str, top: Sequence[str], separator: str, as_text: Mapping[str, bool]
) -> pd.DataFrame:
    """The rows below the lines `top`. `as_text` says for each column whether it stays unparsed."""
    with path.open(encoding=encoding) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        for _ in top:
            file.readline()
        # Given a path, pandas reads on all cores, but a quote or a lone CR upsets its line count.
        by_path = '"' not in "".join(top) and file.newlines in ("\n", "\r\n")
        return pd.read_csv(
            path.resolve() if by_path else file,
            skiprows=len(top) if by_path else 0,
            encoding=encoding,
            compression=None,
            sep=separator,
            names=list(as_text),
            header=None,
            dtype={name: str for name in as_text if as_text[name]},
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            skip_blank_lines=False,
            **_EXACT_FLOATS,
        )


def _separator(header: str) -> str:
    if not re.search(r"[;\t|]", header):
        return ","
    from clevercsv import Sniffer  # slow to import

    dialect = Sniffer().sniff(header, delimiters=[",", ";", "\t", "|"])
    return (dialect and dialect.delimiter) or ","


def _read_csv(path: Path, known: Columns, required: Columns) -> tuple[pd.DataFrame, str]:
    """Rows, indexed as a spreadsheet numbers them, with the separator."""
    with path.open(encoding=(encoding := _encoding(path))) as file:
        lines = file.read(_HEAD_BYTES).split("\n")[:_HEADER_SEARCH_LINES]
    if not any(map(str.strip, lines)):
        raise InputError(f"{path}: the file is empty, without even a header. Export it again.")
    above = _find_header(lines, known)
    separator = _separator(lines[above][:2000])
    # A name that wraps in its cell spans lines.
    records = csv.reader(lines[above:], delimiter=separator, skipinitialspace=True)
    header = next(records)
    read = partial(_cells, path, encoding, lines[: above + records.line_num], separator)
    counts = _line_counts(path)
    if any(line.count(separator) > 2 * MAX_COLUMNS for line in lines) or not all(counts[:-1]):
        raise InputError(f"{path}: a row is past the limits of 1 MiB or 1,000 cells. Correct it.")
    # pandas would take a first row's cells beyond the names for an index, and shift every column.
    width = max(len(header), len(next(records, ())) - 1)
    _check_size(path, 0, sum(counts), width)
    spare = [f"\0spare {place}" for place in range(len(header), width + 1)]
    # Where a point may group thousands, whole numbers must be seen as they were written.
    parsed = (float, int) if separator == "," else (float,)
    names = _column_names(path, header, known, required)
    as_text = {name: known.get(name) not in parsed for name in names} | dict.fromkeys(spare, False)
    rows = read(as_text)
    # So must a column that pandas took for numbers in one part of a long file, and not in another.
    if mixed := [name for name in names if infer_dtype(rows[name]).startswith("mixed")]:
        rows = read(as_text | dict.fromkeys(mixed, True))
    shifted = not isinstance(rows.index, pd.RangeIndex) and len(rows) > 0
    rows.index = pd.RangeIndex(above + 2, above + 2 + len(rows))
    surplus = rows[spare].notna().any(axis=1) | shifted
    if surplus.any():
        raise InputError(
            f"{path}, row {surplus.idxmax()}: more cells than the header's {len(header)}. "
            f"Put quotes around values that contain {separator!r}."
        )
    _refuse_swallowed_rows(path, rows[names], separator)
    return _without_blank_rows(rows[names]), separator


def _refuse_swallowed_rows(path: Path, rows: pd.DataFrame, separator: str) -> None:
    """Two stray quotes, such as ditto marks, make one cell of all the rows between them."""
    for name, cells in rows.select_dtypes(exclude="number").items():
        text = cells.astype(str)
        text = text[text.str.contains("\n", regex=False, na=False)]
        breaks, separators = text.str.count("\n"), text.str.count(re.escape(separator))
        swallowed = separators == breaks * (len(rows.columns) - 1)
        if len(rows.columns) > 2 and swallowed.any():
            raise InputError(
                f"{path}, row {swallowed.idxmax()}, `{name}`: the cell seems to hold the rows "
                "below it. Remove the quote that opens it, or else its line breaks."
            )


def _without_blank_rows(rows: pd.DataFrame) -> pd.DataFrame:
    lone = rows.iloc[:, 0][rows.iloc[:, 1:].isna().all(axis=1)]
    blank = lone.isna() | lone.astype(str).str.strip().isin(["", "```"])
    return rows.drop(lone.index[blank]) if blank.any() else rows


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


def _read_parquet(path: Path, known: Columns, required: Columns) -> tuple[pd.DataFrame, str]:
    import pyarrow.parquet as pq

    with path.open("rb") as stream:
        about = pq.read_metadata(stream)
        unpacked = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        _check_size(path, unpacked, about.num_rows, about.num_columns)
        flat = [f.name for f in about.schema.to_arrow_schema() if not pa.types.is_nested(f.type)]
        table = pq.ParquetFile(stream, read_dictionary=flat).read(flat)
    table = table.rename_columns(_column_names(path, flat, known, required))
    frame = table.to_pandas(ignore_metadata=True, split_blocks=True, self_destruct=True)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), ""


def _sheet_header(sheet: Sheet, known: Columns) -> tuple[int, list[str]]:
    """The first row with the most known names, and its cells up to the sheet's last column."""
    keys = set(map(_key, known))
    found: dict[int, set[str]] = defaultdict(set)
    for (row, _), text in sheet.cells.items():
        if row <= _HEADER_SEARCH_LINES:
            found[row] |= keys & {_key(text)}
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
        len(set(map(_key, required)) - set(map(_key, _sheet_header(sheet, known)[1])))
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
    _check_size(source, 0, len(rows), len(header))
    names = _column_names(source, header, known, required)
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
    _check_size(path, path.stat().st_size, 0, 0)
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
    read = _read_parquet if path.suffix.lower() == ".parquet" else _read_csv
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
