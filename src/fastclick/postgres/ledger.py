"""The files of the ledger: how they are looked up, and how a span moves them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from fastclick.formats import field_key
from fastclick.postgres.connection import STALE, Connection, literal, storable

STARTS = "starts"  # in a reject's options: the offset from which each entry was being loaded


@dataclass(frozen=True)
class Entry:
    """A row of fastclick.files, which explains the fields."""

    id: str
    target: int
    settings: str
    head: bytes
    sibling: int
    opening: bytes
    encoding: str | None
    path: str
    rules: str
    sequel: bytes = b""
    done: int = 0
    digest: bytes = b""
    line_marks: bytes = b""
    ladder: bytes = b""
    ends: bytes = b""
    open_tail: bool = False
    complete: bool = False
    reloading: bool = False


class Keys(NamedTuple):
    """What a file is looked up by."""

    head: bytes
    sequel: bytes
    opening: bytes
    path: str


class Move(NamedTuple):
    """An entry's step in one span, with the records that the step adds."""

    before: Entry | None
    after: Entry
    records: int = 0
    restart: bool = False  # from the first byte: its counts and sightings start anew


class Sighting(NamedTuple):
    file: str
    place: bytes
    request: bytes
    signature: str
    tables: int
    other_rules: bool


class Seen(NamedTuple):
    tables: list[str]
    other_rules: bool


class StoredReject(NamedTuple):
    target: int
    file: str | None
    path: str
    line: int
    byte_offset: int
    reason: str
    raw: bytes | None
    context: bytes | None
    cause: str
    open_tail: bool
    options: str


_FIELDS = [field.name for field in fields(Entry)]


def settings_of(constants: Mapping[str, str]) -> str:
    """History is kept apart for each set of --set values."""
    return json.dumps({field_key(name): str(value) for name, value in constants.items()}, sort_keys=True)


def find_seen(connection: Connection, request: bytes, signatures: Sequence[str]) -> dict[str, Seen]:
    """The signatures of files that need no reading, provided that the history of their tables still holds."""
    rows = connection.execute(
        "SELECT signature, array_agg(DISTINCT t.name), bool_or(other_rules) FROM fastclick.sightings s"
        " JOIN fastclick.files f ON f.id = s.file JOIN fastclick.targets t ON t.id = f.target"
        " WHERE signature = ANY (%s::text[]) AND request = %s GROUP BY 1 HAVING count(DISTINCT t.id) >= max(tables)",
        [list(signatures), request],
    )
    return {signature: Seen(tables, other_rules) for signature, tables, other_rules in rows}


def find_entries(connection: Connection, settings: str, files: Sequence[Keys]) -> list[Entry]:
    """Every entry that may describe one of some files, in any table, and the last sibling of each head.

    Any number of contents may share their head, so those that are known to differ soon after it are left out.
    """
    rows = connection.execute(
        f"SELECT id::text, {', '.join(_FIELDS[1:])} FROM fastclick.files WHERE settings = %(settings)s"
        " AND (sequel = ANY (%(heads)b::bytea[] || %(sequels)b::bytea[]) OR head = ANY (%(short)b::bytea[])"
        " OR opening = ANY (%(openings)b::bytea[]) OR path = ANY (%(paths)s::text[]) OR id = ANY (ARRAY ("
        "SELECT (SELECT id FROM fastclick.files WHERE (head, target, settings) = (h, t.id, %(settings)s)"
        " ORDER BY sibling DESC LIMIT 1) FROM unnest(%(heads)b::bytea[]) AS h, fastclick.targets t"
        " WHERE EXISTS (SELECT FROM fastclick.files WHERE head = h OFFSET 0))))",
        {
            "settings": settings,
            "heads": list({file.head for file in files}),
            "sequels": [file.sequel for file in files],
            "short": [file.head for file in files if file.sequel == file.head],
            "openings": [file.opening for file in files],
            "paths": [file.path for file in files],
        },
    )
    return [Entry(*row) for row in rows]


def find_twins(connection: Connection, entry: str) -> list[tuple[str, str, int]]:
    """The table, id and progress of each entry that another table has for the same content."""
    return connection.execute(
        "SELECT t.name, f.id::text, f.done FROM fastclick.files own JOIN fastclick.files f USING (head, settings)"
        " JOIN fastclick.targets t ON t.id = f.target WHERE own.id = %s AND f.target <> own.target"
        " AND f.digest = own.digest",
        [entry],
    ).fetchall()


def tables_knowing(connection: Connection, entry: str) -> set[str]:
    """The tables that have any history of a content that starts like an entry's."""
    rows = connection.execute(
        "SELECT t.name FROM fastclick.files own JOIN fastclick.files f USING (head, settings)"
        " JOIN fastclick.targets t ON t.id = f.target WHERE own.id = %s",
        [entry],
    )
    return {name for (name,) in rows}


