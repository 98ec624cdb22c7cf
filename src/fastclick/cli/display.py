"""Progress and summaries, on stderr."""

import logging
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

lazy from rich import progress as bars
lazy from rich.console import Console

from fastclick.monitoring.events import json_line
from fastclick.report import Progress, Report

PLAIN_LINE_SECONDS = 10
FILES_NAMED = 10

_VISIBLE = {code: f"\\x{code:02x}" for code in [*range(0x20), *range(0x7F, 0xA0)] if chr(code) not in "\n\t"}


def printable(text: str) -> str:
    """Spells out control characters, so that log text cannot drive the terminal."""
    return text.translate(_VISIBLE)


def say(text: str) -> None:
    with suppress(BrokenPipeError):  # the work goes on when nobody listens
        print(printable(text), file=sys.stderr, flush=True)


@contextmanager
def progress_display(log_json: bool = False) -> Iterator[Callable[[Progress], None]]:
    """Gives a progress callback: a bar on a terminal, and otherwise a plain line now and then."""
    started = shown = time.monotonic()

    def rate(progress: Progress) -> str:
        return f"{progress.records:,} records, {progress.records / (time.monotonic() - started):,.0f}/s"

    def plain(progress: Progress) -> None:
        nonlocal shown
        if time.monotonic() - shown >= PLAIN_LINE_SECONDS:
            shown = time.monotonic()
            share = f", {progress.bytes_done / progress.bytes_total:.0%}" if progress.bytes_total else ""
            line = f"{rate(progress)}{share}: {progress.path}"
            say(json_line(logging.INFO, "progress", line, **vars(progress)) if log_json else line)

    if log_json or not sys.stderr.isatty():
        yield plain
        return

    columns = (
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.TransferSpeedColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda now: bar.update(task, completed=now.bytes_done, total=now.bytes_total, description=rate(now))


def print_summary(report: Report) -> None:
    for line in summary_lines(report):
        say(line)


def summary_lines(report: Report) -> Iterator[str]:
    told = [file for file in report.files if file.message and file.status != "failed"]
    for file in told[:FILES_NAMED] + [file for file in report.files if file.status == "failed"]:
        yield f"{file.status}: {file.path}: {file.message}"
    for message, count in Counter(file.message for file in told[FILES_NAMED:]).most_common(3):
        yield f"{count:,} more: {message}"
    for note in report.notes:
        yield f"note: {note}"
    if report.scrubbed:
        yield f"note: {report.scrubbed:,} values held NUL or invalid UTF-8; if the input is not UTF-8, pass --encoding"
    for name, counts in report.outputs.items():
        yield f"{name}: " + (", ".join(f"{n:,} {what}" for what, n in vars(counts).items() if n) or "no rows")
    if report.files or report.records or not report.error:
        yield totals(report)
    if report.error:
        yield f"error: {report.error}"


def totals(report: Report) -> str:
    counts = [*Counter(file.status for file in report.files).items(), ("archived", report.archived)]
    files = ", ".join(f"{n:,} {status}" for status, n in counts if n)
    written = 0 if report.status == "failed" and not report.outputs else report.written
    return (
        f"{report.records:,} record{'s' * (report.records != 1)}: {written:,} written,"
        f" {report.filtered:,} filtered,"
        f" {report.rejected:,} rejected in {report.seconds:.2f} s ({report.records / max(report.seconds, 1e-6):,.0f}/s)"
    ) + (f"; files: {files}" if files else "")
