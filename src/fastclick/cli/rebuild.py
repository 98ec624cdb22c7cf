"""`fastclick rebuild`."""

from typing import Annotated

import typer

from fastclick.cli import common
from fastclick.options import Options
lazy from fastclick.api import run_rebuild
lazy from fastclick.cli.display import progress_display


@common.with_flags(common.SERVER, common.READING, common.RULES, common.MAX_REJECTS, common.DRY_RUN)
def rebuild(
    sources: common.Sources,
    options: Options,
    dsn: str | None,
    start: Annotated[str, typer.Option("--from", metavar="TIME", help="The window's start, in the job's zone.")],
    end: Annotated[str, typer.Option("--to", metavar="TIME", help="Its end, which is not included.")],
    drop_missing: Annotated[
        bool,
        typer.Option("--drop-missing", help="Give up the window's rows from files that are not among the sources."),
    ] = False,
    as_json: common.Json = False,
) -> None:
    """Make a window of time again from raw logs, in one transaction."""
    with common.reported(options, as_json) as report, progress_display() as progress:
        run_rebuild(sources, start, end, drop_missing, dsn, options, progress, report)
