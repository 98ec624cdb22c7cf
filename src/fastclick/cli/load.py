"""`fastclick load`."""

from fastclick.cli import common, monitored
from fastclick.options import Options
from fastclick.report import Report
lazy from fastclick.api import run_load
lazy from fastclick.cli.display import progress_display


@common.with_flags(
    common.SERVER,
    common.READING,
    common.RULES,
    common.MERGE,
    common.RUNNING,
    common.ONE_RUN,
    common.ARCHIVE,
    common.CLUSTER,
)
def load(
    sources: common.Sources,
    options: Options,
    dsn: str | None,
    metrics_file: monitored.MetricsFile = None,
    log_json: monitored.LogJson = False,
    as_json: common.Json = False,
) -> None:
    """Load logs into PostgreSQL, exactly once."""
    report = Report()
    with (
        monitored.monitored("load", report, log_json, metrics_file),
        common.interruptible(report),
        progress_display(log_json) as progress,
    ):
        run_load(sources, dsn, options, progress, report)
    common.conclude(report, as_json, rejects_allowed=options.running.max_rejects is not None)
