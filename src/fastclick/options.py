"""What the user asked for, as plain data. The commands and the Python API both build these."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import timedelta
from typing import Any, Literal, get_args

from fastclick.errors import FastclickError, UsageError

OnConflict = Literal["update", "replace", "skip", "reject"]
OnMissing = Literal["insert", "reject"]
Period = Literal["day", "month"]

MOST_WORKERS = 64


class JobText(str):
    """The path of a job file, with its content, for a machine that lacks the file."""

    content: bytes


@dataclass(frozen=True)
class Reading:
    """How bytes become records. None means: detect it, or take the job's, or the default."""

    format: str | None = None
    record: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    timezone: str | None = None
    time_format: str | None = None


@dataclass(frozen=True)
class Rules:
    """How records become rows: a job, and the flags that adjust it."""

    job: str | None = None
    table: str | None = None
    map: Mapping[str, str] = field(default_factory=dict)
    set: Mapping[str, str] = field(default_factory=dict)
    type: Mapping[str, str] = field(default_factory=dict)
    where: Sequence[str] = ()
    key: Sequence[str] = ()
    on_conflict: OnConflict | None = None
    on_missing: OnMissing | None = None
    newest: str | None = None


@dataclass(frozen=True)
class Running:
    """How a load uses the server."""

    workers: int | None = None
    max_rate: float | None = None
    max_rejects: int | str | None = None
    reload: bool = False
    allow_duplicates: bool = False
    atomic: bool = False
    dry_run: bool = False
    partition_by: Period | None = None
    defer_indexes: bool = False
    archive: str | os.PathLike[str] | None = None
    closed_after: str | None = None
    cluster: str | None = None  # the address of a Dask scheduler


@dataclass(frozen=True)
class Options:
    reading: Reading = Reading()
    rules: Rules = field(default_factory=Rules)
    running: Running = Running()

    @classmethod
    def of(cls, **given: Any) -> Options:
        """Sorts keyword arguments, named as the flags are, into their groups, and checks each. None means not given."""
        given = {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in given.items()}
        if isinstance(given.get("key"), str):
            given["key"] = [name.strip() for name in given["key"].split(",")]
        if isinstance(given.get("where"), str):
            given["where"] = [given["where"]]

        def take(group: Any) -> Any:
            taken = {each.name: given.pop(each.name, None) for each in fields(group)}
            return group(**{name: _checked(name, value) for name, value in taken.items() if value is not None})

        options = cls(take(Reading), take(Rules), take(Running))
        if given:
            raise UsageError(f"unknown option: {', '.join(given)}")
        if options.running.allow_duplicates and not options.running.reload:
            raise UsageError("--allow-duplicates goes with --reload")
        return options

    def refuse(self, names: Sequence[str], why: str) -> None:
        """Raises if any of these running options was given, since it would be ignored."""
        for name in names:
            if getattr(self.running, name) is not getattr(Running, name):
                raise UsageError(f"{_flag(name)} {why}")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _is_text(value: object) -> bool:
    # An empty one is most often a shell variable that was never set.
    return isinstance(value, str) and value != ""


def _is_pairs(value: object, is_value: Callable[[object], bool]) -> bool:
    return isinstance(value, Mapping) and all(_is_text(name) and is_value(each) for name, each in value.items())


Expectation = tuple[str, Callable[[Any], bool]]


def _one_of(choices: object) -> Expectation:
    return "one of " + ", ".join(get_args(choices)), get_args(choices).__contains__


_TEXT: Expectation = "a string that is not empty", _is_text
_EXPECTED: dict[str, Expectation] = {
    **dict.fromkeys(("map", "type"), ("names, each with a string that is not empty", lambda v: _is_pairs(v, _is_text))),
    "set": ("names, each with a string", lambda v: _is_pairs(v, lambda each: isinstance(each, str))),
    **dict.fromkeys(
        ("where", "key"),
        ("one or more strings that are not empty", lambda v: isinstance(v, list | tuple) and all(map(_is_text, v))),
    ),
    "on_conflict": _one_of(OnConflict),
    "on_missing": _one_of(OnMissing),
    "partition_by": _one_of(Period),
    "workers": (f"a whole number from 1 to {MOST_WORKERS}", lambda v: type(v) is int and 1 <= v <= MOST_WORKERS),
    "max_rate": ("a number from 1 to 10^12", lambda v: isinstance(v, int | float) and 1 <= v <= 1e12),
    "max_rejects": ("a count or a share", lambda v: isinstance(v, int | str)),
    **dict.fromkeys(
        ("reload", "allow_duplicates", "atomic", "dry_run", "defer_indexes"),
        ("True or False", lambda v: isinstance(v, bool)),
    ),
}


def _checked(name: str, value: object) -> object:
    expected, fits = _EXPECTED.get(name, _TEXT)
    if not fits(value):
        raise UsageError(f"{_flag(name)} expects {expected}, and got {value!r}")
    if name not in ("job", "archive"):  # a path may hold any bytes
        try:
            json.dumps(value, ensure_ascii=False, default=dict).encode()
        except UnicodeError:
            raise UsageError(f"{_flag(name)} expects UTF-8, and got {value!r}") from None
    return value


@dataclass(frozen=True)
class RejectLimit:
    """`--max-rejects`: a count, or a share of the records."""

    amount: float
    relative: bool

    @classmethod
    def parse(cls, given: int | str) -> RejectLimit:
        text = str(given)
        if not re.fullmatch(r"\d+|\d+(\.\d+)?%", text):
            raise UsageError(f"--max-rejects expects a count such as 100 or a share such as 0.5%, and got {text!r}")
        return cls(float(text.removesuffix("%")), text.endswith("%"))

    def most(self, records: int, share_read: float | None = 1.0) -> int | None:
        """The most rejects allowed so far. Before the end, a share is of twice the records expected in all."""
        if not self.relative:
            return int(self.amount)
        if not share_read:
            return None
        return int(self.amount * (records if share_read >= 1 else 2 * records / share_read) / 100 + 1e-9)

    def check(self, rejected: int, records: int, share_read: float | None = 1.0) -> None:
        most = self.most(records, share_read)
        if most is not None and rejected > most:
            raise FastclickError(f"{rejected:,} records were rejected, and --max-rejects allows {most:,}")


def parse_age(flag: str, given: str) -> timedelta:
    units = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
    if not (match := re.fullmatch(r"(\d{1,6})([smhdw])", given)):
        raise UsageError(f"{flag} expects an age such as 45m, 26h or 90d, and got {given!r}")
    return timedelta(**{units[match[2]]: int(match[1])})


def number_setting(variable: str, default: float, least: int = 0) -> float:
    """An environment variable's number."""
    given = os.environ.get(variable)
    if given and not (re.fullmatch(r"\d{1,12}(\.\d+)?", given) and float(given) >= least):
        raise UsageError(f"{variable} expects a number of {least} or more, and is {given!r}")
    return float(given) if given else default
