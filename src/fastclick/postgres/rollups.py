"""Crossed questions on a job's table: its sums, grouped by any of its other columns, within a window of time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date, datetime

import psycopg
from psycopg.rows import dict_row

from fastclick import jobs
from fastclick.errors import DatabaseError, UsageError
from fastclick.jobs.model import suggest
from fastclick.options import Options
from fastclick.postgres.catalog import find_table
from fastclick.postgres.connection import Connection, explain, literal, one, quote, transaction
from fastclick.postgres.views import Row
from fastclick.postgres.windows import Clock
from fastclick.tables import Output

INTEGERS = ("int2", "int4", "int8")
_MOMENTS = ("timestamp", "timestamptz")
# Other kinds are shown, grouped and compared as their text.
_PLAIN = (*INTEGERS, *_MOMENTS, "text", "date", "numeric", "float4", "float8", "bool")
_ROWS_PER_FETCH = 5000


@dataclass(frozen=True)
class Term:
    sql: str
    kind: str


@dataclass(frozen=True)
class Cube:
    table: str
    axes: Mapping[str, Term]
    measures: Mapping[str, Term]
    clock: Clock | None
    zone: str


@dataclass(frozen=True)
class Question:
    by: Sequence[str] = ()
    where: Mapping[str, Sequence[str] | None] = field(default_factory=dict)  # None: it has a value
    start: datetime | None = None  # in the job's zone, unless it has its own
    end: datetime | None = None  # exclusive
    sort: str | None = None
    limit: int | None = None


def find_cube(connection: Connection, options: Options) -> Cube:
    """The table of --job. A table with no sums has its number of rows as the measure."""
    output = _output(options)
    relation = find_table(connection, output.table)
    if relation is None:
        raise DatabaseError(f"there is no table {output.table} yet: load something with this job first")
    combines = {column.name: column.combine for column in output.columns}
    axes, measures = {}, {}
    for column in relation.columns:
        name, kind, combine = quote(column.name), column.type.kind, combines.get(column.name)
        if combine in ("count", "sum"):
            measures[column.name] = Term(f"coalesce(sum({name}), 0){'::int8' if kind in INTEGERS else ''}", kind)
        elif combine in ("min", "max"):
            measures[column.name] = Term(f"{combine}({name})", kind)
        else:
            axes[column.name] = Term(name, kind) if kind in _PLAIN else Term(f"{name}::text", "text")
    clock = Clock.of(output, {column.name: column.type.kind for column in relation.columns})
    if clock and clock.kinds[0] in _MOMENTS and "date" not in measures:
        axes.setdefault("date", Term(f"{quote(clock.names[0])}::date", "date"))
    return Cube(relation.name, axes, measures or {"rows": Term("count(*)", "int8")}, clock, output.zone)


def _output(options: Options) -> Output:
    """--table picks one of a job's several tables, or else renames its only one."""
    if options.rules.job is None:
        raise UsageError("give the job that fills the table, as in --job crawl")
    outputs = jobs.declared_outputs(replace(options, rules=replace(options.rules, table=None)), None)
    by_table = {output.table: output for output in reversed(outputs)}
    table = options.rules.table
    if len(by_table) == 1:
        return replace(outputs[0], table=table or outputs[0].table)
    if table not in by_table:
        raise UsageError(f"the job has several tables: give --table and one of {', '.join(sorted(by_table))}")
    return by_table[table]


def last_day(connection: Connection, cube: Cube) -> date | None:
    """The latest day with rows, but not after today: one wrong clock must not hide all the others."""
    column = quote(_clock(cube).names[0])
    with _in_zone(connection, cube):
        day: date | None = one(
            connection, f"SELECT max({column})::date FROM {cube.table} WHERE {column} < current_date + 1"
        )
    return day


def ask(connection: Connection, cube: Cube, question: Question) -> Iterator[list[Row]]:
    """Yields the answer in batches: the axes of `by`, then every measure."""
    statement = _statement(cube, question)
    with _in_zone(connection, cube):
        if question.limit is not None and question.limit <= _ROWS_PER_FETCH:
            # The server never works in parallel for a cursor.
            yield connection.cursor(row_factory=dict_row).execute(statement).fetchall()
            return
        with connection.cursor("answer", row_factory=dict_row) as cursor:
            cursor.execute(statement)
            while rows := cursor.fetchmany(_ROWS_PER_FETCH):
                yield rows


@contextmanager
def _in_zone(connection: Connection, cube: Cube) -> Iterator[None]:
    try:
        with transaction(connection):
            connection.execute("SELECT set_config('timezone', %s, true)", [cube.zone])
            yield
    except psycopg.DataError as error:
        raise UsageError(f"a value does not fit its column: {explain(error)}") from None


def _statement(cube: Cube, question: Question) -> str:
    shown = {name: _term("axis", name, cube.axes) for name in question.by}
    groups = ", ".join(str(place + 1) for place in range(len(shown))) or "()"
    order = _order(cube, shown, question.sort)
    columns = ", ".join(f"{term.sql} AS {quote(name)}" for name, term in {**shown, **cube.measures}.items())
    tests = [_test(_term("axis", name, cube.axes), values) for name, values in question.where.items()]
    if question.start or question.end:
        tests.append(_clock(cube).window(question.start, question.end))
    return (
        f"SELECT {columns} FROM {cube.table} WHERE {' AND '.join(tests) or 'true'}"
        f" GROUP BY {groups} ORDER BY {order} LIMIT {literal(question.limit)}"
    )


def _term(what: str, name: str, among: Mapping[str, Term]) -> Term:
    if name not in among:
        raise UsageError(f"there is no {what} {name!r}{suggest(name, among)}")
    return among[name]


def _order(cube: Cube, shown: Mapping[str, Term], sort: str | None) -> str:
    """Largest first, but a question about time alone reads in the order of time."""
    if sort is None:
        of_time = set(shown) <= {"date", *(cube.clock.names if cube.clock else ())}
        sort = next(iter(shown if shown and of_time else cube.measures))
    _term("column to sort by", sort, {**shown, **cube.measures})
    first = f"{quote(sort)} DESC NULLS LAST" if sort in cube.measures else quote(sort)
    return ", ".join([first, *map(quote, shown)])


def _test(axis: Term, values: Sequence[str] | None) -> str:
    """As in a job's `where`, the empty string is no value."""
    empty = f"coalesce({axis.sql}::text, '') = ''"
    if values is None:
        return f"NOT {empty}"
    if any("\0" in value for value in values):
        raise UsageError("a value cannot hold NUL")
    return f"({' OR '.join(f'{axis.sql} = {literal(value)}' if value else empty for value in values)})"


def _clock(cube: Cube) -> Clock:
    if cube.clock is None:
        raise UsageError(f"{cube.table} has no time to cut by: the job's `time` must name its columns")
    return cube.clock
