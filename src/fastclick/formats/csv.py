"""Finds the delimiter and the header of a CSV file. The native tokenizer reads the rows after it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from typing import NamedTuple

from fastclick import _core
from fastclick.errors import InputError, UsageError
from fastclick.formats.access import field_maps
from fastclick.formats.access.layout import MAX_FIELDS
from fastclick.formats.access.meanings import distinct_names
from fastclick.formats.format import Format, NeedMore
from fastclick.options import Reading

# In the order in which they win a tie: the first ones are the less likely to be part of a value.
_DELIMITERS = "\t;|,"
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_SAMPLE_ROWS = 40
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_EXCEL_HINT = re.compile(rb'"?sep=([^\r\n\x80-\xff])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")
# What no column is called: a time of day, an address, a URL.
_DATA = re.compile(r"\d:\d\d:\d\d|\d[ T]\d\d?:\d\d|\d(?:\.\d{1,3}){3}|\w://|\w@\w+\.\w|^1\d{9}")
_ONE_NAME = re.compile(r"[^\W\d][\w.-]*(?: [\w.-]+)?")


class Header(NamedTuple):
    delimiter: str
    names: tuple[str, ...]  # distinct, and none empty
    named: int  # how many there are without the empty cells at the row's end
    padded: bool  # cells have spaces around them, to line up or to read better
    text: bytes  # the row as it is written
    end: int  # its offset in the file, with the line end


class _Row(NamedTuple):
    cells: list[str]
    start: int
    end: int

    @property
    def filled(self) -> list[str]:
        return [cell for cell in map(str.strip, self.cells) if cell]


def detect(head: bytes, start: int, final: bool, reading: Reading) -> Format | None:
    """None if nothing says that this is CSV: no option, and no delimiter that the rows agree on."""
    hint = _EXCEL_HINT.match(head, start)
    stated = _stated_delimiter(reading) or (hint[1].decode() if hint else None)
    start = hint.end() if hint else start
    insisted = bool(stated or reading.format)
    delimiter, rows = _best_table(head, start, final, stated or _DELIMITERS, insisted)
    if not rows or not (insisted or _looks_like_table(rows)):
        return None
    if _holds_data(rows[0]):
        if not insisted and (_agreeing(rows) < len(rows) or rows[0].cells[0].count(" ") > 2):
            return None
        raise InputError(
            "the CSV file has no header: its first row holds values; add a row of column names",
            head[rows[0].start : rows[0].end][:200].decode(errors="replace").strip(),
        )
    return _format(head[rows[0].start : rows[0].end], rows[0].end, delimiter, reading)


@lru_cache(maxsize=64)
def _format(line: bytes, end: int, delimiter: str, reading: Reading) -> Format:
    text = line.rstrip(b"\r\n")
    cells = next(_rows(text, 0, True, delimiter)).cells
    if len(cells) > MAX_FIELDS:
        raise InputError(f"the header has {len(cells):,} columns; the limit is {MAX_FIELDS:,}")
    labels = [" ".join(cell.replace("\0", "").split()) for cell in cells]
    if len(labels) > 1:
        labels[0] = labels[0].removeprefix("# ")
    names = distinct_names([label if _core.field_key(label) else f"column_{n}" for n, label in enumerate(labels, 1)])
    named = max(n for n, label in enumerate(labels, 1) if label)
    gaps = text.split(delimiter.encode())[1:named]
    padded = bool(gaps) and delimiter != " " and all(gap.startswith(b" ") for gap in gaps)
    header = Header(delimiter, tuple(names), named, padded, text, end)
    pinned = replace(reading, delimiter=delimiter)
    if log := field_maps.for_columns(header.names, reading.format):
        parser = partial(_core.CsvParser, header=header, map=log.for_header(header.names))
        return Format(log.name, replace(pinned, format=log.name), parser, True, _core.STANDARD_FIELDS)
    name = "tsv" if delimiter == "\t" else "csv"
    return Format(name, replace(pinned, format=name), partial(_core.CsvParser, header=header), False, (*names[:named],))


def _stated_delimiter(reading: Reading) -> str | None:
    if reading.delimiter is None:
        return "\t" if (reading.format or "").lower() == "tsv" else None
    delimiter = _DELIMITER_NAMES.get(reading.delimiter.lower(), reading.delimiter)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        raise UsageError(f"--delimiter is {reading.delimiter!r}; expected one ASCII character but a quote, or tab")
    return delimiter


def _best_table(head: bytes, start: int, final: bool, delimiters: str, insisted: bool) -> tuple[str, list[_Row]]:
    """The delimiter under which most rows are as wide as the header, and some rows from the header on."""
    first = _LINE.match(head, start)
    present = [each for each in delimiters if first and each.encode() in first[0]]
    if len(present) == 1:
        rows = list(islice(_rows(head, start, final, present[0]), 4))
        if rows and len(rows[0].filled) == len(rows[0].cells) > 2 and _agreeing(rows) == len(rows):
            return present[0], rows
    tables = {}
    for delimiter in delimiters:
        rows = list(islice(_rows(head, start, final, delimiter), _SAMPLE_ROWS))
        tables[delimiter] = rows if insisted and len(rows) < 3 else rows[_header_index(rows) :]
    if not final and not any(tables.values()):
        raise NeedMore
    best = max(tables, key=lambda delimiter: _merit(delimiter, tables[delimiter]))
    return best, tables[best]


def _merit(delimiter: str, rows: list[_Row]) -> tuple[float, int, bool]:
    width = len(rows[0].cells) if rows else 0
    if width != 1:
        return _agreeing(rows), width, False
    # One column fits any text. It wins only over a delimiter that few rows have, and its header does not.
    return 0 if set(rows[0].cells[0]) & set(_DELIMITERS) else _agreeing(rows) / 3, width, delimiter == ","


def _rows(head: bytes, start: int, final: bool, delimiter: str) -> Iterator[_Row]:
    """The rows that are not empty, and that the head holds whole."""
    position = start

    def lines() -> Iterator[str]:
        nonlocal position
        for line in _LINE.finditer(head, start):
            position = line.end()
            yield line[0].decode(errors="replace")

    row_start = start
    try:
        for cells in csv.reader(lines(), delimiter=delimiter, skipinitialspace=delimiter != " "):
            if position == len(head) and not final:
                return
            if any(map(str.strip, cells)):
                yield _Row(cells, row_start, position)
            row_start = position
    except csv.Error:  # a cell too long to be a name; the rows before it are sample enough
        return


def _header_index(rows: list[_Row]) -> int:
    """Skips titles and notes: the rows at the top that fill much less than the table's width."""
    if not rows:
        return 0
    widths = Counter(_used_width(row) for row in rows)
    width = max(widths, key=lambda each: (widths[each] * min(each, 3), each))
    for i, row in enumerate(rows):
        filled = len(row.filled)
        if row.cells[0].startswith("#") and filled < width or filled == 1 < width and row.cells[0].strip():
            continue
        if filled > max(2, width // 2) or filled >= width:
            return i
        following = next((later for later in rows[i + 1 :] if len(later.filled) > max(filled, width // 2)), None)
        if following is None or not _is_all_names(following):
            return i
    return 0


def _used_width(row: _Row) -> int:
    return max(n for n, cell in enumerate(row.cells, 1) if cell.strip())


def _is_all_names(row: _Row) -> bool:
    return not any(_NUMBER.fullmatch(cell) or _DATA.search(cell) for cell in row.filled)


def _holds_data(row: _Row) -> bool:
    return any(map(_DATA.search, row.filled)) or all(map(_NUMBER.fullmatch, row.filled))


def _agreeing(rows: list[_Row]) -> int:
    """How many rows the tokenizer would find to have the width of the first."""
    if not rows:
        return 0
    named, width = _used_width(rows[0]), len(rows[0].cells)
    return sum(named <= len(row.cells) and not any(row.cells[width:]) for row in rows)


def _looks_like_table(rows: list[_Row]) -> bool:
    if len(rows[0].cells) == 1:
        words = _ONE_NAME.fullmatch(rows[0].filled[0])
        return words is not None and (" " not in words[0] or all(" " not in row.cells[0] for row in rows[1:]))
    return 2 * _agreeing(rows) >= len(rows) or all(len(cell) < 40 for cell in rows[0].cells) and _is_all_names(rows[0])
