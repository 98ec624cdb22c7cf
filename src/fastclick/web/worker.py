"""Runs one task, in a process of its own. The dispatcher sends it on stdin, and holds that open while it lives."""

import os
import pickle
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from fastclick import signals
from fastclick.api import run_load, run_retry
from fastclick.errors import FastclickError
from fastclick.options import Options
from fastclick.postgres.connection import Link
from fastclick.postgres.views import Row, Scope
from fastclick.report import Report
from fastclick.web import folders, queue, uploads
from fastclick.web.choices import Choices
from fastclick.web.settings import Settings

MOST_NOTES = 10


def work(settings: Settings, task: Row) -> None:
    link, report, noted = Link(settings.dsn), Report(), False

    def note_run(_: object = None) -> None:
        nonlocal noted
        if report.run and not noted:
            link.call(queue.note_run, task["id"], report.run)
            noted = True

    try:
        _run(link, settings, task, note_run, report)
    except FastclickError as error:
        report.status, report.error = "failed", str(error)
    finally:
        note_run()
    status, message = _outcome(report, link.call(queue.get, task["id"]))
    link.call(queue.end, task["id"], status, message, _notes(report))


def _outcome(report: Report, totals: Row) -> tuple[str, str]:
    """The totals also count the task's runs before a pause or a crash."""
    if report.status != "ok":
        return report.status, report.failure
    if report.files and not totals["records"] and all(file.status == "skipped" for file in report.files):
        return "skipped", max((file.message for file in report.files), key=len)
    return "ok_with_rejects" if totals["rejected"] else "ok", ""


def _run(link: Link, settings: Settings, task: Row, note_run: Callable[[object], None], report: Report) -> None:
    request = task["request"]
    if task["kind"] == "retry":
        scope, options = (
            Scope([request["table"]], request["run"]),
            Options.of(time_format=request["time_format"] or None),
        )
        return run_retry(scope, request["overwrite"], link.dsn, options, report)
    options = link.call(Choices(**request["choices"]).resolve, settings)
    source: object
    if task["kind"] == "import":
        source = folders.find(request["source"], settings.folders)
    else:
        upload = link.call(uploads.get, task["upload"])
        link.call(uploads.verify, settings, upload)
        source = uploads.path_of(settings, upload)
    run_load(source, link.dsn, options, note_run, report)


def _notes(report: Report) -> list[str]:
    failures = [f"{file.path}: {file.message}" for file in report.files if file.status == "failed" and not report.error]
    scrubbed = [f"{report.scrubbed:,} values held NUL or invalid UTF-8: check the encoding"] if report.scrubbed else []
    notes = [note for note in report.notes if not note.startswith("`fastclick rejects`")]  # the page links to them
    return [*failures[1:], *scrubbed, *notes][:MOST_NOTES]


def _die_with_dispatcher() -> None:
    """The next dispatcher resumes the task, and must not find a stray process at it."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt), signals.as_interruptions():
        given = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_die_with_dispatcher, daemon=True).start()
        work(*given)
