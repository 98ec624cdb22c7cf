"""`fastclick watch`."""

import logging
from contextlib import ExitStack, suppress
from typing import Annotated

import typer

from fastclick.cli import common, monitored
from fastclick.monitoring.events import tell
from fastclick.options import Options
from fastclick.report import Health, Report
lazy from fastclick.monitoring.metrics import serving
lazy from fastclick.watching import run_watch

Metrics = Annotated[
    str | None,
    typer.Option(metavar="[HOST:]PORT", help="Serve Prometheus metrics; on loopback unless a host is given."),
]


@common.with_flags(common.SERVER, common.READING, common.RULES, common.MERGE, common.WRITING, common.ARCHIVE)
def watch(
    sources: common.Sources,
    options: Options,
    dsn: str | None,
    metrics: Metrics = None,
    log_json: monitored.LogJson = False,
    as_json: common.Json = False,
) -> None:
    """Keep loading logs as they appear, grow and rotate. SIGTERM or Ctrl-C stops it."""
    report, health = Report(), Health()
    with monitored.monitored("watch", report, log_json), suppress(KeyboardInterrupt), ExitStack() as stack:
        if metrics:
            url = stack.enter_context(serving(metrics, report, health))
            tell(logging.INFO, "metrics", f"metrics at {url}", url=url)
        run_watch(sources, dsn, options, report, health)
    common.conclude(report, as_json, rejects_allowed=True)
