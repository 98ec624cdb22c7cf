"""One try at one span, on a worker's thread. Spans write side by side, and commit in input order.

1. It begins only once its predecessor holds its lock, so that a pool of one connection cannot deadlock.
2. It holds back the rows whose keys occur in an earlier span that has not committed, and writes the rest.
3. It waits on the predecessor's lock, where the server can see any deadlock.
4. It writes what it held back, moves the run and its files by compare-and-set, and commits. Getting the lock does not
   prove that the predecessor committed; the compare-and-set does.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from fastclick.engine.books import Tally
from fastclick.engine.spans import Span
from fastclick.postgres.connection import Link
from fastclick.postgres.routing import KeyTest, Routed
from fastclick.postgres.runs import Step
from fastclick.postgres.span import SpanTransaction
from fastclick.postgres.writer import Writer
from fastclick.report import OutputCounts


class Abandoned(Exception):
    """An earlier span failed, so this one did not begin."""


@dataclass(frozen=True)
class Turn:
    run: int
    number: int
    generation: int
    careful: bool  # only when alone, or a foreign key to an earlier span's row would reject good rows
    durable: bool


class Attempt:
    def __init__(self, span: Span, turn: Turn, link: Link, earlier: Sequence[Attempt]) -> None:
        self.span = span
        self.turn = turn
        self.link = link
        self.writer: Writer | None = None
        self.tally: Tally | None = None  # known before COMMIT is sent, in case no reply comes
        self.committed = False
        self._earlier = list(earlier)
        self._begun = threading.Event()
        self._lock: int | None = None
        self._key_tests: list[KeyTest] = []  # by lane

    def run(self) -> None:
        try:
            lanes = self.span.route(self.turn.careful)
            self._key_tests = [self.span.stretches.key_test] if self.span.stretches else [x.key_test for x in lanes]
            if self._earlier:
                self._earlier[-1]._begun.wait()
                if self._earlier[-1]._lock is None:
                    raise Abandoned
            with SpanTransaction(self.link, self.turn.run, self.turn.durable) as transaction:
                self._lock = transaction.lock
                self._begun.set()
                self._write(transaction, lanes)
            self.committed = True
        finally:
            self._begun.set()
            self._earlier = []

    def _depend_on_earlier(self) -> tuple[int | None, list[list[KeyTest]]]:
        """The lock to wait for and the keys to hold back. Letting go of earlier spans frees them once they commit."""
        before, self._earlier = [attempt for attempt in self._earlier if not attempt.committed], []
        tests = [[each._key_tests[lane] for each in before] for lane in range(len(self._key_tests))]
        return before[-1]._lock if before else None, tests

    def _write(self, transaction: SpanTransaction, lanes: Sequence[Routed]) -> None:
        span, turn = self.span, self.turn
        self.writer = writer = Writer(self.link.connection, span.sink, span.records, self.link.pinned)
        for reread in (reread for piece in span.pieces for reread in piece.rereads):
            transaction.take_back(reread, writer)
        transaction.claim([reject for piece in span.pieces for reject in piece.retried])
        wait_for, earlier = self._depend_on_earlier()
        if span.stretches:
            writer.write_in_key_order(span.stretches, turn.number, earlier[0], partial(transaction.wait, wait_for))
        elif turn.careful:
            writer.write_carefully(lanes)
        else:
            writer.write(lanes, earlier, partial(transaction.wait, wait_for))

        rejects = [piece.rejects + found for piece, found in zip(span.pieces, span.locate(writer.rejects), strict=True)]
        stored = [each for own in rejects for each in sorted(own, key=lambda each: each.byte_offset)]
        outputs: dict[str, OutputCounts] = {}
        for destination, counts in zip(span.sink.destinations, writer.counts, strict=True):
            outputs.setdefault(destination.output.name, OutputCounts()).add(counts)
        self.tally = Tally(
            [(piece.origin.report, piece.records, len(own)) for piece, own in zip(span.pieces, rejects, strict=True)],
            [piece.origin.report for piece in span.pieces if piece.final],
            sum(piece.filtered for piece in span.pieces),
            sum(piece.scrubbed for piece in span.pieces),
            outputs,
            f"{stored[0].path}, line {stored[0].line}: {stored[0].reason}" if stored else "",
        )
        step = Step(
            turn.number,
            turn.generation,
            list(span.sink.targets),
            sum(piece.records for piece in span.pieces),
            len(stored),
            self.tally.filtered,
            self.tally.scrubbed,
            outputs,
            span.bytes_done,
            span.bytes_total,
            span.most_rejects,
        )
        sightings = [sighting for piece in span.pieces for sighting in piece.sightings]
        transaction.commit(wait_for, step, span.sink.targets.values(), span.moves(), sightings, span.feeds, stored)
