"""A job as plain data, with a job file's keys. `jobfile` expands the short forms, and pydantic checks the shapes."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from fastclick.errors import UsageError
from fastclick.options import OnConflict, OnMissing
from fastclick.tables import Combine

REST_COLUMN = "extra"

# Field -> the values that it may have, or None for any. Under the name `sql`, expressions that must be true.
Conditions = Mapping[str, Sequence[str] | None]
# A path from the top of a job file to one of its keys or items.
Place = tuple[str | int, ...]

_TEMPLATE_PART = re.compile(r"(\{\{|\}\}|\{[^{}]+\})")


class RuleError(UsageError):
    """A mistake that shows only once the input or the table is known. `place` is within the output."""

    def __init__(self, message: str, *place: str) -> None:
        super().__init__(message)
        self.place = place


class _Closed:
    __pydantic_config__ = {"extra": "forbid"}


@dataclass(frozen=True)
class Rule(_Closed):
    from_: Sequence[str] = ()
    text: str | None = None
    sql: str | None = None
    apply: Sequence[Mapping[str, str | None]] = ()  # each is one function and its argument
    values: Mapping[str, str | None] = field(default_factory=dict)
    type: str | None = None
    default: str | None = None
    required: bool = False
    rescue: bool = False
    combine: Combine | None = None
    join: str | None = None

    @property
    def calls(self) -> list[tuple[str, str | None]]:
        return [call for step in self.apply for call in step.items()]

    def sources(self, column: str) -> Sequence[str]:
        """What `from` names, which by default is the field with the column's name."""
        if self.text is not None or self.sql is not None or self.combine == "count":
            return ()
        return self.from_ or (column,)


@dataclass(frozen=True)
class OutputRules(_Closed):
    name: str
    columns: Mapping[str, Rule] = field(default_factory=dict)
    each: Rule | None = None
    where: Conditions = field(default_factory=dict)
    unless: Conditions = field(default_factory=dict)
    key: Sequence[str] = ()
    on_conflict: OnConflict | None = None
    on_missing: OnMissing | None = None
    newest: str | None = None
    parent: str | None = None
    rest: Literal["extra", "columns", "drop"] | None = None
    time: Sequence[str] = ()

    @property
    def each_path(self) -> str | None:
        """The path that `each` names, unless it computes a list."""
        return self.each.from_[0] if self.each and self.each.from_ and not self.each.apply else None

    @property
    def sums(self) -> bool:
        return any(rule.combine for rule in self.columns.values())


@dataclass(frozen=True)
class Match(_Closed):
    """What chooses a built-in job: the kind of format, or fields, of which each entry lists alternatives."""

    format: Literal["access_log"] | None = None
    fields: Sequence[Sequence[str]] = ()


@dataclass(frozen=True)
class Operator(_Closed):
    """How to tell a bot from a client that only claims its name."""

    domains: Sequence[str] = ()
    ranges: Sequence[str] = ()  # networks, or files that list them


@dataclass(frozen=True)
class Job(_Closed):
    outputs: Sequence[OutputRules]
    read: Mapping[str, str] = field(default_factory=dict)
    zone: str | None = None
    keep_raw: bool = True
    needs: Sequence[str] = ()
    match: Match | None = None
    bots: Mapping[str, Operator] = field(default_factory=dict)


def template_parts(template: str) -> list[tuple[bool, str]]:
    """Splits a template into (is a field, its name or the literal text). Doubled braces stand for themselves."""
    parts = []
    for position, part in enumerate(_TEMPLATE_PART.split(template)):
        if position % 2 == 0:
            parts.append((False, part))
        else:
            parts.append((False, part[0]) if part in ("{{", "}}") else (True, part[1:-1]))
    return [part for part in parts if part[1]]


def suggest(name: str, valid: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest valid one, or a short list of all."""
    names = {each.lower(): each for each in valid}
    if nearest := difflib.get_close_matches(name.lower(), names, 1, 0.5):
        return f"; did you mean {names[nearest[0]]!r}?"
    return f"; expected one of: {', '.join(names.values())}" if 0 < len(names) <= 16 else ""
