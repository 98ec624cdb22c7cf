"""Rows as aligned text."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

from fastclick.cli.display import printable


def print_table(rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> None:
    """Numbers go to the right, and the last column may be as long as it likes."""
    values = [[row[name] for name in columns] for row in rows]
    lines = [list(columns), *([_text(value) for value in row] for row in values)]
    widths = [max(len(line[i]) for line in lines) for i in range(len(columns))]
    numeric = [any(isinstance(row[i], int | float | Decimal) for row in values) for i in range(len(columns))]
    for line in lines:
        cells = zip(line, widths, numeric, strict=True)
        print("  ".join(cell.rjust(width) if right else cell.ljust(width) for cell, width, right in cells).rstrip())


def as_json(value: object) -> str:
    """For `json.dumps(default=...)`."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value.isoformat() if isinstance(value, datetime) else str(value)


def _text(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:,.1f}"
        case Decimal():
            return f"{value:,f}"
        case datetime():
            return value.astimezone().strftime("%Y-%m-%d %H:%M:%S")
        case list():
            return ", ".join(map(_text, value))
        case dict():
            return " ".join(f"{name}={_text(item)}" for name, item in value.items())
    return printable(" ".join(str(value).split()))
