"""A run's row in the ledger. Each span counts itself there, which also proves that its predecessor committed."""

import json
import os
import socket
from dataclasses import asdict
from typing import NamedTuple

from fastclick.options import Rules
from fastclick.postgres.connection import Connection, is_direct, literal, one, storable, transaction
from fastclick.postgres.schema import RUN_LOCKS
from fastclick.report import Report

OUT_OF_TURN = "FC002"  # the SQLSTATE of a span whose predecessor did not commit
TOO_MANY_REJECTS = "FC003"


class Step(NamedTuple):
    """What one span adds to its run."""

    number: int
    tables: list[str]
    records: int
    rejected: int
    filtered: int
    bytes_done: int
    bytes_total: int | None
    most_rejects: int | None


def start(connection: Connection, command: str, rules: Rules) -> int:
    described = asdict(rules)
    if rules.job and os.path.isfile(rules.job):
        described["job"] = os.path.abspath(rules.job)
    direct = is_direct(connection)
    with transaction(connection):
        run: int = one(
            connection,
            "INSERT INTO fastclick.runs (command, host, pid, direct, rules) VALUES (%s, %s, %s, %s, %s) RETURNING id",
            [command, storable(connection, socket.gethostname()), os.getpid(), direct, json.dumps(described)],
        )
        show_alive(connection, run)
    return run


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
        f" filtered = filtered + {step.filtered},"
        f" bytes_done = {step.bytes_done}, bytes_total = {literal(step.bytes_total)}"
        f" WHERE id = {run} AND spans = {step.number - 1} RETURNING rejected)"
        f" SELECT fastclick.expect(count(*) = 1, '{OUT_OF_TURN}'),"
        f" fastclick.expect({within_limit}, '{TOO_MANY_REJECTS}') FROM stepped"
    )


def committed_spans(connection: Connection, run: int) -> int:
    """Waits for any transaction of the run whose fate is open, and so settles what a lost reply left unknown."""
    with transaction(connection):
        connection.execute("SELECT FROM fastclick.runs WHERE id = %s FOR UPDATE", [run])
        spans: int | None = one(connection, "SELECT spans FROM fastclick.runs WHERE id = %s", [run])
    return spans or 0


def make_durable(connection: Connection, run: int) -> int:
    """Flushes every earlier commit to disk, by a commit that waits for its own. Returns the spans committed."""
    with transaction(connection):
        connection.execute(
            "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
        )
        spans: int | None = one(
            connection, "UPDATE fastclick.runs SET seen_at = clock_timestamp() WHERE id = %s RETURNING spans", [run]
        )
    return spans or 0


def end(connection: Connection, run: int, report: Report, status: str) -> None:
    error = report.error or next((f"{f.path}: {f.message}" for f in report.files if f.status == "failed"), "")
    outputs = json.dumps({name: vars(counts) for name, counts in report.outputs.items()})
    connection.execute(
        "UPDATE fastclick.runs SET status = %s, ended_at = clock_timestamp(), outputs = %s, error = %s WHERE id = %s",
        [status, outputs, storable(connection, error) or None, run],
    )
