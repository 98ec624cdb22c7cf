"""Windows of time over an output's `time` columns: a timestamp, or a date, or a date and an hour."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, UTC, datetime, time, timedelta
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fastclick.errors import UsageError
from fastclick.jobs.frame import valid
from fastclick.postgres.connection import literal, quote
from fastclick.tables import Output

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MINUTE = timedelta(minutes=1)
_SHAPES = {("timestamptz",), ("timestamp",), ("date",), ("date", "int2"), ("date", "int4"), ("date", "int8")}
# Minutes that datetime can hold in any zone.
_EARLIEST, _LATEST = -1_035_590_000, 4_223_360_000


def parse_moment(flag: str, text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise UsageError(f"{flag} expects a date or time such as 2024-03-05 or 2024-03-05T14:00: {text!r}") from None
    if moment.tzinfo and not MINYEAR < moment.year < MAXYEAR:  # it could leave the calendar in another zone
        raise UsageError(f"{flag} takes an offset only in the years 2 to 9998: {text!r}")
    return moment


@dataclass(frozen=True)
class Clock:
    """A *reading* is what the columns show, in minutes since 1970: UTC for a timestamptz, else the wall clock."""

    table: str
    names: tuple[str, ...]
    kinds: tuple[str, ...]
    zone: ZoneInfo

    @classmethod
    def of(cls, output: Output, kinds: dict[str, str] | None = None) -> Self | None:
        """`kinds` are those of the table's columns, if they may differ from the output's. None if it has no time."""
        kinds = kinds or {column.name: column.type.kind for column in output.columns}
        shape = tuple(kinds.get(name, "") for name in output.time)
        return cls(output.table, output.time, shape, ZoneInfo(output.zone)) if shape in _SHAPES else None

    def local(self, moment: datetime) -> datetime:
        """A moment with no zone is in the job's."""
        return moment.astimezone(self.zone) if moment.tzinfo else moment.replace(tzinfo=self.zone)

    def window(self, start: datetime | None, end: datetime | None) -> str:
        """SQL for the rows from `start` up to, but not including, `end`."""
        bounds = [self._bound(sign, self.local(moment)) for sign, moment in ((">=", start), ("<", end)) if moment]
        return " AND ".join(bounds) or "true"

    def reading(self, moment: datetime) -> int:
        local = self.local(moment)
        return ((local if self.kinds[0] == "timestamptz" else local.replace(tzinfo=UTC)) - _EPOCH) // _MINUTE

    def utc_minute(self, reading: int) -> int:
        if self.kinds[0] == "timestamptz" or not _EARLIEST < reading < _LATEST:
            return reading
        return ((_EPOCH + reading * _MINUTE).replace(tzinfo=self.zone) - _EPOCH) // _MINUTE

    def readings(self, output: Output, columns: Sequence[pa.Array]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """Each row's reading, and whether it has one."""
        by_name = {column.name: array for column, array in zip(output.columns, columns, strict=True)}
        first, *hour = (by_name[name] for name in self.names)
        minutes = _integers(first) * 1440 if self.kinds[0] == "date" else _integers(first) // 60_000_000
        known = valid(first)
        if hour:
            minutes, known = minutes + 60 * _integers(hour[0]), known & valid(hour[0])
        return minutes, known

    def _bound(self, sign: str, moment: datetime) -> str:
        first, *hour = map(quote, self.names)
        if self.kinds[0] != "date":
            return (
                f"{first} {sign} {literal(moment if self.kinds[0] == 'timestamptz' else moment.replace(tzinfo=None))}"
            )
        if moment.time() != time(moment.hour if hour else 0):
            unit = "hour" if hour else "day"
            raise UsageError(
                f"{self.table} counts by the {unit} in {self.zone}, and cannot be cut at {moment:%H:%M:%S}"
            )
        if not moment.hour:
            return f"{first} {sign} {literal(moment.date())}"
        return f"({first}, {hour[0]}) {sign} ({literal(moment.date())}, {moment.hour})"


def _integers(array: pa.Array) -> NDArray[np.int64]:
    if not len(array):
        return np.empty(0, np.int64)
    values = np.frombuffer(array.buffers()[1], f"i{array.type.byte_width}", array.offset + len(array))
    return values[array.offset :].astype(np.int64, copy=False)
