"""Drops a table's non-unique indexes for the length of a load. The ledger holds each one until it is built again."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import psycopg
from psycopg.rows import namedtuple_row

from fastclick.errors import DatabaseError
from fastclick.postgres import runs
from fastclick.postgres.catalog import FAMILY
from fastclick.postgres.connection import Connection, literal, one, quote, transaction
from fastclick.postgres.retention import BRIEFLY, UNHURRIED
from fastclick.postgres.targets import names_of

# Each index of the table and its partitions that can be dropped, and the partitions' indexes that go with it.
_DEFERRABLE = f"""
    WITH RECURSIVE chosen(index, depth) AS (
        SELECT indexrelid, 0 FROM pg_index JOIN pg_class c ON c.oid = indexrelid
        WHERE indrelid IN ({FAMILY.format(table="to_regclass(%(table)s)")}) AND indisvalid AND NOT indisunique
            AND NOT c.relispartition AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid)
        UNION ALL SELECT inhrelid, depth + 1 FROM pg_inherits JOIN chosen ON inhparent = index
    )
"""
# Partitions come first, so that the table's own index finds theirs ready, under their old names.
_RECORD = f"""{_DEFERRABLE}, recorded AS (
        INSERT INTO fastclick.deferred_indexes
            (run, loaded, relation, name, definition, tablespace, comment, clustered, statistics)
        SELECT %(run)s, to_regclass(%(table)s), indrelid, c.relname,
            substr(pg_get_indexdef(index), 1 + length(format('CREATE INDEX %%I ON %%s%%s ',
                c.relname, CASE relkind WHEN 'I' THEN 'ONLY ' END, indrelid::regclass))),
            coalesce(spcname, ''), obj_description(index, 'pg_class'), indisclustered,
            ARRAY (SELECT coalesce(attstattarget, -1) FROM pg_attribute WHERE attrelid = index ORDER BY attnum)
        FROM chosen JOIN pg_index ON indexrelid = index JOIN pg_class c ON c.oid = index
            LEFT JOIN pg_tablespace s ON s.oid = reltablespace
        ORDER BY depth DESC, index
    ) SELECT index::regclass::text FROM chosen WHERE depth = 0
"""
_ORPHANED = "NOT EXISTS (SELECT FROM fastclick.run_states r WHERE r.id = d.run AND state = 'running')"
# With no search path, definitions spell out every schema. A build outlasts any timeout meant for queries, and must
# not outlast its client, whose run would seem alive.
_NO_PATH = "SET LOCAL search_path = ''"
_BUILDING = f"""
    {_NO_PATH}; {UNHURRIED};
    DO 'BEGIN SET LOCAL client_connection_check_interval = 500; EXCEPTION WHEN invalid_parameter_value THEN END'
"""


class Deferred(NamedTuple):
    id: int
    run: int
    table: str
    name: str
    free: bool  # no other live run wants it gone


def defer(connection: Connection, table: str, run: int) -> None:
    """Also takes over what a dead run had dropped from this table."""
    about = {"table": table, "run": run}
    with transaction(connection):
        connection.execute(
            f"UPDATE fastclick.deferred_indexes d SET run = %(run)s"
            f" WHERE loaded = to_regclass(%(table)s) AND {_ORPHANED}",
            about,
        )
        if not one(connection, f"{_DEFERRABLE} SELECT count(*) FROM chosen", about):
            return
        if not one(connection, "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = %s::regclass", [table]):
            raise DatabaseError(f"--defer-indexes needs a role that owns {table}")
        # Under --atomic the transaction goes on, and must not keep our settings.
        before = connection.execute("SELECT current_setting('search_path'), current_setting('lock_timeout')").fetchone()
        connection.execute(f"{BRIEFLY}; LOCK TABLE {table}; {_NO_PATH}")
        for (index,) in connection.execute(_RECORD, about).fetchall():
            connection.execute(f"DROP INDEX {index}")
        connection.execute("SELECT set_config('search_path', %s, true), set_config('lock_timeout', %s, true)", before)


def deferred(connection: Connection, run: int, tables: Sequence[str] | None) -> list[Deferred]:
    """In the order to build them: this run's, and those of some tables, or of all, that this role may build."""
    meant = "true"
    if tables is not None:
        meant = f"d.loaded IN (SELECT relation FROM fastclick.targets WHERE name = ANY ({names_of(tables)}))"
    rows = connection.execute(
        f"SELECT d.id, d.run, d.loaded::text, d.name, d.run = {run} OR {_ORPHANED}"
        " FROM fastclick.deferred_indexes d LEFT JOIN pg_class c ON c.oid = d.relation"
        f" WHERE c.oid IS NULL OR d.run = {run} OR (pg_has_role(relowner, 'USAGE') AND {meant}) ORDER BY d.id"
    )
    return [Deferred(*row) for row in rows]


def build(connection: Connection, id: int, run: int) -> bool:
    """An index and its row in the ledger change places in one transaction. False if there was nothing to build."""
    with transaction(connection):
        connection.execute(f"{_BUILDING}; SELECT pg_advisory_xact_lock_shared({runs.lock_key(run)})")
        index: Any = (
            connection.cursor(row_factory=namedtuple_row)
            .execute(
                f"WITH taken AS (DELETE FROM fastclick.deferred_indexes d WHERE id = {id}"
                f" AND (run = {run} OR {_ORPHANED}) RETURNING *)"
                " SELECT taken.*, relnamespace::regnamespace::text AS schema"
                " FROM taken JOIN pg_class c ON c.oid = relation"
                " WHERE NOT EXISTS (SELECT FROM pg_index JOIN pg_class i ON i.oid = indexrelid"
                "  WHERE indrelid = relation AND i.relname = name AND indisvalid)"
            )
            .fetchone()
        )
        if index:
            _create(connection, index)
        runs.beat(connection, run)
    return index is not None


def _create(connection: Connection, index: Any) -> None:
    name, qualified = quote(index.name), f"{index.schema}.{quote(index.name)}"
    connection.execute("SELECT set_config('default_tablespace', %s, true)", [index.tablespace])
    # The extended protocol runs one statement only, whatever the ledger's row holds.
    with psycopg.RawCursor(connection) as cursor:
        cursor.execute(f"CREATE INDEX {name} ON {index.relation} {index.definition}", binary=True)
    statements = [f"COMMENT ON INDEX {qualified} IS {literal(index.comment)}"]
    if index.clustered:
        statements.append(f"ALTER TABLE {index.relation} CLUSTER ON {name}")
    for column, target in enumerate(index.statistics, 1):
        if target >= 0:
            statements.append(f"ALTER INDEX {qualified} ALTER COLUMN {column} SET STATISTICS {target}")
    connection.execute("; ".join(statements))
