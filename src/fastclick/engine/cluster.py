"""`load --cluster`: each file is a load of its own on some worker. The ledger makes a repeated one harmless."""

import os
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import NamedTuple

from fastclick import jobs, sources
from fastclick.cluster import Cluster, Notes, Task, portable
from fastclick.engine.run import UNREAD, Run
from fastclick.errors import FastclickError, InputError, UsageError
from fastclick.options import Options
from fastclick.postgres import tasks
from fastclick.postgres.connection import ServerError, friendly_errors
from fastclick.postgres.tasks import Parent, Try
from fastclick.reading import Opened
from fastclick.report import FileReport, OutputCounts, Report
from fastclick.sources import Source

_REFUSED = {
    "atomic": "tasks commit apart",
    "dry_run": "tasks commit apart",
    "reload": "a repeated task would load its file a third time",
    "max_rate": "tasks keep no common pace",
    "archive": "archive the files with a load on one machine afterwards",
}


class _Done(NamedTuple):
    file: FileReport
    notes: list[str]


def load_on_cluster(run: Run, found: Sequence[Source]) -> None:
    running = run.options.running
    for name, why in _REFUSED.items():
        if getattr(running, name):
            raise UsageError(f"--cluster cannot go with --{name.replace('_', '-')}: {why}")
    # A share of rejects is one of the whole run, which no task can judge.
    most_rejects = None if run.feeder.limit and run.feeder.limit.relative else running.max_rejects
    options = replace(
        portable(run.options, found), running=replace(running, workers=running.workers or 1, max_rejects=most_rejects)
    )
    with closing(Cluster(running.cluster or "")) as cluster, run.recorded():
        run.report.files += [FileReport(source.path, "failed", message=UNREAD) for source in found]
        _fix_tables(run, found)
        try:
            _gather(run, cluster, found, options)
        except BaseException:
            with suppress(ServerError, FastclickError):
                run.control.connection.execute("SELECT")  # a server that was given up on is not waited for again
                _count(run)
            raise
        _count(run)


def _fix_tables(run: Run, found: Sequence[Source]) -> None:
    """As on one machine, the first file with records decides what an inferred table looks like."""
    for source in found:
        with suppress(InputError), closing(Opened(source, jobs.reading_options(run.options))) as file:
            binding = file.bind(run.loader.binder)
            if binding.outputs:
                run.feeder.sink(binding, defer=False)
                return


def _gather(run: Run, cluster: Cluster, found: Sequence[Source], options: Options) -> None:
    feeder, report, notes = run.feeder, run.report, Notes()
    dsn = os.environ.get("FASTCLICK_DSN") if run.control.dsn is None else run.control.dsn
    parent = run.pipeline.control(tasks.as_parent, run.pipeline.run)
    feeder.bytes_total = sum(source.size or 0 for source in found)
    work = (Task(source.path, _load_file, number, parent, dsn, options) for number, source in enumerate(found))
    with closing(cluster.results(work, feeder.tick)) as results:
        for number, done in enumerate(results):
            report.files[number] = done.file
            report.records += done.file.records
            report.rejected += done.file.rejected
            feeder.books.finished.add(id(done.file))
            notes.add(done.file.path, (note for note in done.notes if note not in feeder.notes))
            feeder.path = done.file.path
            feeder.bytes_done += found[number].size or 0
            feeder.tick()
            if options.running.max_rejects is not None:
                run.check_rejects()
    report.notes += notes.told()


def _count(run: Run) -> None:
    """A task reports only its last try. The ledger has all that was committed."""
    tries: dict[int, Try] = {}
    run.pipeline.control(tasks.take_over, run.pipeline.run, tries)
    report = run.report
    reported = [file.records for file in report.files]
    for file in report.files:
        file.records = file.rejected = 0
    for each in tries.values():
        report.files[each.task].records += each.records
        report.files[each.task].rejected += each.rejected
        report.filtered += each.filtered
        report.scrubbed += each.scrubbed
        for name, counts in each.outputs.items():
            report.outputs.setdefault(name, OutputCounts()).add(counts)
    report.records = sum(file.records for file in report.files)
    report.rejected = sum(file.rejected for file in report.files)
    for file, records in zip(report.files, reported, strict=True):
        if file.records > records and file.status != "failed":
            file.status, file.message = "loaded", ""


def _load_file(path: str, number: int, parent: Parent, dsn: str | None, options: Options) -> _Done:
    found = sources.find([path], missing_ok=True)
    if not found:
        return _Done(FileReport(path, "failed", message="a worker cannot see it: all need the same paths"), [])
    run = Run(dsn, options, None, report := Report(), "task")
    run.feeder.parent = parent.id
    with friendly_errors(), closing(run.control):
        tasks.check_parent(run.control.connection, parent)
        with run.recorded():
            run.pipeline.control(tasks.enrol, run.pipeline.run, parent, number)
            run.load(found)
    return _Done(report.files[0], report.notes)
