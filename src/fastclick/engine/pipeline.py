"""Runs spans on several connections, and recovers when one fails: that span and all later ones are redone."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import Any

from fastclick.engine.attempt import Attempt, Turn
from fastclick.engine.books import Books
from fastclick.engine.spans import Span
from fastclick.errors import DatabaseError, FastclickError
from fastclick.postgres import runs
from fastclick.postgres.connection import Backoff, Connection, Link, ServerError, Trouble, classify, explain
from fastclick.postgres.span import one_transaction
from fastclick.postgres.stretches import SpillError

# Spans commit without waiting for the disk, since rows and progress are lost together or not at all. One in so many
# waits, which bounds what the books must be able to take back.
DURABLE_EVERY = 256
RESTARTS_BEFORE_ALONE = 3
SPANS_ALONE = 16
MOST_CAREFUL_SPANS = 64
MOST_COLLISIONS = 5
RIVAL_QUIET_SECONDS = 2
RIVAL_WAIT_SECONDS = 60


class Rewind(Exception):
    """The spans in hand are of no use: the files must be looked up in the ledger and read again."""

    def __init__(self, *, smaller: bool = False, by_record: bool = False) -> None:
        self.smaller = smaller  # spans must take less time
        self.by_record = by_record  # rows must not be added up across blocks


class Pipeline:
    def __init__(self, control: Link, workers: int, books: Books) -> None:
        self.run = 0
        self.can_rewind = True
        self._control = control
        self._workers = workers
        self._books = books
        self._links = [Link(control.dsn) for _ in range(workers)]
        self._idle = list(self._links)
        self._pool = ThreadPoolExecutor(workers, "span")
        self._waiting: deque[Span] = deque()
        self._flying: deque[tuple[Attempt, Future[None]]] = deque()
        self._errand: tuple[Link, threading.Event, Future[None]] | None = None
        self._generation = 0
        self._backoff: Backoff | None = None
        self._restarts = 0  # in a row
        self._collisions = 0  # since the last commit
        self._alone_for = 0
        self._careful_for = 0
        self._care = 1  # how many spans stay careful after one in which the server refused a row

    def submit(self, span: Span) -> None:
        """Returns once the span has started."""
        self._waiting.append(span)
        while self._waiting:
            self._step()

    def meanwhile(self, step: Callable[[Connection], bool]) -> None:
        """Repeats a step on a worker's connection until it says that it is done, or fails, or a span needs to start."""
        if self._flying or self._control.pinned or self._errand:
            return
        stop, link = threading.Event(), self._idle[-1]

        def work() -> None:
            with suppress(ServerError):
                while not stop.is_set() and step(link.connection):
                    pass

        self._errand = link, stop, self._pool.submit(work)

    def drain(self) -> None:
        while self._waiting or self._flying:
            self._step()

    def control[T](self, work: Callable[..., T], *arguments: Any) -> T:
        """Runs `work(connection, *arguments)` on the run's own connection."""
        if self._control.pinned:
            self.drain()
        return self._control.call(work, *arguments)

    def make_durable(self) -> None:
        self.drain()
        if not self._control.pinned and not self._settle([]):
            raise Rewind

    @contextmanager
    def atomic(self, *, keep: bool = True) -> Iterator[None]:
        """Puts everything inside in one transaction on the run's own connection. Without `keep`, rolls that back."""
        if self._control.pinned:
            yield
            return
        self.drain()
        before = self._books.spans
        try:
            with one_transaction(self._control, self.run, keep):
                try:
                    yield
                    self.drain()
                except BaseException:
                    self._abandon()
                    raise
        except BaseException as error:
            # After a lost reply to COMMIT, only the ledger knows.
            lost = keep and isinstance(error, ServerError) and self._books.spans > before
            if not (lost and self._settle([])):
                self._books.revoke_after(before)
                raise

    def stop(self) -> None:
        """Ends the spans in flight, and enters in the books those that committed all the same."""
        attempts = self._abandon()
        self._settle(attempts, patient=False)

    def close(self) -> None:
        self._abandon()
        self._pool.shutdown()
        for link in self._links:
            link.close()

    def _step(self) -> None:
        if self._waiting and self._has_room(self._waiting[0]):
            self._start(self._waiting.popleft())
            return
        attempt, future = self._flying[0]
        if (error := future.exception()) is not None:
            self._recover(attempt, error)
            return
        self._flying.popleft()
        self._release(attempt)
        self._enter(attempt)

    def _has_room(self, span: Span) -> bool:
        if not self._flying:
            return True
        last = self._flying[-1][0]
        alone = self._control.pinned or self._alone_for or self._careful_for or last.turn.careful
        rereads = any(piece.rereads for piece in span.pieces)
        return not (alone or rereads) and span.sink is last.span.sink and len(self._flying) < self._workers

    def _end_errand(self) -> None:
        if self._errand:
            link, stop, future = self._errand
            stop.set()
            while wait([future], timeout=0.2).not_done:
                link.cancel()
            self._errand = None

    def _start(self, span: Span) -> None:
        self._end_errand()
        number = self._books.spans + len(self._flying) + 1
        careful = not span.sink.routable or (self._careful_for > 0 and not span.is_long)
        durable = not self.can_rewind or number % DURABLE_EVERY == 0
        turn = Turn(self.run, number, self._generation, careful, durable)
        link = self._control if self._control.pinned else self._idle.pop()
        attempt = Attempt(span, turn, link, [earlier for earlier, _ in self._flying])
        self._flying.append((attempt, self._pool.submit(attempt.run)))

    def _release(self, attempt: Attempt) -> None:
        if attempt.link is not self._control:
            # A link that works is used first: the server may allow no more connections.
            self._idle.insert(len(self._idle) if attempt.writer else 0, attempt.link)

    def _enter(self, attempt: Attempt) -> None:
        assert attempt.tally and attempt.writer
        self._books.enter(attempt.tally)
        if attempt.committed and attempt.turn.durable and not self._control.pinned:
            self._books.confirm()
        attempt.span.sink.has_written = True
        self._backoff, self._collisions = None, 0
        if not (self._alone_for or self._careful_for):
            self._restarts = 0
        self._alone_for = max(0, self._alone_for - 1)
        self._careful_for = self._care if attempt.writer.met_errors else max(0, self._careful_for - 1)

    def _recover(self, failed: Attempt, error: BaseException) -> None:
        """Leaves the spans that did not commit waiting again, or raises."""
        if isinstance(error, SpillError):
            self._recall()
            self._waiting.clear()
            raise Rewind
        if not isinstance(error, ServerError):
            raise error
        trouble, span = classify(error), failed.span
        if trouble is Trouble.REJECTS:
            example = failed.tally and failed.tally.first_reject
            raise FastclickError(f"more records were rejected than --max-rejects allows, among them {example}")
        if trouble is Trouble.FATAL or (trouble is Trouble.ROW and failed.turn.careful):
            # A trigger can put a row into an error of any class.
            has_triggers = any(each.relation.triggers for each in span.sink.destinations)
            raise DatabaseError(explain(error, span.sink.keep_raw or (trouble is Trouble.FATAL and not has_triggers)))
        if self._control.pinned and trouble is not Trouble.ROW:
            raise error

        intact = self._recall()
        if intact and failed.turn.number <= self._books.spans:
            return
        self._restarts += 1
        self._alone_for = SPANS_ALONE if self._restarts >= RESTARTS_BEFORE_ALONE else 1
        refused = False
        if trouble is Trouble.ROW:
            span.sink.learn_from(error, bool(failed.writer and failed.writer.direct.guessed))
            self._collisions += 1
            refused = not (failed.writer and failed.writer.collided(error)) or self._collisions > MOST_COLLISIONS
            if refused and not self._control.call(span.sink.start_screening):
                # A failed span leaves its rows dead in the table, so each one makes us slower to risk another.
                self._careful_for, self._care = 1, min(2 * self._care, MOST_CAREFUL_SPANS)
        elif trouble is Trouble.STALE:
            self.wait_for_rivals([move.after.head for move in span.moves()])
        else:
            self._backoff = self._backoff or Backoff()
            self._backoff.wait(error)
            intact = intact and self._control.call(span.sink.judge)
        smaller = trouble is Trouble.TIMEOUT and self._restarts > 1 and self.can_rewind and not span.stretches
        by_record = refused and span.is_long
        # A time limit, or a connection that keeps breaking, may never let a sorted span finish.
        too_long = span.stretches and (trouble is Trouble.TIMEOUT or self._restarts >= RESTARTS_BEFORE_ALONE)
        if trouble is Trouble.STALE or not intact or smaller or by_record or too_long:
            self._waiting.clear()
            raise Rewind(smaller=smaller, by_record=by_record)

    def _recall(self) -> bool:
        """Lets the spans in flight end, and has those that did not commit wait again. False if others were lost."""
        wait([future for _, future in self._flying])
        attempts = self._take_flying()
        intact = self._control.pinned or self._settle(attempts)
        self._waiting.extendleft(each.span for each in reversed(attempts) if each.turn.number > self._books.spans)
        return intact

    def wait_for_rivals(self, heads: list[bytes]) -> None:
        """Two runs on one file would only undo each other's work, so the loser waits while the other goes on."""
        started = moved = time.monotonic()
        last = None
        while (progress := self._control.call(runs.rivals_progress, self.run, heads)) is not None:
            now = time.monotonic()
            if progress != last:
                last, moved = progress, now
            if now - moved > RIVAL_QUIET_SECONDS or now - started > RIVAL_WAIT_SECONDS:
                return
            time.sleep(0.1)

    def _settle(self, attempts: list[Attempt], patient: bool = True) -> bool:
        """Makes the books agree with the ledger. False if the server has lost spans that it had acknowledged."""
        self._generation += 1
        if patient:
            committed = self._control.call(runs.settle, self.run, self._generation)
        else:
            committed = runs.settle(self._control.connection, self.run, self._generation)
        intact = committed >= self._books.spans
        self._books.revoke_after(committed)
        for attempt in attempts:
            if attempt.turn.number <= committed:
                self._enter(attempt)
        self._books.confirm()
        return intact

    def _abandon(self) -> list[Attempt]:
        self._waiting.clear()
        self._end_errand()
        while wait([future for _, future in self._flying], timeout=0.2).not_done:
            for attempt, _ in self._flying:
                attempt.link.cancel()
        return self._take_flying()

    def _take_flying(self) -> list[Attempt]:
        attempts = [attempt for attempt, _ in self._flying]
        self._flying.clear()
        for attempt in attempts:
            self._release(attempt)
        return attempts
