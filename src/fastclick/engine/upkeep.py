"""What a run does for its tables before and after the rows: deferred indexes and statistics."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from fastclick import jobs
from fastclick.engine.pipeline import Pipeline
from fastclick.errors import DatabaseError, FastclickError
from fastclick.options import Options
from fastclick.postgres import indexes, statistics
from fastclick.postgres.connection import Link, ServerError, explain
from fastclick.report import Report

UNBUILT = "indexes that --defer-indexes dropped may still be missing; the next load builds them"


@contextmanager
def upkeep(control: Link, pipeline: Pipeline, options: Options, report: Report) -> Iterator[None]:
    restore = partial(_restore_indexes, control, pipeline.run, jobs.tables_of(options), report)
    defers = options.running.defer_indexes

    def restore_own() -> None:
        report.notes.append(UNBUILT)
        control.connection.execute("SELECT")  # a server that was given up on is not waited for again
        restore()
        report.notes.remove(UNBUILT)

    # A run that has just been killed may still seem alive, so what it dropped gets a second look at the end.
    look_again = not defers and restore()
    try:
        yield
    except BaseException:
        if defers:
            with suppress(ServerError, FastclickError):
                pipeline.stop()
            with suppress(ServerError, FastclickError):
                restore_own()
        raise
    if defers:
        restore_own()
    elif look_again and restore():
        report.notes.append("another run, which is still going, has dropped indexes and will build them")
    _analyze(control, report)


def _restore_indexes(control: Link, run: int, tables: Sequence[str] | None, report: Report) -> bool:
    """Builds what this run has dropped, and what dead runs left of these tables. True if a live run has dropped more.

    Only a run's own indexes can fail it.
    """
    failures: list[str] = []
    notes: list[str] = []
    found = control.call(indexes.deferred, run, tables)
    for index in (each for each in found if each.free):
        try:
            if control.call(indexes.build, index.id, run) and index.run != run:
                notes.append(f"built the indexes of {index.table} that run {index.run} had dropped")
        except ServerError as error:
            (failures if index.run == run else notes).append(
                f"the index {index.name} of {index.table} cannot be built again: {explain(error)}."
                f" Later loads will try; it is row {index.id} of fastclick.deferred_indexes"
            )
    report.notes += [note for note in dict.fromkeys(notes) if note not in report.notes]
    if failures:
        raise DatabaseError("\n".join(failures))
    return not all(index.free for index in found)


def _analyze(control: Link, report: Report) -> None:
    for table, counts in report.outputs.items():
        # The rows are in, and autovacuum will get there anyway.
        with suppress(ServerError):
            statistics.refresh(control.connection, table, counts.inserted + counts.updated + counts.deleted)
