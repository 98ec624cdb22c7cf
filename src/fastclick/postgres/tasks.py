"""Each try at a task on a cluster is a run in the ledger, so that a worker that dies takes no counts with it."""

from datetime import datetime
from typing import NamedTuple

from fastclick.errors import DatabaseError
from fastclick.postgres import schema
from fastclick.postgres.connection import Connection, one, transaction
from fastclick.report import OutputCounts


class Parent(NamedTuple):
    """The run that sends tasks. Its time tells it from a run with that number in another database."""

    id: int
    started_at: datetime


class Try(NamedTuple):
    task: int
    records: int
    rejected: int
    filtered: int
    scrubbed: int
    outputs: dict[str, OutputCounts]


def as_parent(connection: Connection, run: int) -> Parent:
    return Parent(run, one(connection, "SELECT started_at FROM fastclick.runs WHERE id = %s", [run]))


def check_parent(connection: Connection, parent: Parent) -> None:
    running = "SELECT true FROM fastclick.runs WHERE id = %s AND started_at = %s AND status = 'running'"
    if not (schema.exists(connection) and one(connection, running, parent)):
        raise DatabaseError("a worker cannot find this run in its database: give a --dsn that means the same there")


def enrol(connection: Connection, run: int, parent: Parent, task: int) -> None:
    connection.execute("UPDATE fastclick.runs SET parent = %s, task = %s WHERE id = %s", [parent.id, task, run])


def take_over(connection: Connection, parent: int, tries: dict[int, Try]) -> None:
    """Makes the parent the only run of the whole job, which also stops any task that is still going.

    Fills in `tries` before it commits, so that repeating it after a lost reply loses nothing.
    """
    with transaction(connection):
        rows = connection.execute(
            "WITH gone AS (DELETE FROM fastclick.runs WHERE parent = %(run)s RETURNING *), added AS ("
            " UPDATE fastclick.runs r SET"
            " tables = ARRAY (SELECT unnest(r.tables) UNION SELECT unnest(tables) FROM gone ORDER BY 1),"
            " (records, rejected, filtered, scrubbed) = (SELECT sum(records), sum(rejected), sum(filtered),"
            " sum(scrubbed) FROM gone) WHERE id = %(run)s AND EXISTS (SELECT FROM gone))"
            " SELECT id, task, records, rejected, filtered, scrubbed, outputs FROM gone",
            {"run": parent},
        ).fetchall()
        for id, task, records, rejected, filtered, scrubbed, outputs in rows:
            counts = {name: OutputCounts(**each) for name, each in (outputs or {}).items()}
            tries[id] = Try(task, records, rejected, filtered, scrubbed, counts)
        for table in ("files", "rejects"):
            connection.execute(
                f"UPDATE fastclick.{table} SET run = %s WHERE run = ANY (%s::bigint[])", [parent, list(tries)]
            )
