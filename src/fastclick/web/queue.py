"""The queue. A task is one request to run a saved import, to load an upload or to retry rejects.

It is `waiting`, then `running`, and ends as `ok`, `ok_with_rejects`, `skipped`, `failed` or `stopped`. When it is
paused, or its process dies, it waits again, so a task may have several runs in the ledger.
"""

import json
from collections.abc import Collection
from typing import Any, Literal
from uuid import UUID

from fastclick.postgres.connection import Connection, one, storable
from fastclick.postgres.views import Row
from fastclick.web.store import required, rows

Kind = Literal["import", "upload", "retry"]
MOST_CRASHES = 3
KEPT_DAYS = 90

_ACTIVE = "status IN ('waiting', 'running')"
_SHOWN = """
    SELECT t.id, kind, title, import, upload, t.status, message, notes, queued_at, ended_at, runs, records, rejected,
        progress
    FROM (SELECT * FROM fastclick.tasks WHERE {where} ORDER BY id DESC LIMIT {limit:d}) t, LATERAL (
        SELECT coalesce(sum(records), 0)::int8 AS records, coalesce(sum(rejected), 0)::int8 AS rejected,
            max(bytes_done::float8 / nullif(bytes_total, 0)) AS progress
        FROM fastclick.runs WHERE id = ANY (runs)) r
    ORDER BY t.id DESC
"""


def add(
    connection: Connection,
    kind: Kind,
    title: str,
    request: dict[str, Any],
    saved: int | None = None,
    upload: UUID | None = None,
) -> Row:
    """Returns the new task, or the one that is already under way for the same thing."""
    subject = f"{kind} {saved or upload or request['table']}"
    task = one(
        connection,
        "INSERT INTO fastclick.tasks (kind, subject, title, request, import, upload) VALUES (%s, %s, %s, %s, %s, %s)"
        f" ON CONFLICT (subject) WHERE {_ACTIVE} DO UPDATE SET subject = excluded.subject RETURNING id",
        [kind, subject, storable(connection, title), json.dumps(request), saved, upload],
    )
    return get(connection, task)


def get(connection: Connection, task: int) -> Row:
    return required(rows(connection, _SHOWN.format(where="id = %s", limit=1), [task]), "task")


def latest(connection: Connection, kind: Kind | None, limit: int) -> list[Row]:
    return rows(connection, _SHOWN.format(where="kind = coalesce(%s, kind)", limit=limit), [kind])


def last_of_imports(connection: Connection) -> dict[int, Row]:
    where = "id IN (SELECT (SELECT max(id) FROM fastclick.tasks WHERE import = i.id) FROM fastclick.imports i)"
    return {task["import"]: task for task in rows(connection, _SHOWN.format(where=where, limit=2**31))}


def titles_of_runs(connection: Connection, runs: list[int]) -> dict[int, str]:
    query = "SELECT unnest(runs), title FROM fastclick.tasks WHERE runs && %s::int8[]"
    return dict(connection.execute(query, [runs]).fetchall())


def stop(connection: Connection, by: Literal["id", "import", "upload"], value: object) -> None:
    """The dispatcher ends the process of a task that is no longer running."""
    connection.execute(
        f"UPDATE fastclick.tasks SET status = 'stopped', ended_at = now() WHERE {by} = %s AND {_ACTIVE}", [value]
    )


def active(connection: Connection, alive: Collection[int]) -> list[Row]:
    """In order of arrival. A task that claims to run and is not among the `alive` waits again."""
    connection.execute(
        "UPDATE fastclick.tasks SET status = 'waiting' WHERE status = 'running' AND id <> ALL (%s::int8[])",
        [list(alive)],
    )
    return rows(connection, f"SELECT * FROM fastclick.tasks WHERE {_ACTIVE} ORDER BY id")


def move(connection: Connection, task: int, old: str, new: str) -> bool:
    query = "UPDATE fastclick.tasks SET status = %s WHERE id = %s AND status = %s RETURNING true"
    return bool(one(connection, query, [new, task, old]))


def note_run(connection: Connection, task: int, run: int) -> None:
    query = "UPDATE fastclick.tasks SET runs = runs || %(run)s::int8 WHERE id = %(task)s AND %(run)s <> ALL (runs)"
    connection.execute(query, {"task": task, "run": run})


def end(connection: Connection, task: int, status: str, message: str, notes: Collection[str] = ()) -> None:
    connection.execute(
        f"UPDATE fastclick.tasks SET status = %s, message = %s, notes = %s, ended_at = now()"
        f" WHERE id = %s AND {_ACTIVE}",
        [status, storable(connection, message), [storable(connection, note) for note in notes], task],
    )


def note_crash(connection: Connection, task: int, how: str) -> None:
    query = "UPDATE fastclick.tasks SET crashes = crashes + 1 WHERE id = %s RETURNING crashes"
    if (one(connection, query, [task]) or 0) >= MOST_CRASHES:
        end(connection, task, "failed", f"its process died {MOST_CRASHES} times, at last {how}; see the server's log")


def expire(connection: Connection) -> None:
    """Old tasks go, but not the last of an import, nor those of an upload that is still there."""
    connection.execute(
        f"DELETE FROM fastclick.tasks t WHERE ended_at < now() - interval '{KEPT_DAYS} days' AND upload IS NULL"
        " AND (import IS NULL OR EXISTS (SELECT FROM fastclick.tasks WHERE import = t.import AND id > t.id))"
    )
