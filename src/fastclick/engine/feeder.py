"""Packs pieces into spans and hands them to the pipeline, at the pace and within the limits that were asked for."""

import time
from collections.abc import Callable, Sequence

from fastclick.engine.books import Books
from fastclick.engine.pipeline import Pipeline, Rewind
from fastclick.engine.sizing import Sizing
from fastclick.engine.sorting import Sorting
from fastclick.engine.spans import Piece, Span
from fastclick.errors import UsageError
from fastclick.jobs import Binding
from fastclick.options import RejectLimit, Running
from fastclick.postgres import indexes, runs
from fastclick.postgres.connection import Link
from fastclick.postgres.sink import Sink
from fastclick.report import Progress
from fastclick.tables import Output

HEARTBEAT_SECONDS = 5


class Feeder:
    def __init__(
        self, control: Link, running: Running, workers: int, books: Books, progress: Callable[[Progress], None] | None
    ) -> None:
        self.books = books
        self.pipeline = Pipeline(control, workers, books)
        self.limit = None if running.max_rejects is None else RejectLimit.parse(running.max_rejects)
        self.sizing = Sizing(running.max_rate)
        self.sinks: dict[Binding, Sink] = {}
        self.notes: dict[str, None] = {}
        self.parent: int | None = None  # the run for which this one is a task
        self.path = ""
        self.bytes_done = 0
        self.bytes_total: int | None = None
        self._control = control
        self._running = running
        self._progress = progress
        self._span: Span | None = None
        self._add_up = True
        self._sorting = Sorting(1 if running.atomic or running.dry_run else workers)
        self._records = self._submitted_bytes = 0
        self._due = self._beaten = time.monotonic()

    def sink(self, binding: Binding, late: bool = False, defer: bool = True) -> Sink:
        """Creates the job's missing tables, so it is called only once there is something to load.

        Without `defer`, indexes stay whatever the flags say.
        """
        if binding not in self.sinks:
            lists = any(column.combine == "list" for output in binding.outputs for column in output.columns)
            if lists and not (self._running.atomic or self._running.dry_run):
                raise UsageError("`combine: list` groups over all sources: load with --atomic, or convert to a file")
            if self._running.cluster:
                require_any_order(binding.outputs)
            about = binding.outputs, binding.plan.spelling, binding.keep_raw, late, self._running.partition_by
            sink = self.pipeline.control(Sink, *about, self.notes)
            if defer and self._running.defer_indexes and not self._running.dry_run:
                for table in sink.targets:
                    self.pipeline.control(indexes.defer, table, self.parent or self.pipeline.run)
            self.sinks[binding] = sink
        return self.sinks[binding]

    def add(self, sink: Sink, piece: Piece) -> None:
        sink.make_room(self.pipeline.control, piece.rows)
        if self._span and not self._span.takes(sink, piece):
            self.submit()
        if self._span is None:
            self._span = Span(sink, self._add_up and self._may_be_long)
        span = self._span
        span.add(piece)
        if span.has_a_block(self.sizing.bytes):
            self._begin(span)
            sorts = self._may_be_long and not span.is_long
            if sorts and (blocks := self._sorting.blocks_for(span, self.sizing.bytes, self._spans_left())) > 1:
                span.sort(blocks, self.sizing.bytes)
                self.pipeline.meanwhile(sink.read_keys)
            has_room = span.condense()
            self.sizing.learn_from(span)
            if not has_room:
                self.submit()
        self.tick()

    def _begin(self, span: Span) -> None:
        if not span.sink.has_begun:
            spans = self._spans_left()
            self.pipeline.control(span.sink.begin, [(rows * spans, size * spans) for rows, size in span.sizes()])

    @property
    def _may_be_long(self) -> bool:
        return self.pipeline.can_rewind and not self._running.max_rate

    def _spans_left(self) -> float:
        """How many spans like the one in hand the rest of the input has room for, with that one."""
        return ((self.bytes_total or 0) - self._submitted_bytes) / max(self.bytes_done - self._submitted_bytes, 1)

    def submit(self, *, last: bool = False) -> None:
        span, self._span = self._span, None
        if span is None:
            return
        records = sum(piece.records for piece in span.pieces)
        self._records += records
        span.bytes_done, span.bytes_total = self.bytes_done, self.bytes_total
        if self.limit:
            share = self.bytes_done / self.bytes_total if self.bytes_total else None
            span.most_rejects = self.limit.most(self._records, 1.0 if last else share)
        if self._running.max_rate:
            # Time in which nothing was loaded earns no credit beyond this span's own.
            self._due = max(self._due + records / self._running.max_rate, time.monotonic())
            time.sleep(max(0.0, self._due - time.monotonic()))
        self._begin(span)
        self._submitted_bytes = self.bytes_done
        self.pipeline.submit(span)

    def flush(self) -> None:
        self.submit()
        self.pipeline.drain()

    def rewind(self, why: Rewind) -> None:
        """Drops what is in hand, and what was believed of the tables."""
        self.discard()
        self._add_up &= not why.by_record
        self._sorting.pause()
        if why.smaller:
            self.sizing.shrink()
            self._add_up = False

    def discard(self) -> None:
        self._span = None
        self._records = self.books.report.records
        self.sinks.clear()

    def tick(self) -> None:
        """Shows, to the user and in the ledger, that the run is alive."""
        if self._progress:
            report = self.books.report
            self._progress(Progress(self.path, report.records, report.rejected, self.bytes_done, self.bytes_total))
        if time.monotonic() - self._beaten > HEARTBEAT_SECONDS and not self._control.pinned:
            self._beaten = time.monotonic()
            self.pipeline.control(runs.beat, self.pipeline.run)


def require_any_order(outputs: Sequence[Output]) -> None:
    """On a cluster, files load in no particular order."""
    for output in outputs:
        if output.mode != "merge" or output.parent is not None:
            continue
        if output.on_conflict in ("skip", "reject"):
            why = "the first record with a key wins"
        elif output.on_missing == "reject" and any(
            other.table == output.table and other.on_missing == "insert" for other in outputs
        ):
            why = "an update needs its row to be there first"
        elif not output.newest:
            why = "the last record with a key wins. Let a column decide with --newest COLUMN"
        else:
            continue
        raise UsageError(f"--cluster loads files in no order, but in {output.table} {why}")
