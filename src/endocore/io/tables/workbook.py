"""The sheets of an Excel workbook as cells of text."""

import datetime
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from endocore.errors import InputError

MAX_UNPACKED_BYTES = 256 << 20

_EXACT_DIGITS = 15
_RETYPE = "Format the column as Text, and type it again"
_PADDED = re.compile(r"(0+)(?:\.(0+))?")

Place = tuple[int, int]  # row and column, from 1


@dataclass(frozen=True)
class Sheet:
    name: str
    is_hidden: bool
    cells: dict[Place, str] = field(default_factory=dict)
    # Cells that no longer hold what was typed, and why. A fault only in a column that is used.
    spoilt: dict[Place, str] = field(default_factory=dict)
    # Numbers as the sheet shows them, where that differs: the id 0042 is stored as 42.
    shown: dict[Place, str] = field(default_factory=dict)

    def add(self, place: Place, cell: Any, is_formula: bool) -> None:
        value = cell.value
        if value is None and is_formula and cell.data_type == "n":
            value = "="
            self.spoilt[place] = "is a formula without a result. Open and save the file in Excel"
        elif cell.data_type == "e":
            if value == "#N/A":
                return
            self.spoilt[place] = "is a formula's error. Correct it"
        elif isinstance(value, datetime.date | datetime.time | datetime.timedelta):
            value = str(value).removesuffix(" 00:00:00")
            self.spoilt[place] = f"was made a date or time by Excel. {_RETYPE}"
        elif isinstance(value, int | float) and not isinstance(value, bool):
            if abs(value) >= 10**_EXACT_DIGITS:
                self.spoilt[place] = f"has more digits than Excel keeps. {_RETYPE}"
            elif cell.number_format == "0.00E+00" and float(value).is_integer():
                self.spoilt[place] = f"was made a number by Excel, as 12E3 would be. {_RETYPE}"
            elif float(value).is_integer():
                value = int(value)
            if padded := _PADDED.fullmatch(cell.number_format):
                text = f"{value:0{len(padded[0])}.{len(padded[2] or '')}f}"
                if float(text) == value:
                    self.shown[place] = text
        if value is not None and str(value).strip():
            self.cells[place] = str(value)


def _sheet(values: Any, formulas: Any) -> Sheet:
    sheet = Sheet(values.title, values.sheet_state != "visible")
    # `iter_rows` would make every cell up to the last formatted one, which may be row 1,048,576.
    for place, cell in sorted(formulas._cells.items()):
        if cell.value is not None:
            sheet.add(place, values.cell(*place), cell.data_type == "f")
    # A cell that is merged down several rows, such as a patient's id, belongs to them all.
    for merged in values.merged_cells.ranges:
        top = values.cell(merged.min_row, merged.min_col)
        for row in range(merged.min_row + 1, merged.max_row + 1):
            sheet.add((row, merged.min_col), top, is_formula=False)
    return sheet


def read_sheets(path: Path) -> list[Sheet]:
    from openpyxl import load_workbook

    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(
                    f"{path}: unpacks to more than the limit for a workbook "
                    f"({MAX_UNPACKED_BYTES >> 20} MiB). Save the sheet as CSV UTF-8."
                )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # of styles and rules that are not read
            values, formulas = (load_workbook(path, data_only=only) for only in (True, False))
    except (BadZipFile, KeyError, OSError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}: not a readable workbook; it may be damaged or have a password. Save it again "
            "without one, as .xlsx or as CSV UTF-8."
        ) from error
    return list(map(_sheet, values.worksheets, formulas.worksheets))
