"""Adds partitions to a table as rows need them, without stopping its readers or the spans in flight."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from fastclick.postgres import targets
from fastclick.postgres.catalog import Partitioning, Relation, split_name
from fastclick.postgres.connection import Connection, literal, one, quote, transaction
from fastclick.postgres.targets import Target
from fastclick.postgres.windows import Clock
from fastclick.tables import Output, Rows

# Only a period with rows gets a partition, and only in this window, which bounds what a broken clock can cause.
YEARS_BACK, YEARS_AHEAD = 20, 1
# Each new partition holds several of the server's locks until its transaction ends.
PER_TRANSACTION = 32
MINUTE = 60_000_000

_OUTSIDE = (
    f"{{table}} gets no partition for times over {YEARS_BACK} years old or over {YEARS_AHEAD} ahead. If such records"
    " are right, create their partition and run `fastclick rejects --retry`"
)
_LONGEST_NAME = 63
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_FOREVER = 1 << 62

# The catalog shows bounds only as SQL text. A default partition and MINVALUE or MAXVALUE give NULL.
_RANGES = """
    SELECT c.oid::regclass::text, {start}, {end}
    FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid, pg_get_expr(relpartbound, 0) AS bounds
    WHERE inhparent = to_regclass({table}) ORDER BY 2 NULLS FIRST, 3 NULLS FIRST
