"""`fastclick query`."""

import json
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from itertools import chain
from typing import Annotated

import typer
lazy import pyarrow as pa

from fastclick.cli import common
from fastclick.errors import UsageError
from fastclick.options import Options, Rules
lazy from fastclick.cli.display import say
lazy from fastclick.cli.tables import as_json, print_table
lazy from fastclick.files.writers import held_schema, open_writer
lazy from fastclick.jobs.flags import where_conditions
lazy from fastclick.postgres import rollups
lazy from fastclick.postgres.connection import connect, friendly_errors
lazy from fastclick.postgres.rollups import INTEGERS, Term
lazy from fastclick.postgres.views import Row
lazy from fastclick.postgres.windows import parse_moment
lazy from fastclick.tables import Column
lazy from fastclick.types import INT8, TEXT

TABLE_ROWS = 50
BAR_CELLS = 24
_EIGHTHS = " ▏▎▍▌▋▊▉"


@common.with_flags(common.SERVER, common.TABLES)
def query(
    options: Options,
    dsn: str | None,
    by: Annotated[str | None, typer.Option(metavar="AXES", help="The axes to cross, with commas between.")] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="AXIS[=VALUE]", help="It has a value, or this one. Repeatable.")
    ] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="TIME", help="From this date or time on.")] = None,
    end: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Up to it, and not including it.")] = None,
    sort: Annotated[str | None, typer.Option(metavar="COLUMN", help="A sum, largest first, or an axis.")] = None,
    limit: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=common.MOST_ROWS, help=f"The first N rows. Else {TABLE_ROWS}; all in CSV and JSON."
        ),
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the result as CSV.")] = False,
    as_json: common.Json = False,
) -> None:
    """Cross the axes of a rollup, such as bot, url and date."""
    if as_csv and as_json:
        raise UsageError("give one of --csv and --json")
    question = rollups.Question(
        by=[name.strip() for name in by.split(",")] if by else [],
        where=where_conditions(Rules(where=where or ())),
        start=None if start is None else parse_moment("--from", start),
        end=None if end is None else parse_moment("--to", end),
        sort=sort,
        limit=limit,
    )
    if not (as_csv or as_json or limit):
        question = replace(question, limit=TABLE_ROWS + 1)  # one more tells whether there are more
    with friendly_errors(), connect(dsn) as connection:
        cube = rollups.find_cube(connection, options)
        answer = rollups.ask(connection, cube, question)
        batches = chain([next(answer, [])], answer)  # a refusal comes before any output
        columns = {**{name: cube.axes[name] for name in question.by}, **cube.measures}
        if as_csv:
            _print_csv(batches, columns)
        elif as_json:
            _print_json(chain.from_iterable(batches))
        else:
            measure = sort if sort and sort in cube.measures else next(iter(cube.measures))
            _print_bars(list(chain.from_iterable(batches)), list(columns), measure, limit or TABLE_ROWS)


def _print_bars(rows: list[Row], columns: list[str], measure: str, most: int) -> None:
    sizes = [float(row[measure]) if isinstance(row[measure], int | float | Decimal) else 0 for row in rows[:most]]
    largest = max(sizes, default=0)
    barred = [
        # Times stay in the job's zone, which is also that of --from and --to.
        {name: str(value) if isinstance(value, datetime) else value for name, value in row.items()}
        | {"": _bar(size / largest if size > 0 else 0)}
        for row, size in zip(rows, sizes, strict=False)
    ]
    print_table(barred, [*columns, ""])
    if len(rows) > most:
        say(f"note: these are the first {most} rows; --limit, --csv and --json give more")


def _bar(share: float) -> str:
    cells, eighths = divmod(max(round(share * BAR_CELLS * 8), share > 0), 8)
    return "█" * cells + _EIGHTHS[eighths]


def _print_json(rows: Iterable[Row]) -> None:
    print("[", end="")
    for number, row in enumerate(rows):
        print(",\n" if number else "", json.dumps(row, default=as_json), sep="", end="")
    print("]")


def _print_csv(batches: Iterable[list[Row]], terms: Mapping[str, Term]) -> None:
    columns = [Column(name, INT8 if term.kind in INTEGERS else TEXT) for name, term in terms.items()]
    writer = open_writer("csv", pa.PythonFile(sys.stdout.buffer, "w"), columns)
    for rows in batches:
        cells = {
            column.name: [
                value if (value := row[column.name]) is None or column.type is INT8 else as_json(value) for row in rows
            ]
            for column in columns
        }
        for text in writer.encode(pa.table(cells, held_schema(columns))):
            writer.write(text)
    writer.close()
