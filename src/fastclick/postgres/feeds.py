"""Which times each source has added rows for, so that `rebuild` knows the files that a window needs."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastclick.postgres.connection import Connection, literal
from fastclick.postgres.windows import Clock
from fastclick.tables import Output

Range = tuple[int, int]  # of minutes since 1970, UTC; the end is excluded

# A block's times are kept as a few ranges, so that one stray timestamp does not make a file feed decades.
MOST_RANGES = 16
SMALLEST_GAP = 60


class Feed(NamedTuple):
    target: int
    settings: str
    file: str | None  # none for a pipe
    path: str
    ranges: list[Range]


class StoredFeed(NamedTuple):
    id: int
    settings: str
    file: str | None
    path: str
    first: int
    last: int


def ranges_of(output: Output, columns: Sequence[pa.Array]) -> list[Range]:
    """Ranges that cover the times of some rows; none for an output that cannot be rebuilt."""
    if output.mode == "merge" or (clock := Clock.of(output)) is None:
        return []
    readings, known = clock.readings(output, columns)
    readings = readings if known.all() else readings[known]
    if not len(readings):
        return []
    starts, ends = [readings.min()], [readings.max()]
    if ends[0] - starts[0] > SMALLEST_GAP:
        readings = np.sort(readings)
        gaps = np.diff(readings)
        wide = np.flatnonzero(gaps > SMALLEST_GAP)
        cuts = np.sort(wide[np.argsort(gaps[wide])[1 - MOST_RANGES :]])
        starts, ends = [*starts, *readings[cuts + 1]], [*readings[cuts], *ends]
    return [(clock.utc_minute(int(a)), clock.utc_minute(int(b)) + 1) for a, b in zip(starts, ends, strict=True)]


def add_statement(feeds: Iterable[Feed], run: int) -> str:
    rows = [
        {**feed._asdict(), "source": feed.file or f"run {run}", "low": low, "high": max(high, low + 1)}
        for feed in feeds
        for low, high in feed.ranges
    ]
    return (
        "INSERT INTO fastclick.feeds AS f (target, source, settings, file, path, minutes)"
        " SELECT target, source, min(settings), min(file)::uuid, min(path), range_agg(int8range(low, high))"
        f" FROM json_to_recordset({literal(json.dumps(rows, ensure_ascii=False))})"
        " AS r(target int, source text, settings text, file text, path text, low bigint, high bigint)"
        " WHERE file IS NULL OR EXISTS (SELECT FROM fastclick.files WHERE id = file::uuid) GROUP BY 1, 2"
        " ON CONFLICT (target, source) DO UPDATE SET minutes = f.minutes + excluded.minutes, path = excluded.path"
    )


def find(connection: Connection, target: int, window: Range) -> list[StoredFeed]:
    rows = connection.execute(
        "SELECT id, settings, file::text, path, lower(minutes), upper(minutes) - 1 FROM fastclick.feeds"
        " WHERE target = %s AND minutes && int8range(%s, %s) ORDER BY id",
        [target, *window],
    )
    return [StoredFeed(*row) for row in rows]


def clear(connection: Connection, ids: Sequence[int], window: Range) -> None:
    connection.execute(
        "UPDATE fastclick.feeds SET minutes = minutes - int8multirange(int8range(%s, %s))"
        " WHERE id = ANY (%s::bigint[])",
        [*window, list(ids)],
    )


def hand_over(connection: Connection, old: str, new: str) -> None:
    """A corrected file answers for the rows of the one that it replaces."""
    connection.execute(
        "WITH old AS (DELETE FROM fastclick.feeds WHERE file = %(old)s RETURNING *)"
        " INSERT INTO fastclick.feeds AS f (target, source, settings, file, path, minutes)"
        " SELECT target, %(new)s, settings, %(new)s, path, minutes FROM old"
        " ON CONFLICT (target, source) DO UPDATE SET minutes = f.minutes + excluded.minutes",
        {"old": old, "new": new},
    )
