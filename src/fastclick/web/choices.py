"""The options of a load that the page may choose. They are checked when given, and again when the load runs."""

from typing import Annotated

from pydantic import BaseModel, StringConstraints

from fastclick import jobs
from fastclick.errors import UsageError
from fastclick.options import Options
from fastclick.postgres.catalog import split_name
from fastclick.postgres.connection import Connection, one
from fastclick.web.settings import Settings

Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000, pattern=r"^[^\x00]*$")]


class Choices(BaseModel, extra="forbid"):
    """Named as the flags are. An empty one is left to detection, or to the job."""

    job: Text = ""
    table: Text = ""
    set: dict[Text, Text] = {}
    format: Text = ""
    encoding: Text = ""
    timezone: Text = ""
    time_format: Text = ""

    def resolve(self, connection: Connection, settings: Settings) -> Options:
        if self.job and self.job not in settings.jobs:
            raise UsageError(f"the job {self.job!r} is not offered here; `serve --job FILE` adds a job file")
        if self.table:
            _refuse_own_table(connection, self.table)
        given = self.model_dump(include={*Choices.model_fields}, exclude_defaults=True) | {
            "job": settings.jobs.get(self.job)
        }
        options = Options.of(**given)
        jobs.reading_options(options)
        return options


def _refuse_own_table(connection: Connection, table: str) -> None:
    """Else an upload could write the ledger, or the queue."""
    split_name(connection, table)
    if one(
        connection,
        "SELECT relnamespace IN ('fastclick'::regnamespace, 'pg_catalog'::regnamespace)"
        " AND oid NOT IN (SELECT relation FROM fastclick.targets) FROM pg_class WHERE oid = to_regclass(%s)",
        [table],
    ):
        raise UsageError(f"{table} belongs to fastclick or to PostgreSQL, and cannot be loaded into")
