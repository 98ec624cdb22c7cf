"""What a logged value means: which standard fields it fills, or else the name that it keeps."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from fastclick._core import STANDARD_FIELDS
from fastclick.formats.format import field_key

Role = Literal[
    "text", "size", "time", "end_time", "client", "client_and_port", "host_and_port", "request", "proxy_request",
    "uri", "url", "query", "duration", "duration_part",
]  # fmt: skip


class Unit(NamedTuple):
    """Powers of ten that lead to milliseconds: for most numbers, and for whole ones of at least `whole_from`."""

    power: int
    whole_power: int
    whole_from: int = 0


SECONDS = Unit(3, 3)
MILLISECONDS = Unit(0, 0)
MICROSECONDS = Unit(-3, -3)
NANOSECONDS = Unit(-6, -6)

APACHE_TIME = "%d/%b/%Y:%T %z"
CLOCKS = ("%T", "%T.%f", "%T.%f%z", "%T%z", "%R")

# The parts of a time that each strptime code gives.
_TIME_PARTS = {
    "year": "YyFDs", "month": "mbBhjFDs", "day": "dejFDs", "hour": "HkIlTRs", "minute": "MTRs", "second": "STs",
    "fraction": "f", "zone": "zZs", "half": "p",
}  # fmt: skip
_FILLS: dict[Role, tuple[str, ...]] = {
    "client": ("client",),
    "client_and_port": ("client",),
    "host_and_port": ("host",),
    "request": ("method", "path", "query", "protocol"),
    "proxy_request": ("method", "path", "query", "protocol", "host"),
    "uri": ("path",),
    "url": ("path", "host"),
    "query": ("query",),
    "duration": ("duration_ms",),
}


@dataclass(frozen=True)
class Meaning:
    role: Role = "text"
    name: str = ""  # the field that holds the value as it was logged; a standard field's name fills that field
    spare: str = ""  # its name instead, where another value fills the same standard fields
    rank: int = 0  # among such rivals the lowest wins, and then the first
    unit: Unit = MILLISECONDS
    formats: tuple[str, ...] = ()  # of a time, as alternatives; with none, any usual spelling

    def fills(self) -> set[str]:
        if self.role == "time":
            codes = re.findall(r"%\d?(.)", self.formats[0] if self.formats else "%s")
            return {part for part, letters in _TIME_PARTS.items() if any(code in letters for code in codes)}
        return {*_FILLS.get(self.role, ()), *([self.name] if self.name in STANDARD_FIELDS else [])}


def other(name: str) -> Meaning:
    """A value that fills no standard field, even if it is called like one."""
    return Meaning(name=f"{name}_2" if field_key(name) in _STANDARD_KEYS else name)


def settle(meanings: Sequence[Meaning]) -> list[Meaning]:
    """Gives each standard field to one value, and a name of its own to every other value."""
    settled = list(meanings)
    filled: set[str] = set()
    for i in sorted(range(len(meanings)), key=lambda i: meanings[i].rank):
        fills = meanings[i].fills()
        if fills & filled:
            settled[i] = other(meanings[i].spare or meanings[i].name or meanings[i].role)
        else:
            filled |= fills
    names = distinct_names([meaning.name for meaning in settled])
    settled = [replace(meaning, name=name) for meaning, name in zip(settled, names, strict=True)]
    if sum(meaning.role == "time" for meaning in settled) == 1:
        # The reader of the usual spellings has a fast path for this one.
        return [replace(each, formats=()) if each.formats == (APACHE_TIME,) else each for each in settled]
    return settled


def distinct_names(names: Sequence[str]) -> list[str]:
    """Numbers the repeats of a name, from `name_2`. Empty names stay empty."""
    taken = {field_key(name) for name in names}
    counts: dict[str, int] = {}
    distinct = []
    for name in names:
        key = field_key(name)
        if name and key in counts:
            while key == field_key(name) or key in taken:
                counts[field_key(name)] += 1
                key = field_key(f"{name}_{counts[field_key(name)]}")
            taken.add(key)
            distinct.append(f"{name}_{counts[field_key(name)]}")
        else:
            counts[key] = 1
            distinct.append(name)
    return distinct


def snake_case(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name).strip("_").lower()


_STANDARD_KEYS = {field_key(name) for name in STANDARD_FIELDS}