def latest_at(connection: Connection, settings: str, path: str) -> list[str]:
    """For each table, the entry that was last loaded from a path."""
    rows = connection.execute(
        "SELECT DISTINCT ON (target) id::text FROM fastclick.files WHERE settings = %s AND path = %s"
        " ORDER BY target, loaded_at DESC",
        [settings, path],
    )
    return [id for (id,) in rows]


def end_reload(connection: Connection, targets: Sequence[int], settings: str) -> None:
    connection.execute(
        "UPDATE fastclick.files SET reloading = false"
        " WHERE reloading AND complete AND target = ANY (%s::int[]) AND settings = %s",
        [list(targets), settings],
    )


def move_statements(moves: Sequence[Move], run: int) -> list[str]:
    """SQL that fails unless each entry is exactly where the span found it."""
    statements = []
    names = [*_FIELDS, "records", "run"]
    rows = [{**vars(m.after), "records": m.records, "run": run} for m in moves]
    if new := [row for row, move in zip(rows, moves, strict=True) if move.before is None]:
        statements.append(
            f"WITH moved AS (INSERT INTO fastclick.files ({', '.join(names)}) SELECT {', '.join(names)}"
            f" FROM json_populate_recordset(NULL::fastclick.files, {_json(new)}) ON CONFLICT DO NOTHING RETURNING 1)"
            f" SELECT fastclick.expect(count(*) = {len(new)}, '{STALE}') FROM moved"
        )
    for row, (before, after, _, restart) in zip(rows, moves, strict=True):
        if before is None:
            continue
        changed = [name for name in _FIELDS if getattr(before, name) != getattr(after, name)]
        sets = [f"{name} = {literal(row[name])}" for name in [*changed, "run"]]
        sets.append(f"records = {0 if restart else 'records'} + {row['records']}")
        statements.append(
            f"WITH moved AS (UPDATE fastclick.files SET {', '.join(sets)}, loaded_at = now() WHERE id = '{after.id}'"
            f" AND done = {before.done} AND digest = {literal(before.digest)} AND reloading = {before.reloading}"
            f" RETURNING 1) SELECT fastclick.expect(count(*) = 1, '{STALE}') FROM moved"
        )
        if restart:
            statements.append(f"DELETE FROM fastclick.sightings WHERE file = '{after.id}'")
    return statements


def sighting_statement(sightings: Iterable[Sighting]) -> str:
    rows = {(each.file, each.place): each._asdict() for each in sightings}
    return (
        f"INSERT INTO fastclick.sightings SELECT s.*"
        f" FROM json_populate_recordset(NULL::fastclick.sightings, {_json(list(rows.values()))}) s"
        " WHERE EXISTS (SELECT FROM fastclick.files WHERE id = s.file) ON CONFLICT (file, place) DO UPDATE"
        " SET signature = excluded.signature, tables = excluded.tables, other_rules = excluded.other_rules"
    )


def store_sightings(connection: Connection, sightings: Iterable[Sighting]) -> None:
    connection.execute(sighting_statement(sightings))


def store_rejects(connection: Connection, run: int, rejects: Sequence[StoredReject]) -> None:
    columns = ", ".join(StoredReject._fields)
    with connection.cursor().copy(f"COPY fastclick.rejects (run, {columns}) FROM STDIN") as copy:
        for reject in rejects:
            reason, cause = storable(connection, reject.reason), storable(connection, reject.cause)
            copy.write_row((run, *reject._replace(reason=reason, cause=cause)))


def retried_statement(ids: Sequence[int]) -> str:
    """SQL that removes rejects, and fails if a rival retry has taken any of them."""
    return (
        f"WITH gone AS (DELETE FROM fastclick.rejects WHERE id = ANY ({literal(list(ids))}::bigint[]) RETURNING 1)"
        f" SELECT fastclick.expect(count(*) = {len(ids)}, '{STALE}') FROM gone"
    )


def find_rejects(connection: Connection, files: Sequence[str], first: int, last: int) -> list[tuple[int, int]]:
    """The ids and offsets of some files' rejects between two offsets."""
    return connection.execute(
        "SELECT id, byte_offset FROM fastclick.rejects WHERE file = ANY (%s::uuid[]) AND byte_offset BETWEEN %s AND %s",
        [list(files), first, last],
    ).fetchall()


def drop_rejects(connection: Connection, files: Sequence[str], offset: int) -> set[str]:
    """Forgets the rejects from an offset on, which is being read again. Returns the entries that lacked them."""
    gone = connection.execute(
        "WITH gone AS (DELETE FROM fastclick.rejects WHERE file = ANY (%s::uuid[]) AND byte_offset >= %s"
        f" RETURNING options) SELECT DISTINCT (options -> '{STARTS}')::jsonb FROM gone",
        [list(files), offset],
    )
    return {entry for (starts,) in gone for entry in starts or files}


def _json(rows: list[dict[str, Any]]) -> str:
    return literal(json.dumps(rows, ensure_ascii=False, default=lambda value: "\\x" + value.hex()))
