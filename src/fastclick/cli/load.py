"""`fastclick load`."""

from contextlib import suppress

from fastclick.cli import common
from fastclick.options import Options
from fastclick.report import Report


@common.with_flags(
    common.SERVER, common.READING, common.RULES, common.MERGE, common.RUNNING, common.ONE_RUN, common.CLUSTER
)
def load(sources: common.Sources, options: Options, dsn: str | None, as_json: common.Json = False) -> None:
    """Load logs into PostgreSQL, exactly once."""
    from fastclick.api import run_load
    from fastclick.cli.display import progress_display

    report = Report(status="failed", error="interrupted")
    with suppress(KeyboardInterrupt), progress_display() as progress:
        run_load(sources, dsn, options, progress, report)
    common.finish(report, options, as_json)
