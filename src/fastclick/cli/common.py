"""Flags that several commands share. Importing this is cheap: `--help` loads nothing heavy."""

import functools
import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from typing import Annotated, Any

import typer

from fastclick.errors import FastclickError, UsageError
from fastclick.options import MOST_WORKERS, Options
from fastclick.report import Report
lazy from fastclick.api import chosen_server
lazy from fastclick.cli.display import print_summary

MOST_ROWS = 10**12

Sources = Annotated[
    list[str], typer.Argument(metavar="SOURCE", help="Files, folders, globs, s3:// or gs:// URLs, or - for stdin.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

RunId = Annotated[int | None, typer.Option("--run", metavar="ID", help="Only this run.", show_default=False)]

OnConflict = StrEnum("OnConflict", "update replace skip reject")
OnMissing = StrEnum("OnMissing", "insert reject")
Period = StrEnum("Period", "day month")


def _flag(name: str, type: Any, help: str, metavar: str | None = None, **more: Any) -> inspect.Parameter:
    option = typer.Option("--" + name.replace("_", "-"), help=help, metavar=metavar, show_default=False, **more)
    annotation, default = (bool, False) if type is bool else (type | None, None)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, annotation=Annotated[annotation, option], default=default
    )


SERVER = [
    _flag("dsn", str, "The server. Else FASTCLICK_DSN, else libpq's own settings.", "DSN"),
    _flag("local", bool, "Use the private server, and start it if need be."),
]
READING = [
    _flag(
        "format", str, "A format's name, or apache:, nginx: or goaccess: and a format string. Else detected.", "NAME"
    ),
    _flag("record", str, "Where the records are in a JSON or XML document.", "PATH"),
    _flag("delimiter", str, "The CSV delimiter. Else detected.", "CHAR"),
    _flag("decimal", str, "The decimal mark, . or ,", "CHAR"),
    _flag("encoding", str, "The text encoding. Else UTF-8.", "NAME"),
    _flag("timezone", str, "The zone of times that have none. Else UTC.", "ZONE"),
    _flag("time_format", str, "How times are written, in strptime codes.", "FORMAT"),
]
TABLES = [
    _flag("job", str, "A built-in job or a job file.", "NAME|FILE"),
    _flag("table", str, "The table, quoted as in SQL.", "[SCHEMA.]NAME"),
]
TARGET = [
    *TABLES,
    _flag("set", list[str], "A constant field. Repeatable.", "NAME=VALUE"),
]
RULES = [
    *TARGET,
    _flag("map", list[str], "Fill a column from a field. Repeatable.", "COLUMN=FIELD"),
    _flag("type", list[str], "Give a column a PostgreSQL type. Repeatable.", "COLUMN=TYPE"),
    _flag("where", list[str], "Keep records where a field has a value, or this one. Repeatable.", "FIELD[=VALUE]"),
]
MERGE = [
    _flag("key", str, "The columns that identify a row, with commas between.", "COLUMNS"),
    _flag("on_conflict", OnConflict, "What a record does to the row that has its key. Else update."),
    _flag("on_missing", OnMissing, "What a record with a new key does. Else insert."),
    _flag("newest", str, "Ignore a record whose value here is lower than the stored one.", "COLUMN"),
]
MAX_REJECTS = [_flag("max_rejects", str, "Accept this many rejected records, and stop at more.", "N|P%")]
WRITING = [
    _flag(
        "workers", int, "Connections that write side by side. Else one per core, 2 to 4.", "N", min=1, max=MOST_WORKERS
    ),
    _flag("max_rate", float, "Load at most this many records a second.", "ROWS", min=1),
    _flag("partition_by", Period, "Partition a new table by time, and add partitions as rows need them."),
]
RUNNING = [*WRITING, *MAX_REJECTS]
ARCHIVE = [
    _flag("archive", str, "Move finished files, compressed, to this folder or s3:// or gs:// URL.", "PLACE"),
    _flag("closed_after", str, "A file is finished only once unchanged for this long. Under watch, else 5m.", "AGE"),
]
CLUSTER = [_flag("cluster", str, "Run a task per file on this Dask scheduler.", "ADDRESS")]
DRY_RUN = [_flag("dry_run", bool, "Do all the work, report it, and roll it back.")]
ONE_RUN = [
    _flag("reload", bool, "Load files again that are already loaded."),
    _flag("allow_duplicates", bool, "Let --reload append the same rows again."),
    _flag("atomic", bool, "All or nothing: one connection, one transaction."),
    *DRY_RUN,
    _flag("defer_indexes", bool, "Drop non-unique indexes, and build them again afterwards."),
]


def with_flags(*groups: list[inspect.Parameter]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Adds groups of flags to a command, which receives them as its parameters `options` and, with SERVER, `dsn`."""
    flags = [flag for group in groups for flag in group]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = inspect.signature(command).parameters

        @functools.wraps(command)
        def run(**given: Any) -> None:
            shared = {flag.name: given.pop(flag.name) for flag in flags}
            server = {name: shared.pop(name) for name in ("dsn", "local") if name in shared}
            if "options" in own:
                given["options"] = _options(shared)
            if server:
                given["dsn"] = _dsn(**server)
            command(**given)

        kept = [
            each.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name, each in own.items()
            if name not in ("options", "dsn")
        ]
        run.__signature__ = inspect.Signature([*kept, *flags])  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in [*kept, *flags]}
        return run

    return decorate


def _options(flags: dict[str, Any]) -> Options:
    for name in ("map", "set", "type"):
        if flags.get(name):
            flags[name] = _pairs(name, flags[name])
    return Options.of(**{name: value.value if isinstance(value, StrEnum) else value for name, value in flags.items()})


def _pairs(flag: str, texts: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not name or not equals:
            raise UsageError(f"--{flag} expects NAME=VALUE, and got {text!r}")
        if pairs.setdefault(name, value) != value:
            raise UsageError(f"--{flag} gives {name} two values: {pairs[name]!r} and {value!r}")
    return pairs


def _dsn(dsn: str | None, local: bool) -> str | None:
    if not local:
        return dsn
    return chosen_server(dsn, local)


@contextmanager
def interruptible(report: Report) -> Iterator[None]:
    """Ctrl-C or SIGTERM fails the run, whose report is still told."""
    try:
        yield
    except KeyboardInterrupt:
        report.status, report.error = "failed", report.error or "interrupted"


@contextmanager
def reported(options: Options, as_json: bool) -> Iterator[Report]:
    """Gives a report to fill in. However the work ends, prints its summary and exits with its code."""
    report = Report()
    try:
        with interruptible(report):
            yield report
    except UsageError:
        raise
    except FastclickError as error:
        report.status, report.error = "failed", str(error)
    print_summary(report)
    conclude(report, as_json, rejects_allowed=options.running.max_rejects is not None)


def conclude(report: Report, as_json: bool, *, rejects_allowed: bool) -> None:
    if as_json:
        with suppress(BrokenPipeError):  # the exit code still tells
            print(json.dumps(report.to_dict()))
    if report.status == "failed":
        raise typer.Exit(1)
    if report.rejected and not rejects_allowed:
        raise typer.Exit(3)
