"""Connects a command that may run unattended to its log, its metrics file and Sentry."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from fastclick.cli.display import say, summary_lines, totals
from fastclick.errors import FastclickError
from fastclick.monitoring.events import json_line, log, tell
from fastclick.report import Report
lazy from fastclick.monitoring.metrics import write_file
lazy from fastclick.monitoring.sentry import reporting

LogJson = Annotated[bool, typer.Option("--log-json", help="Write messages as JSON lines.")]
MetricsFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write Prometheus metrics here at the end, also after a failure.")
]

# In plain text, the summary tells of these.
_SUMMED_UP = ("file", "finished", "run_failed")


class _Stderr(logging.Handler):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def emit(self, record: logging.LogRecord) -> None:
        event, fields = vars(record)["event"], vars(record)["fields"]
        if self._as_json:
            say(json_line(record.levelno, event, record.getMessage(), **fields))
        elif event not in _SUMMED_UP:
            say(("" if record.levelno == logging.INFO else f"{record.levelname.lower()}: ") + record.getMessage())


@contextmanager
def monitored(command: str, report: Report, log_json: bool, metrics_file: Path | None = None) -> Iterator[None]:
    """However the work inside ends, all of them learn of it."""
    log.setLevel(logging.INFO)
    log.addHandler(_Stderr(log_json))
    with ExitStack() as stack:
        exit_code = 0
        try:
            if sentry_dsn := os.environ.get("FASTCLICK_SENTRY_DSN"):
                stack.enter_context(reporting(sentry_dsn, command))
            yield
        except FastclickError as error:
            report.status, report.error, exit_code = "failed", str(error), error.exit_code
        except Exception:
            report.status = "failed"
            raise
        finally:
            if metrics_file:
                _write_metrics(metrics_file, report)
        _tell_end(report, log_json)
    if not log_json:
        for line in [f"error: {report.error}"] if exit_code else summary_lines(report):
            say(line)
    if exit_code:
        raise typer.Exit(exit_code)


def _write_metrics(path: Path, report: Report) -> None:
    try:
        write_file(path, report)
    except FastclickError as error:
        report.status, report.error = "failed", report.error or str(error)


def _tell_end(report: Report, in_detail: bool) -> None:
    for file in report.files if in_detail else ():
        if file.status != "skipped":
            level = logging.WARNING if file.status == "failed" else logging.INFO
            fields = {name: value for name, value in vars(file).items() if name != "message"}
            tell(level, "file", file.message or file.status, **fields)
    books = {name: value for name, value in vars(report).items() if name not in ("files", "outputs")}
    books["outputs"] = {name: vars(counts) for name, counts in report.outputs.items()}
    if report.status == "failed":
        failed = [file.path for file in report.files if file.status == "failed"]
        tell(logging.ERROR, "run_failed", report.failure, **books, failed_files=failed[:10])
    else:
        tell(logging.INFO, "finished", totals(report), **books)
