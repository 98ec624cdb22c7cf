"""`fastclick.watch`, which the command of that name also goes through."""

import logging
import threading
import time
from collections.abc import Sequence
from typing import Any

from fastclick.api import Path, chosen_server
from fastclick.archive import Archive
from fastclick.engine.follower import Follower
from fastclick.engine.run import Run
from fastclick.engine.watched import Listing
from fastclick.errors import FastclickError, LoadError, Outage, UsageError
from fastclick.monitoring.events import tell
from fastclick.options import Options, parse_age
from fastclick.postgres.connection import ServerError
from fastclick.report import Health, Report
from fastclick.sources import patterns_of

CLOSED_AFTER = "5m"
RECONNECT_SECONDS = 1
_FOR_ONE_RUN = ("reload", "allow_duplicates", "atomic", "dry_run", "defer_indexes", "cluster", "max_rejects")


def watch(
    source: Path | Sequence[Path],
    dsn: str | None = None,
    *,
    local: bool = False,
    stop: threading.Event | None = None,
    **options: Any,
) -> Report:
    """Keeps loading files, folders, globs or URLs, until `stop` is set or it is interrupted.

    The options are the command's flags. Files that fail are told to the logger `fastclick`. Raises LoadError if it
    cannot go on.
    """
    report = Report()
    patterns, chosen = patterns_of(source), Options.of(**options)
    run_watch(patterns, chosen_server(dsn, local), chosen, report, Health(), stop)
    if report.status == "failed":
        raise LoadError(report)
    return report


def run_watch(
    patterns: Sequence[str],
    dsn: str | None,
    options: Options,
    report: Report,
    health: Health,
    stop: threading.Event | None = None,
) -> None:
    """Keeps `report` and `health` up to date. Only wrong usage is raised: any other failure is reported."""
    running, stop, started = options.running, stop or threading.Event(), time.monotonic()
    options.refuse(_FOR_ONE_RUN, "is for a load that ends, not for watch")
    closed_after = parse_age("--closed-after", running.closed_after or CLOSED_AFTER).total_seconds()
    try:
        archive = None if running.archive is None else Archive(running, patterns)
        follower = Follower(Listing(patterns, closed_after), archive, health, stop)
        while not _one_run(Run(dsn, options, follower.tick, report, "watch"), follower, patterns):
            report.status, report.error = "ok", ""
            if stop.wait(RECONNECT_SECONDS):
                break
    except KeyboardInterrupt:
        report.status, report.error = "ok_with_rejects" if report.rejected else "ok", ""
    except UsageError:
        raise
    except FastclickError as error:
        report.status, report.error = "failed", str(error)
    report.seconds = round(time.monotonic() - started, 3)


def _one_run(run: Run, follower: Follower, patterns: Sequence[str]) -> bool:
    """False if it ended because the server went away."""
    if run.report.run:  # a missing server is an error only at the start
        try:
            run.control.connection.execute("SELECT")
        except ServerError:
            return False
    try:
        with run.recorded():
            tell(logging.INFO, "watching", f"watching {', '.join(patterns)}", run=run.report.run)
            follower.follow(run)
    except Outage as error:
        tell(logging.ERROR, "server_lost", f"waiting for the server; {error}", run=run.report.run)
        return False
    return True
