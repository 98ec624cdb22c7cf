"""`fastclick.load`, which the command of that name also goes through."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from fastclick import sources
from fastclick.archive import Archive
from fastclick.engine.archiving import archive_loaded
from fastclick.engine.retry import Retry
from fastclick.engine.run import Run
from fastclick.errors import FastclickError, LoadError, UsageError
from fastclick.options import Options
from fastclick.postgres.views import Scope
from fastclick.postgres.windows import parse_moment
from fastclick.report import Progress, Report
lazy from fastclick.engine.cluster import load_on_cluster
lazy from fastclick.engine.rebuild import Rebuild
lazy from fastclick.postgres.private import PrivateServer

Path = str | os.PathLike[str]


def load(
    source: Path | Sequence[Path] | Any,
    dsn: str | None = None,
    *,
    local: bool = False,
    progress: Callable[[Progress], None] | None = None,
    **options: Any,
) -> Report:
    """Loads files, folders, globs, URLs or an Arrow stream. The options are the command's flags.

    Raises LoadError, which holds the report, if the run or any file failed. Rejected records are no failure.
    """
    if not (progress is None or callable(progress)):
        raise UsageError(f"progress expects a function, and got a value of type {type(progress).__name__}")
    report = Report()
    chosen = Options.of(**options)
    given = source if hasattr(source, "__arrow_c_stream__") else sources.patterns_of(source)
    run_load(given, chosen_server(dsn, local), chosen, progress, report)
    if report.status == "failed":
        raise LoadError(report)
    return report


def chosen_server(dsn: str | None, local: bool) -> str | None:
    """Starts the private server, if that is the one."""
    if not isinstance(dsn, str | None):
        raise UsageError(f"--dsn expects a string, and got a value of type {type(dsn).__name__}")
    if not local:
        return dsn
    if dsn is not None:
        raise UsageError("--local and --dsn name two servers: give one")
    return PrivateServer().start()


def run_load(
    source: Any, dsn: str | None, options: Options, progress: Callable[[Progress], None] | None, report: Report
) -> None:
    """Fills in `report`, also when interrupted. Only wrong usage is raised: any other failure is reported."""
    if options.running.archive is None:
        options.refuse(["closed_after"], "goes with --archive, or with watch")
    with _reported(report):
        run = Run(dsn, options, progress, report)
        if hasattr(source, "__arrow_c_stream__"):
            if options.running.cluster or options.running.archive is not None:
                raise UsageError("--cluster and --archive are for files, and an Arrow stream is none")
            with run.recorded():
                run.load_arrow(source)
        else:
            given: list[Any] = [source] if isinstance(source, str | os.PathLike) else list(source)
            archive = None if options.running.archive is None else Archive(options.running, _paths(given))
            found = given if given and isinstance(given[0], sources.Source) else sources.find(given)
            if options.running.cluster:
                return load_on_cluster(run, found)
            with run.recorded():
                items = run.load(found)
                if archive and not options.running.dry_run:
                    archive_loaded(archive, items, run)


def run_retry(scope: Scope, overwrite: bool, dsn: str | None, options: Options, report: Report) -> None:
    """Loads stored rejects again, and reports as `run_load` does."""
    with _reported(report):
        run = Run(dsn, options, None, report, "retry")
        with run.recorded():
            Retry(run, overwrite).all_in(scope)


def run_rebuild(
    patterns: Sequence[Path],
    start: str,
    end: str,
    drop_missing: bool,
    dsn: str | None,
    options: Options,
    progress: Callable[[Progress], None] | None,
    report: Report,
) -> None:
    """Replaces a window of time with what the sources say, and reports as `run_load` does."""
    with _reported(report):
        run = Run(dsn, replace(options, running=replace(options.running, atomic=True)), progress, report, "rebuild")
        rebuild = Rebuild(run, parse_moment("--from", start), parse_moment("--to", end), drop_missing)
        found = sources.find(patterns)
        with run.recorded():
            rebuild.from_sources(found)


def _paths(given: Sequence[Path | sources.Source]) -> list[str]:
    return [each.path if isinstance(each, sources.Source) else os.fspath(each) for each in given]


@contextmanager
def _reported(report: Report) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except FastclickError as error:
        report.status, report.error = "failed", str(error)
