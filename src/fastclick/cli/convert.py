"""`fastclick convert`"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from enum import StrEnum
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from fastclick.cli.common import CLUSTER, MAX_REJECTS, MERGE, READING, RULES, Json, Sources, reported, with_flags
from fastclick.errors import UsageError
from fastclick.options import Options
lazy from fastclick.cli.display import progress_display, say
lazy from fastclick.files.convert import convert as convert_files
lazy from fastclick.files.run import RejectedRecord

REJECTS_SHOWN = 20

FileFormat = StrEnum("FileFormat", "parquet csv ndjson arrow")


@with_flags(READING, RULES, MERGE, MAX_REJECTS, CLUSTER)
def convert(
    sources: Sources,
    options: Options,
    output: Annotated[
        str,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .parquet, .csv, .ndjson or .arrow file, or - for stdout. {name} stands for each output's name.",
        ),
    ],
    to: Annotated[FileFormat | None, typer.Option(help="The format, whatever the file's name says.")] = None,
    exact_text: Annotated[
        bool, typer.Option("--exact-text", help="In CSV, leave text that a spreadsheet would run as a formula.")
    ] = False,
    rejects: Annotated[Path | None, typer.Option(metavar="FILE", help="Write all rejected records here.")] = None,
    as_json: Json = False,
) -> None:
    """Read logs and write files, with no database."""
    if as_json and output == "-":
        raise UsageError("--json and -o - both write to standard output; give one")
    with reported(options, as_json) as report, _reporting_rejects(rejects) as on_reject, progress_display() as progress:
        format = to and to.value
        convert_files(
            sources, output, options, on_reject, format=format, exact_text=exact_text, progress=progress, report=report
        )
        if (unseen := report.rejected - REJECTS_SHOWN) > 0 and not rejects:
            report.notes.append(f"{unseen:,} more were rejected; --rejects FILE keeps them all")


@contextmanager
def _reporting_rejects(path: Path | None) -> Iterator[Callable[[RejectedRecord], None]]:
    seen = count()

    def report(reject: RejectedRecord) -> None:
        if next(seen) < REJECTS_SHOWN:
            say(f"rejected: {reject}")
        if file:
            raw = reject.raw and reject.raw.decode(errors="backslashreplace")
            print(json.dumps(reject._asdict() | {"raw": raw}), file=file)

    try:
        # An existing file is refused, since it might be a source.
        opened = path.open("x", encoding="utf-8") if path else nullcontext()
    except OSError as error:
        raise UsageError(f"--rejects cannot create {path}: {error.strerror}") from None
    try:
        with opened as file:
            yield report
    except BaseException:
        # An empty file would only stand in the way of the corrected command.
        if path and not next(seen):
            path.unlink(missing_ok=True)
        raise
