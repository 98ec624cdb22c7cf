"""`fastclick forget`."""

from typing import Annotated

import typer

from fastclick.cli import common
from fastclick.options import Options
lazy from fastclick.cli.display import say
lazy from fastclick.engine.forget import forget as forget_files


@common.with_flags(common.SERVER, common.TARGET, common.READING)
def forget(
    options: Options,
    dsn: str | None,
    sources: Annotated[list[str] | None, typer.Argument(metavar="[SOURCE]", help="Else all of the table's.")] = None,
) -> None:
    """Drop the history of files or a table. They load again; rows stay."""
    for table, files in forget_files(sources or [], dsn, options).items():
        say(f"{table}: forgot {files:,} file{'s' * (files != 1)}")
