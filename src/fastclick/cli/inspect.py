"""`fastclick inspect`"""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from fastclick.cli.common import MERGE, READING, RULES, Json, with_flags
from fastclick.options import Options
lazy from fastclick.cli.display import printable
lazy from fastclick.files.inspection import Inspection, inspect_source

CELL_WIDTH = 32


@with_flags(READING, RULES, MERGE)
def inspect(
    source: Annotated[str, typer.Argument(help="A file or URL, or - for stdin. Of a folder or glob, the first file.")],
    options: Options,
    rows: Annotated[int, typer.Option(min=0, max=1000, help="Sample rows to show.")] = 3,
    print_job: Annotated[bool, typer.Option("--print-job", help="Print only the job file.")] = False,
    as_json: Json = False,
) -> None:
    """Show an input's format, fields, rows, table and job."""
    found = inspect_source(source, options, rows)
    if as_json:
        print(json.dumps(asdict(found)))
    else:
        print(printable(found.job_file.rstrip() if print_job else "\n".join(_describe(found))))


def _describe(found: Inspection) -> list[str]:
    if found.format == "empty":
        return [f"File:    {found.path}", "Format:  none; it holds no records"]
    reading = "".join(f", {name} {value!r}" for name, value in found.reading.items() if name != "format")
    lines = [
        f"File:    {found.path}",
        f"Format:  {found.format}{reading}",
        f"Job:     {found.job or 'none; the columns are inferred, and load needs --table'}",
        f"Sample:  {found.records:,} records, {found.filtered:,} filtered, {found.rejected:,} rejected",
        *(f"  {reject}" for reject in found.rejects),
        *(f"Note:    {note}" for note in found.notes),
        "",
        "Fields",
        *_aligned([[name, type] for name, type in found.fields.items()]),
    ]
    for output in found.outputs:
        verb = {"append": "appends", "merge": "merges by", "sum": "sums by"}[output.mode]
        table = [[name, type, *(row[name] for row in output.rows)] for name, type in output.columns.items()]
        lines += ["", f"Table {output.table} ({verb} {', '.join(output.key)}".rstrip() + ")", *_aligned(table)]
    return [*lines, "", "Job file", *(f"  {line}" for line in found.job_file.splitlines())]


def _aligned(rows: list[list[str | None]]) -> list[str]:
    cells = [[_cell(text, clip=position > 1) for position, text in enumerate(row)] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells]


def _cell(text: str | None, clip: bool) -> str:
    line = "NULL" if text is None else " ".join(text.split())
    return line[: CELL_WIDTH - 3] + "..." if clip and len(line) > CELL_WIDTH else line
