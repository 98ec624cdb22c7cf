"""`fastclick prune`."""

import json
from dataclasses import asdict, replace
from typing import Annotated, Any

import typer

from fastclick.cli import common
from fastclick.options import Options, parse_age
lazy from fastclick.cli.display import say
lazy from fastclick.engine import prune as pruning


def _age(help: str) -> Any:
    return typer.Option(metavar="AGE", help=help, show_default=False)


@common.with_flags(common.SERVER, common.TARGET)
def prune(
    options: Options,
    dsn: str | None,
    daily_after: Annotated[str | None, _age("Fold a rollup's hours into hour 0 in days this old, as in 90d.")] = None,
    delete_after: Annotated[str | None, _age("Delete rows this old.")] = None,
    rejects_after: Annotated[str | None, _age("Delete rejected records that have been kept this long.")] = None,
    runs_after: Annotated[str | None, _age("Delete runs that ended this long ago from the ledger.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and change nothing.")] = False,
    as_json: common.Json = False,
) -> None:
    """Fold or delete old rows, and expire rejects and runs. Their files stay loaded."""
    given = {"daily": daily_after, "delete": delete_after, "rejects": rejects_after, "runs": runs_after}
    ages = {name: parse_age(f"--{name}-after", age) for name, age in given.items() if age is not None}
    done = pruning.prune(dsn, replace(options, running=replace(options.running, dry_run=dry_run)), pruning.Ages(**ages))
    for name, table in done.tables.items():
        dropped = f" ({table.partitions:,} whole partitions)" if table.partitions else ""
        say(f"{name}: {table.deleted:,} rows deleted{dropped}, {table.folded:,} folded into their days")
    for name in ("rejects", "runs"):
        if name in ages:
            say(f"{name}: {getattr(done, name):,} deleted")
    if dry_run:
        say("note: this was a dry run: nothing was changed")
    if as_json:
        print(json.dumps(asdict(done)))
