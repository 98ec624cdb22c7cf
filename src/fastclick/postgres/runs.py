"""A run's row in the ledger. Each span counts itself there, which also proves that its predecessor committed."""

import json
import os
import socket
from collections.abc import Sequence
from typing import NamedTuple

from fastclick.errors import DatabaseError
from fastclick.options import Rules
from fastclick.postgres.connection import (
    OUT_OF_TURN,
    TOO_MANY_REJECTS,
    Connection,
    is_direct,
    literal,
    one,
    storable,
    transaction,
)
from fastclick.postgres.schema import RUN_LOCKS
from fastclick.postgres.targets import names_of
from fastclick.report import OutputCounts, Report


class Step(NamedTuple):
    """What one span adds to its run."""

    number: int
    generation: int
    tables: list[str]
    records: int
    rejected: int
    filtered: int
    scrubbed: int
    outputs: dict[str, OutputCounts]
    bytes_done: int
    bytes_total: int | None
    most_rejects: int | None


def start(connection: Connection, command: str, rules: Rules) -> int:
    direct = is_direct(connection)
    with transaction(connection):
        run: int = one(
            connection,
            "INSERT INTO fastclick.runs (command, host, pid, direct, rules) VALUES (%s, %s, %s, %s, %s) RETURNING id",
            [
                command,
                storable(connection, socket.gethostname()),
                os.getpid(),
                direct,
                json.dumps(vars(rules), default=str),
            ],
        )
        show_alive(connection, run)
    return run


def note_tables(connection: Connection, run: int, tables: Sequence[str]) -> None:
    """A run that finds nothing new for a table has served it all the same."""
    connection.execute(
        f"UPDATE fastclick.runs SET tables = ARRAY (SELECT DISTINCT unnest(tables || {names_of(tables)}) ORDER BY 1)"
        f" WHERE id = {run}"
    )


def lock_key(run: int) -> str:
    return f"{RUN_LOCKS}, {run % 2**31}"


def show_alive(connection: Connection, run: int) -> None:
    """Takes the lock that ends with the process; on every new connection of the run's own."""
    if is_direct(connection):
        connection.execute(f"SELECT pg_advisory_lock_shared({lock_key(run)})")


def beat(connection: Connection, run: int) -> None:
    connection.execute(
        "UPDATE fastclick.runs SET seen_at = clock_timestamp()"
        " WHERE id = (SELECT id FROM fastclick.runs WHERE id = %s FOR UPDATE SKIP LOCKED)",
        [run],
    )


def step_statement(run: int, step: Step) -> str:
    within_limit = "true" if step.most_rejects is None else f"coalesce(max(rejected), 0) <= {step.most_rejects}"
    return (
        f"WITH stepped AS (UPDATE fastclick.runs SET spans = {step.number}, seen_at = clock_timestamp(),"
        f" tables = ARRAY (SELECT DISTINCT unnest(tables || {literal(step.tables)}::text[]) ORDER BY 1),"
        f" records = records + {step.records}, rejected = rejected + {step.rejected},"
        f" filtered = filtered + {step.filtered}, scrubbed = scrubbed + {step.scrubbed},"
        f" outputs = {_added(step.outputs)},"
        f" bytes_done = {step.bytes_done}, bytes_total = {literal(step.bytes_total)}"
        f" WHERE id = {run} AND spans = {step.number - 1} AND generation = {step.generation} RETURNING rejected)"
        f" SELECT fastclick.expect(count(*) = 1, '{OUT_OF_TURN}'),"
        f" fastclick.expect({within_limit}, '{TOO_MANY_REJECTS}') FROM stepped"
    )


def _added(outputs: dict[str, OutputCounts]) -> str:
    """SQL for the run's counts by output, with a span's added."""
    total = "coalesce(outputs::jsonb, '{}')"
    for name, counts in outputs.items():
        sums = (
            f"'{what}', coalesce((outputs -> {literal(name)} ->> '{what}')::bigint, 0) + {count}"
            for what, count in vars(counts).items()
        )
        total += f" || jsonb_build_object({literal(name)}, jsonb_build_object({', '.join(sums)}))"
    return total


def settle(connection: Connection, run: int, generation: int) -> int:
    """Returns how many spans have committed, once that is final and on disk.

    The update waits for a transaction whose reply was lost, the new generation shuts out any that is still on its way,
    and a commit that waits for its own flush has flushed all before it.
    """
    with transaction(connection):
        connection.execute(
            "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
        )
        spans: int | None = one(
            connection, "UPDATE fastclick.runs SET generation = %s WHERE id = %s RETURNING spans", [generation, run]
        )
    if spans is None:
        raise DatabaseError("this run's row is gone from fastclick.runs; run the command again")
    return spans


def rivals_progress(connection: Connection, run: int, heads: list[bytes]) -> int | None:
    """A number that grows while other live runs that loaded one of these contents go on; None if there are none."""
    progress: int | None = one(
        connection,
        "SELECT sum(spans) FROM fastclick.run_states WHERE state = 'running' AND id <> %s"
        " AND id IN (SELECT run FROM fastclick.files WHERE head = ANY (%s::bytea[]))",
        [run, heads],
    )
    return progress


def end(connection: Connection, run: int, report: Report, status: str) -> None:
    outputs = json.dumps({name: vars(counts) for name, counts in report.outputs.items()})
    connection.execute(
        "UPDATE fastclick.runs SET status = %s, ended_at = clock_timestamp(), outputs = %s, error = %s WHERE id = %s",
        [status, outputs, storable(connection, report.failure) or None, run],
    )
