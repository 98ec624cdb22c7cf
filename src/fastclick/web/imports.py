"""Saved imports, and their schedules."""

from datetime import UTC, datetime
from typing import Annotated

from cronsim import CronSim, CronSimError
from psycopg.errors import UniqueViolation
from pydantic import Field

from fastclick.errors import UsageError
from fastclick.postgres.connection import Connection, transaction
from fastclick.postgres.views import Row
from fastclick.web import folders, queue
from fastclick.web.choices import Choices, Text
from fastclick.web.settings import Settings
from fastclick.web.store import Refusal, required, rows


class Import(Choices):
    name: Annotated[Text, Field(min_length=1, max_length=100)]
    source: Annotated[Text, Field(min_length=1)]
    schedule: Text = ""  # as in a crontab, in UTC


def listed(connection: Connection) -> list[Row]:
    last = queue.last_of_imports(connection)
    found = rows(connection, "SELECT * FROM fastclick.imports ORDER BY lower(name)")
    return [{**_flat(saved), "last": last.get(saved["id"])} for saved in found]


def get(connection: Connection, id: int) -> Row:
    return _flat(_stored(connection, id))


def save(connection: Connection, settings: Settings, given: Import, id: int | None) -> Row:
    folders.check_source(given.source, settings.folders)
    given.resolve(connection, settings)
    choices = given.model_dump_json(include=set(Choices.model_fields))
    values = [given.name, given.source, choices, given.schedule, _next_time(given.schedule, datetime.now(UTC))]
    columns = "(name, source, choices, schedule, next_at)"
    try:
        if id is None:
            saved = rows(
                connection, f"INSERT INTO fastclick.imports {columns} VALUES (%s, %s, %s, %s, %s) RETURNING *", values
            )
        else:
            query = f"UPDATE fastclick.imports SET {columns} = (%s, %s, %s, %s, %s) WHERE id = %s RETURNING *"
            saved = rows(connection, query, [*values, id])
    except UniqueViolation:
        raise Refusal(409, f"another import is already named {given.name}") from None
    return _flat(required(saved, "import"))


def delete(connection: Connection, id: int) -> None:
    queue.stop(connection, "import", id)
    required(rows(connection, "DELETE FROM fastclick.imports WHERE id = %s RETURNING id", [id]), "import")


def run(connection: Connection, id: int) -> Row:
    saved = _stored(connection, id)
    request = {"source": saved["source"], "choices": saved["choices"]}
    return queue.add(connection, "import", saved["name"], request, saved=id)


def run_due(connection: Connection) -> None:
    """However many times were missed, each import runs once."""
    with transaction(connection):
        query = "SELECT id, schedule, now() FROM fastclick.imports WHERE next_at <= now() FOR UPDATE SKIP LOCKED"
        for id, schedule, now in connection.execute(query).fetchall():
            run(connection, id)
            next_at = _next_time(schedule, now.astimezone(UTC))
            connection.execute("UPDATE fastclick.imports SET next_at = %s WHERE id = %s", [next_at, id])


def describe_schedule(schedule: str) -> str:
    return CronSim(schedule, datetime.now(UTC)).explain()


def _next_time(schedule: str, now: datetime) -> datetime | None:
    try:
        return next(CronSim(schedule, now)) if schedule else None
    except (CronSimError, StopIteration) as error:
        why = str(error).lower() or "it never comes"
        raise UsageError(f"a schedule is written as in a crontab, such as 30 3 * * *; {schedule!r}: {why}") from None


def _stored(connection: Connection, id: int) -> Row:
    return required(rows(connection, "SELECT * FROM fastclick.imports WHERE id = %s", [id]), "import")


def _flat(saved: Row) -> Row:
    return {name: value for name, value in saved.items() if name != "choices"} | dict(saved["choices"])
