"""One run of a command that loads: its row in the ledger, its report, and how it ends."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from itertools import accumulate, groupby

from fastclick import jobs
from fastclick.engine.books import Books
from fastclick.engine.feeder import Feeder
from fastclick.engine.intake import Item
from fastclick.engine.loader import Loader
from fastclick.engine.upkeep import upkeep
from fastclick.errors import DatabaseError, FastclickError
from fastclick.options import Options
from fastclick.postgres import catalog, ledger, runs, schema
from fastclick.postgres.connection import Backoff, Connection, Link, ServerError, Trouble, classify, explain, round_trip
from fastclick.report import FileReport, Progress, Report
from fastclick.sources import Source, total_size
lazy from fastclick.engine.streams import read_stream

MOST_DEFAULT_WORKERS = 4
UNREAD = "the run ended before it was loaded"


class Run:
    def __init__(
        self,
        dsn: str | None,
        options: Options,
        progress: Callable[[Progress], None] | None,
        report: Report,
        command: str = "load",
    ) -> None:
        running = options.running
        workers = running.workers or max(2, min(os.cpu_count() or 1, MOST_DEFAULT_WORKERS))
        self.options = options
        self.control = Link(dsn)
        self.feeder = Feeder(self.control, running, workers, Books(report), progress)
        self.pipeline = self.feeder.pipeline
        self.loader = Loader(self.feeder, options, workers)
        self.report = report
        self._command = command
        self._started = time.monotonic()

    @contextmanager
    def recorded(self) -> Iterator[None]:
        """Whatever happens inside, the report and the ledger tell it. Errors go on, with the report attached."""
        status, self.report.error = "failed", ""
        try:
            # Not through `call`: a server that was never there is not waited for.
            self.feeder.sizing.allow_for_distance(partial(round_trip, self.control.connection))
            with self.pipeline.atomic(keep=False) if self.options.running.dry_run else nullcontext():
                self.pipeline.control(self._begin)
                tends = not (self.options.running.dry_run or self.feeder.parent)
                with upkeep(self.control, self.pipeline, self.options, self.report) if tends else nullcontext():
                    yield
            status = self._conclude()
        except KeyboardInterrupt:
            status, self.report.error = "interrupted", "interrupted; the same command goes on from here"
            raise
        except (FastclickError, ServerError) as error:
            failure = error if isinstance(error, FastclickError) else DatabaseError(explain(error))
            self.report.error = str(failure)
            raise failure from None
        finally:
            self._end(status)

    def load(self, sources: Sequence[Source]) -> list[Item]:
        self.feeder.bytes_total = total_size(sources)
        before = accumulate((source.size or 0 for source in sources), initial=0)
        unread = partial(FileReport, status="failed", message=UNREAD)
        items = [Item(source, unread(source.path), offset) for source, offset in zip(sources, before, strict=False)]
        self.report.files += [item.report for item in items]
        self.as_asked(partial(self._load, items), repeatable=all(source.repeatable for source in sources))
        tables = [target.id for sink in self.feeder.sinks.values() for target in sink.targets.values()]
        if self.options.running.reload:
            tables += self.loader.targets  # a run that was stopped may have left it nothing else to do
        if self.pipeline.run and tables:
            self.pipeline.control(ledger.end_reload, tables, ledger.settings_of(self.options.rules.set))
        return items

    def load_arrow(self, stream: object) -> None:
        self.report.files.append(file := FileReport("<arrow>"))
        binding, blocks = read_stream(stream, self.loader.binder, self.feeder.sizing.bytes)
        self.loader.load_stream(file, binding, blocks, self.options.reading, atomic=self.options.running.atomic)

    def as_asked(self, work: Callable[[], None], repeatable: bool) -> None:
        """Under --atomic, does the work in one transaction: again after an outage, if it can be repeated."""
        if not self.options.running.atomic:
            return work()
        backoff, outermost = Backoff(), not self.control.pinned
        while True:
            try:
                with self.pipeline.atomic():
                    work()
                    if outermost:
                        self.check_rejects()  # a share of the records is known only now
                    return
            except ServerError as error:
                self.feeder.discard()
                if not repeatable or self.control.pinned or classify(error) in (Trouble.FATAL, Trouble.ROW):
                    raise
                backoff.wait(error)

    def check_rejects(self) -> None:
        if self.feeder.limit:
            self.feeder.limit.check(self.report.rejected, self.report.records)

    def _load(self, items: list[Item]) -> None:
        for repeatable, group in groupby(items, lambda item: item.source.repeatable):
            if repeatable:
                self.loader.load_files(list(group))
            else:
                for item in group:
                    item.settle("loaded")
                    self.loader.load_pipe(item)

    def _begin(self, connection: Connection) -> None:
        schema.ensure(connection)
        self.pipeline.run = run = runs.start(connection, self._command, self.options.rules)
        self.control.on_connect = partial(runs.show_alive, run=run)
        self.report.run = None if self.options.running.dry_run else run
        if tables := jobs.tables_of(self.options):
            for table in tables:
                catalog.split_name(connection, table)  # refuses what is no name, before the server does less kindly
            runs.note_tables(connection, run, tables)

    def _conclude(self) -> str:
        report = self.report
        self.check_rejects()
        if any(file.status == "failed" for file in report.files):
            return "failed"
        return "ok_with_rejects" if report.rejected else "ok"

    def _end(self, status: str) -> None:
        report = self.report
        with suppress(ServerError, FastclickError):
            if report.run and report.error:
                self.pipeline.stop()
        report.status = "failed" if status == "interrupted" else status  # type: ignore[assignment]
        for file in report.files:
            if report.error and file.status in ("loaded", "resumed") and id(file) not in self.feeder.books.finished:
                file.status, file.message = "failed", "the run ended before all of it was loaded"
        report.notes += dict.fromkeys(note for binding in self.loader.bindings for note in binding.notes())
        report.notes += self.feeder.notes
        if self.options.running.dry_run:
            report.notes.append("this was a dry run: nothing was stored")
        with suppress(ServerError, FastclickError):
            if report.run:
                runs.end(self.control.connection, report.run, report, status)
        self.pipeline.close()
        self.control.close()
        report.seconds = round(time.monotonic() - self._started, 3)
