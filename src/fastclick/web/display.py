"""Numbers and times as the page writes them."""

from datetime import UTC, datetime
from decimal import Decimal

Number = int | float | Decimal


def count_text(number: Number, noun: str = "") -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}" if noun else f"{number:,.0f}"


def money_text(number: Number) -> str:
    return f"{number:,.2f}"


def short_text(number: Number, units: tuple[str, ...] = ("", "k", "M", "G", "T")) -> str:
    """Three significant digits."""
    scaled, step = float(number), 0
    while abs(scaled) >= 999.5 and step < len(units) - 1:
        scaled, step = scaled / 1000, step + 1
    return f"{scaled:.3g}{units[step]}"


def size_text(size: Number) -> str:
    return short_text(size, (" bytes", " kB", " MB", " GB", " TB", " PB"))


def span_text(seconds: float) -> str:
    for unit, length in ("d", 86400), ("h", 3600), ("min", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.{0 if seconds >= 10 else 1}f} s"


def relative_text(moment: datetime) -> str:
    seconds = (moment - datetime.now(UTC)).total_seconds()
    if abs(seconds) < 10:
        return "just now" if seconds < 0 else "in a moment"
    return f"{span_text(-seconds)} ago" if seconds < 0 else f"in {span_text(seconds)}"


def clipped_text(raw: bytes, most: int = 500) -> str:
    return raw[:most].decode(errors="replace") + ("…" if len(raw) > most else "")
