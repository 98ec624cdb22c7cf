"""`fastclick load`."""

from fastclick.cli import common
from fastclick.options import Options


@common.with_flags(common.SERVER, common.READING, common.RULES, common.MERGE, common.RUNNING, common.ONE_RUN)
def load(sources: common.Sources, options: Options, dsn: str | None, as_json: common.Json = False) -> None:
    """Load logs into PostgreSQL, exactly once."""
    from fastclick.api import run_load
    from fastclick.cli.display import progress_display

    with progress_display() as progress:
        report = run_load(sources, dsn, options, progress)
    common.finish(report, options, as_json)