"""
_BOUND = (
    "(extract(epoch FROM nullif(nullif(substring(bounds FROM '{word} \\(''([^'']*)''')::{type},"
    " 'infinity'), '-infinity')) * 1000000)::int8"
)


class Range(NamedTuple):
    """Times are microseconds since 1970: in UTC for a timestamptz, and on the wall clock for other types."""

    start: int
    end: int
    name: str


def ranges_of(connection: Connection, relation: Relation) -> list[Range]:
    """The partitions of a table that is partitioned by time, in order."""
    type = relation.column(relation.time_column or "").bare_type
    start, end = (_BOUND.format(word=word, type=type) for word in ("FROM", "TO"))
    with transaction(connection):
        connection.execute("SET LOCAL datestyle = ISO; SET LOCAL standard_conforming_strings = on")
        rows = connection.execute(_RANGES.format(start=start, end=end, table=literal(relation.name))).fetchall()
    return [
        Range(-_FOREVER if low is None else low, _FOREVER if high is None else high, name) for name, low, high in rows
    ]


def _microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def _sql(time: int) -> str:
    """Types without a zone ignore the offset."""
    return literal((_EPOCH + time * _MICROSECOND).isoformat())


class Partitions:
    """What one run knows of one table's partitions."""

    def __init__(self, connection: Connection, relation: Relation, how: Partitioning, notes: dict[str, None]) -> None:
        self.relation = relation
        self._notes = notes
        self._period = how.period
        kind = relation.column(how.column).type.kind
        self._zone = ZoneInfo(how.zone if kind == "timestamptz" else "UTC")
        self._clock = Clock(relation.name, (how.column,), (kind,), self._zone)
        self._learn(ranges_of(connection, relation))

    def lacking(self, output: Output, rows: Rows) -> NDArray[np.int64]:
        """The times among some rows that need a new partition, sorted."""
        times = self._times(output, rows)
        if len(times) < len(rows.records) and output.on_missing == "insert":
            self._notes[f"{self.relation.name} has no partition for rows with no {self.relation.time_column}"] = None
        if not len(times):
            return times
        low, high = np.searchsorted(self._starts, [times.min(), times.max()], side="right")
        if low == high and times.max() < self._ends[low]:
            return times[:0]
        times = self._uncovered(times)
        now, year = _microseconds(datetime.now(UTC)), 366 * 1440 * MINUTE
        allowed = (times >= now - YEARS_BACK * year) & (times <= now + YEARS_AHEAD * year)
        if not allowed.all():
            self._notes[_OUTSIDE.format(table=self.relation.name)] = None
        return np.sort(times[allowed])

    def around(self, output: Output, rows: Rows) -> str:
        """SQL, to follow a condition on `t`, that spares the planner the partitions where these rows' keys cannot be.

        It names whole partitions: a narrower range would make an index on the time seem better than the key's.
        """
        if self.relation.time_column not in output.key or not len(times := self._times(output, rows)):
            return ""
        column, ranges = quote(self.relation.time_column), self._ranges
        tests = []
        for sign, time in (">=", int(times.min())), ("<", int(times.max()) + MINUTE - 1):
            after = bisect_right(ranges, time, key=lambda each: each.start)
            if after and time < (own := ranges[after - 1]).end:
                with suppress(OverflowError):  # an open end
                    tests.append(f" AND t.{column} {sign} {_sql(own.start if sign == '>=' else own.end)}")
        return "".join(tests)

    def add(self, connection: Connection, target: Target, times: NDArray[np.int64]) -> None:
        while len(times):
            with transaction(connection):
                # Rival runs take turns here, and no span checks the stamp between a new partition and its entry there.
                targets.lock(connection, target)
                self._learn(ranges := ranges_of(connection, self.relation))
                wanted = zip(range(PER_TRANSACTION), self._gaps(ranges, self._uncovered(times)), strict=False)
                made = [gap._replace(name=self._attach(connection, gap)) for _, gap in wanted]
                targets.restamp(connection, target, added=[each.name for each in made])
            self._learn(sorted(ranges + made))
            times = self._uncovered(times)

    def _times(self, output: Output, rows: Rows) -> NDArray[np.int64]:
        """Those that some rows have, rounded down to the minute."""
        if all(column.name != self.relation.time_column for column in output.columns):
            return np.empty(0, np.int64)
        minutes, known = self._clock.readings(output, rows.columns)
        times: NDArray[np.int64] = minutes[known] * MINUTE
        return times

    def _learn(self, ranges: Sequence[Range]) -> None:
        self._ranges = ranges
        # `_ends[n]` is how far the first n ranges reach. Only a default partition overlaps others.
        self._starts = np.array([each.start for each in ranges], np.int64)
        self._ends = np.maximum.accumulate(np.array([-_FOREVER, *(each.end for each in ranges)], np.int64))

    def _uncovered(self, times: NDArray[np.int64]) -> NDArray[np.int64]:
        uncovered: NDArray[np.int64] = times[times >= self._ends[np.searchsorted(self._starts, times, side="right")]]
        return uncovered

    def _gaps(self, ranges: Sequence[Range], times: NDArray[np.int64]) -> Iterator[Range]:
        """The period of each time, less what partitions made by hand take of it."""
        while len(times):
            start, end, name = self._period_of(time := int(times[0]))
            after = bisect_right(ranges, time, key=lambda each: each.start)
            start = max(start, ranges[after - 1].end) if after else start
            end = min(end, ranges[after].start) if after < len(ranges) else end
            yield Range(start, end, name)
            times = times[np.searchsorted(times, end) :]

    def _period_of(self, time: int) -> Range:
        daily = self._period == "day"
        day = (_EPOCH + time * _MICROSECOND).astimezone(self._zone).date()
        following = day if daily else day.replace(day=1)
        end = -_FOREVER
        # Where clocks go back over midnight, a time can lie after the first midnight that ends its day.
        while end <= time:
            first = following
            following = first + timedelta(1) if daily else (first + timedelta(31)).replace(day=1)
            start, end = (
                _microseconds(datetime(d.year, d.month, d.day, tzinfo=self._zone)) for d in (first, following)
            )
        return Range(start, end, f"{first:%Y%m%d}" if daily else f"{first:%Y%m}")

    def _attach(self, connection: Connection, gap: Range) -> str:
        """PARTITION OF would need the whole table to itself. ATTACH conflicts with no reader or writer."""
        parent, name = self.relation.name, self._free_name(connection, gap.name)
        owner, tablespace = connection.execute(
            "SELECT relowner::regrole::text, (SELECT quote_ident(spcname) FROM pg_tablespace WHERE oid = reltablespace)"
            " FROM pg_class WHERE oid = to_regclass(%s)",
            [parent],
        ).fetchall()[0]
        connection.execute(
            f"CREATE TABLE {name} (LIKE {parent} INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED"
            f" INCLUDING STORAGE INCLUDING COMPRESSION){f' TABLESPACE {tablespace}' if tablespace else ''};"
            f" ALTER TABLE {parent} ATTACH PARTITION {name} FOR VALUES FROM ({_sql(gap.start)}) TO ({_sql(gap.end)});"
            f" ALTER TABLE {name} OWNER TO {owner}"
        )
        return name

    def _free_name(self, connection: Connection, period: str) -> str:
        schema, table = split_name(connection, self.relation.name)
        suffixes = (f"_{period}" + (f"_{number}" if number > 1 else "") for number in count(1))
        names = (
            quote(schema, table.encode()[: _LONGEST_NAME - len(suffix)].decode(errors="ignore") + suffix)
            for suffix in suffixes
        )
        return next(name for name in names if one(connection, "SELECT to_regclass(%s) IS NULL", [name]))
