"""Excel workbooks from lists of rows."""

from openpyxl import Workbook


def write_workbook(path, sheets, finish=lambda book: None):
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(list(row))
    finish(book)
    book.save(path)
    return path
