"""What the user asked for, as plain data. The commands and the Python API both build these."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import timedelta
from typing import Any, Literal

from fastclick.errors import UsageError

OnConflict = Literal["update", "replace", "skip", "reject"]
OnMissing = Literal["insert", "reject"]
Period = Literal["day", "month"]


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
    def of(cls, **given: Any) -> "Options":
        """Sorts keyword arguments, named as the flags are, into their groups."""
        if isinstance(given.get("key"), str):
            given["key"] = [name.strip() for name in given["key"].split(",")]
        if isinstance(given.get("where"), str):
            given["where"] = [given["where"]]
        if given.get("job") is not None:
            given["job"] = str(given["job"])

        def take(group: Any) -> Any:
            taken = {each.name: given.pop(each.name, None) for each in fields(group)}
            return group(**{name: value for name, value in taken.items() if value is not None})

        options = cls(take(Reading), take(Rules), take(Running))
        if given:
            raise UsageError(f"unknown option: {', '.join(given)}")
        return options


@dataclass(frozen=True)
class RejectLimit:
    """`--max-rejects`: a count, or a share of the records."""

    amount: float
    relative: bool

    @classmethod
    def parse(cls, given: int | str) -> "RejectLimit":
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


def parse_age(flag: str, given: str) -> timedelta:
    units = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
    if not (match := re.fullmatch(r"(\d{1,6})([smhdw])", given)):
        raise UsageError(f"{flag} expects an age such as 45m, 26h or 90d, and got {given!r}")
    return timedelta(**{units[match[2]]: int(match[1])})
