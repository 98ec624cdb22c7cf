"""`fastclick rejects`."""

import json
import os
import sys
from collections.abc import Iterable
from itertools import islice
from typing import Annotated, BinaryIO

import typer

from fastclick.cli import common
from fastclick.errors import FastclickError, UsageError
from fastclick.options import Options
lazy from fastclick import jobs
lazy from fastclick.api import run_retry
lazy from fastclick.cli import tables
lazy from fastclick.postgres.views import Row, Scope, open_ledger, original_bytes

LIST_COLUMNS = ("run", "table", "path", "line", "reason")
JSON_FIELDS = ("id", "run", "table", "path", "line", "byte_offset", "reason", "raw", "rejected_at")


@common.with_flags(common.SERVER, common.READING, common.RULES, common.MERGE)
def rejects(
    options: Options,
    dsn: str | None,
    file: Annotated[str | None, typer.Option(metavar="PATH", help="Only those of this file.")] = None,
    run: common.RunId = None,
    limit: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=common.MOST_ROWS, help="List the first N. Else 50; all in JSON."),
    ] = None,
    counts: Annotated[bool, typer.Option("--counts", help="Count them by reason.")] = False,
    export: Annotated[str | None, typer.Option(metavar="FILE", help="Write their original bytes; - is stdout.")] = None,
    retry: Annotated[bool, typer.Option("--retry", help="Load them again, with any rules given now.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Let a retry change stored values.")] = False,
    as_json: common.Json = False,
) -> None:
    """List, count, export or retry rejected records."""
    if counts + retry + (export is not None) > 1:
        raise UsageError("give one of --counts, --export and --retry")
    if overwrite and not retry:
        raise UsageError("--overwrite goes with --retry")
    path = file if file is None or file in ("-", "<arrow>") or "://" in file else os.path.abspath(file)
    scope = Scope(jobs.tables_of(options) or (), run, path)
    if retry:
        with common.reported(options, as_json) as report:
            run_retry(scope, overwrite, dsn, options, report)
        return
    with open_ledger(dsn, scope) as ledger:
        if export is not None:
            _export(ledger.rejects(), export)
        elif counts and as_json:
            print(json.dumps(ledger.reject_counts()))
        elif counts:
            tables.print_table(ledger.reject_counts(), ("records", "table", "reason"))
        elif as_json:
            for reject in islice(ledger.rejects(), limit):
                print(json.dumps({name: reject[name] for name in JSON_FIELDS}, default=tables.as_json))
        else:
            tables.print_table(islice(ledger.rejects(), limit or 50), LIST_COLUMNS)


def _export(rows: Iterable[Row], name: str) -> None:
    def write(output: BinaryIO) -> None:
        output.writelines(original_bytes(rows))

    if name == "-":
        return write(sys.stdout.buffer)
    try:
        with open(name, "xb") as output:
            write(output)
    except OSError as error:
        raise FastclickError(f"cannot write {name}: {error.strerror}") from None
