"""Deletes a table's expired rows, and the ledger's old rejects and runs. Every step can be repeated."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from fastclick.postgres import feeds, partitions, targets
from fastclick.postgres.catalog import FAMILY, Relation
from fastclick.postgres.connection import Connection, literal, one, quote, transaction
from fastclick.postgres.targets import Target
from fastclick.postgres.windows import Clock

# A batch covers this many pages, about 16 MB. It reads them by position, so that it needs no index on the time.
BATCH_PAGES = 2000
FEWEST_PAGES = 16
# While we wait for a whole table, its readers queue behind us. So we soon give way, and try again.
BRIEFLY = "SET LOCAL lock_timeout = '500ms'"
UNHURRIED = "SET LOCAL statement_timeout = 0"
_BEGINNING = -(1 << 40)  # in minutes


class Child(NamedTuple):
    table: str
    key: Sequence[tuple[str, str]]  # its columns, each with the parent's


@dataclass(frozen=True)
class Aging:
    """The rows of one table that retention is asked about."""

    relation: Relation
    clock: Clock
    chosen: str  # an SQL condition, from --set
    children: Sequence[Child]

    def before(self, moment: datetime) -> str:
        return f"{self.clock.window(None, moment)} AND {self.chosen}"


def expired_partitions(connection: Connection, aging: Aging, cutoff: datetime) -> list[str]:
    """The partitions that hold nothing else, if this role may drop them and nothing hangs on their rows."""
    relation = aging.relation
    if relation.time_column != aging.clock.names[0] or aging.chosen != "true" or aging.children:
        return []
    end = aging.clock.reading(cutoff) * partitions.MINUTE
    names = [each.name for each in partitions.ranges_of(connection, relation) if each.end <= end]
    rows = connection.execute(
        "SELECT name FROM unnest(%s::text[]) AS name JOIN pg_class c ON c.oid = to_regclass(name)"
        " WHERE relkind = 'r' AND pg_has_role(relowner, 'USAGE') AND NOT EXISTS"
        " (SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid AND deptype = 'n'"
        "  AND NOT EXISTS (SELECT FROM pg_constraint WHERE oid = objid AND conrelid = c.oid))"
        " AND NOT EXISTS (SELECT FROM pg_constraint WHERE confrelid = c.oid)",
        [names],
    )
    return [name for (name,) in rows]


def drop_partition(connection: Connection, target: Target, name: str) -> int:
    """Returns the number of its rows, which are counted before anyone has to wait."""
    with transaction(connection):
        if one(connection, "SELECT to_regclass(%s) IS NULL", [name]):
            return 0
        rows = count(connection, name, "true")
    with transaction(connection):
        connection.execute(f"{BRIEFLY}; LOCK TABLE ONLY {target.name}")
        targets.restamp(connection, target, dropping=[name])
        connection.execute(f"DROP TABLE {name}")
    return rows


def count(connection: Connection, table: str, condition: str) -> int:
    with transaction(connection):
        connection.execute(UNHURRIED)
        rows: int = one(connection, f"SELECT count(*) FROM {table} WHERE {condition}")
    return rows


def count_expired(connection: Connection, aging: Aging, cutoff: datetime) -> list[int]:
    """For the table, and then for each child."""
    table, expired = aging.relation.name, aging.before(cutoff)
    return [
        count(connection, table, expired),
        *(count(connection, child.table, _belongs(child, f"{table} WHERE {expired}")) for child in aging.children),
    ]


def batches(connection: Connection, aging: Aging, cutoff: datetime) -> list[range]:
    """Ranges of pages that cover the expired rows. A batch takes those pages of every partition."""
    with transaction(connection):
        connection.execute(UNHURRIED)
        first, last = connection.execute(
            "SELECT (min(ctid)::text::point)[0]::int8, (max(ctid)::text::point)[0]::int8"
            f" FROM {aging.relation.name} WHERE {aging.before(cutoff)}"
        ).fetchall()[0]
    if first is None:
        return []
    family = FAMILY.format(table=f"to_regclass({literal(aging.relation.name)})")
    step = max(FEWEST_PAGES, BATCH_PAGES // one(connection, f"SELECT count(*) FROM ({family}) AS f"))
    return [range(start, start + step) for start in range(first, last + 1, step)]


def delete_batch(connection: Connection, aging: Aging, cutoff: datetime, pages: range) -> list[int]:
    """Returns the rows deleted from the table, and then from each child."""
    table = aging.relation.name
    within = f"ctid >= '({pages.start},0)' AND ctid < '({pages.stop},0)'"
    key = ", ".join(quote(name) for _, name in aging.children[0].key) if aging.children else "1"
    steps = [f"g0 AS (DELETE FROM {table} WHERE {within} AND {aging.before(cutoff)} RETURNING {key})"]
    steps += [
        f"g{place} AS (DELETE FROM {child.table} WHERE {_belongs(child, 'g0')} RETURNING 1)"
        for place, child in enumerate(aging.children, 1)
    ]
    counts = ", ".join(f"(SELECT count(*) FROM g{place})" for place in range(len(steps)))
    with transaction(connection):
        if aging.children:
            # Otherwise a load could give a parent children that this statement does not see.
            connection.execute(f"LOCK TABLE {table} IN SHARE ROW EXCLUSIVE MODE")
        return list(connection.execute(f"WITH {', '.join(steps)} SELECT {counts}").fetchall()[0])


def _belongs(child: Child, parents: str) -> str:
    own, theirs = (", ".join(map(quote, names)) for names in zip(*child.key, strict=True))
    return f"({own}) IN (SELECT {theirs} FROM {parents})"


def note_deleted(connection: Connection, target: Target, before: int | None, settings: str) -> None:
    """The files stay loaded, even if nothing is left of them. But before that UTC minute they feed no rows."""
    with transaction(connection):
        connection.execute("UPDATE fastclick.targets SET pruned = true WHERE id = %s", [target.id])
        targets.judge(connection, target.name)
    if before is not None:
        window = _BEGINNING, before
        wanted = json.loads(settings).items()
        fed = [
            feed.id for feed in feeds.find(connection, target.id, window) if wanted <= json.loads(feed.settings).items()
        ]
        feeds.clear(connection, fed, window)


def expired_rejects(cutoff: datetime, tables: Sequence[str] | None, settings: str) -> str:
    """An SQL condition on fastclick.rejects."""
    tests = [f"rejected_at < {literal(cutoff)}"]
    if tables:
        tests.append(f"target IN (SELECT id FROM fastclick.targets WHERE name = ANY ({targets.names_of(tables)}))")
    if json.loads(settings):
        tests.append(f"file IN (SELECT id FROM fastclick.files WHERE settings::jsonb @> {literal(settings)})")
    return " AND ".join(tests)


def expired_runs(cutoff: datetime, tables: Sequence[str] | None, constants: dict[str, str]) -> str:
    """An SQL condition on fastclick.runs."""
    tests = [
        f"coalesce(ended_at, seen_at) < {literal(cutoff)}",
        "id NOT IN (SELECT id FROM fastclick.run_states WHERE state = 'running')",
    ]
    if tables:
        tests.append(f"tables && {targets.names_of(tables)}")
    if constants:
        tests.append(f"(rules -> 'set')::jsonb @> {literal(json.dumps(constants))}")
    return " AND ".join(tests)


def delete_entries(connection: Connection, table: str, condition: str, after: int) -> tuple[int, int]:
    """Deletes a batch from one of the ledger's tables, and returns its size and its last id."""
    deleted, last = connection.execute(
        f"WITH gone AS (DELETE FROM {table} WHERE id IN (SELECT id FROM {table} WHERE id > {after} AND {condition}"
        " ORDER BY id LIMIT 10000) RETURNING id) SELECT count(*), max(id) FROM gone"
    ).fetchall()[0]
    return deleted, last
