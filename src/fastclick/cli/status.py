"""`fastclick status`."""

import json
from contextlib import suppress
from typing import Annotated

import typer

from fastclick.cli import common
from fastclick.errors import FastclickError
from fastclick.options import Options, parse_age
lazy from fastclick import jobs
lazy from fastclick.cli import tables
lazy from fastclick.postgres.views import Scope, open_ledger

RUN_COLUMNS = ("id", "command", "status", "started_at", "seconds", "records", "rejected", "tables", "error")
FILE_COLUMNS = ("loaded_at", "run", "table", "set", "complete", "records", "rejected", "path")


@common.with_flags(common.SERVER, common.TABLES)
def status(
    options: Options,
    dsn: str | None,
    files: Annotated[bool, typer.Option("--files", help="List files, not runs.")] = False,
    run: common.RunId = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=common.MOST_ROWS, help="List the latest N.")] = 20,
    max_age: Annotated[
        str | None, typer.Option(metavar="AGE", help="Exit with 1 unless a load succeeded within this time, as 26h.")
    ] = None,
    as_json: common.Json = False,
) -> None:
    """Show the runs and files in the ledger."""
    oldest = parse_age("--max-age", max_age) if max_age is not None else None
    with open_ledger(dsn, Scope(jobs.tables_of(options) or (), run)) as ledger:
        with suppress(BrokenPipeError):  # --max-age still decides the exit code
            if as_json:
                print(json.dumps({"runs": ledger.runs(limit), "files": ledger.files(limit)}, default=tables.as_json))
            elif files:
                tables.print_table(ledger.files(limit), FILE_COLUMNS)
            else:
                tables.print_table(ledger.runs(limit), RUN_COLUMNS)
        if oldest is not None and ((age := ledger.since_success()) is None or age > oldest):
            ago = "never" if age is None else f"{str(age).partition('.')[0]} ago"
            raise FastclickError(f"no load has succeeded within {max_age}; the last did {ago}")
