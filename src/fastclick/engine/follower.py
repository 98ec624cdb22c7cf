"""Decides what `watch` does next. All its rows go the way of `load`'s, through the same pieces and spans.

Work comes at three levels: files that are being followed, files that have just arrived, and the backlog with the
archive. Long work ticks, and a tick gives the levels above it their turn. So neither a large file, nor verifying or
archiving one, holds up the live ones.

What is remembered here can only save time. If it is out of date, a span's compare-and-set fails, and all is forgotten.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from fastclick.archive import Archive, InUse
from fastclick.engine.intake import Intake, Item
from fastclick.engine.pipeline import Rewind
from fastclick.engine.run import Run
from fastclick.engine.watched import Listing, Watched
from fastclick.errors import FastclickError, InputError
from fastclick.monitoring.events import tell
from fastclick.postgres.connection import ServerError
from fastclick.report import Health, Progress
from fastclick.sources.local import SETTLED_SECONDS

POLL_SECONDS = 0.25
SCAN_SHARE = 0.12  # of a core, however many files there are
SLICE_SECONDS = 0.4
RETRY_SECONDS = 60
PROGRESS_SECONDS = 60
FRESH_SECONDS = 60
PASS_FILES = 64
BACKLOG_PASS_BYTES = 64 << 20


class Stop(Exception):
    pass


class Follower:
    """Outlives a run, so that files which were moved away during an outage are still held."""

    def __init__(self, listing: Listing, archive: Archive | None, health: Health, stop: threading.Event) -> None:
        self._listing = listing
        self._archive = archive
        self._health = health
        self._stop = stop
        self._levels = [self._serve_followed, self._serve_arrivals, self._serve_backlog]
        self._level = 0  # that is at work
        self._worked = False
        self._followed: list[Watched] = []  # those with an intake, and since the last scan some without
        self._scan_at = self._turn_at = self._progress_at = 0.0
        self._records_told = 0
        self._notes_told: set[str] = set()
        self._patterns_told: set[str] = set()

    def follow(self, run: Run) -> None:
        """Returns when it is interrupted or told to stop."""
        self._run, self._feeder = run, run.feeder
        try:
            while True:
                for file in self._listing.files.values():
                    file.start_over()
                try:
                    self._poll_forever()
                except Rewind as why:
                    self._feeder.rewind(why)
        except Stop, KeyboardInterrupt:
            with suppress(ServerError, FastclickError):
                run.pipeline.stop()

    def tick(self, _: Progress) -> None:
        if self._stop.is_set():
            raise Stop
        if self._level and time.monotonic() >= self._turn_at:
            self._poll(self._level)

    def _poll_forever(self) -> None:
        while True:
            self._level, self._worked = 0, False
            self._feeder.tick()
            self._poll(len(self._levels))
            self._feeder.books.finished.clear()
            if not self._worked:
                self._stop.wait(max(0.0, self._scan_at - time.monotonic()))

    def _poll(self, levels: int) -> None:
        if (started := time.monotonic()) >= self._scan_at:
            spent = time.thread_time()
            self._listing.scan()
            self._followed = [file for file in self._listing.files.values() if file.intake]
            self._review()
            self._scan_at = started + max(POLL_SECONDS, (time.thread_time() - spent) / SCAN_SHARE)
        outer = self._level
        for self._level in range(levels):
            self._levels[self._level]()
            self._turn_at = time.monotonic() + POLL_SECONDS
        self._level = outer

    def _serve_followed(self) -> None:
        """A block of each in turn."""
        until, served = time.monotonic() + SLICE_SECONDS, 0
        while time.monotonic() < until:
            before = served
            for (file,) in self._batches(lambda file: file.intake is not None, 0):
                if not served:
                    self._feeder.flush()
                served += 1
                self._go_on(file)
            if served == before:
                break
        if served:
            self._commit()

    def _serve_arrivals(self) -> None:
        until = time.monotonic() + SLICE_SECONDS
        # Only the last file of such a batch can have more than a block, so none overtakes another.
        for batch in self._batches(lambda file: not file.intake and self._is_urgent(file), self._feeder.sizing.bytes):
            self._look_up(batch)
            if time.monotonic() >= until:
                break

    def _serve_backlog(self) -> None:
        for batch in self._batches(lambda file: not (file.intake or self._is_urgent(file)), BACKLOG_PASS_BYTES):
            self._look_up(batch)
            self._archive_finished(batch)
        self._archive_finished(list(self._listing.files.values()))

    def _is_urgent(self, file: Watched) -> bool:
        small = (file.source.size or 0) < self._feeder.sizing.bytes
        return not (file.closed or file.compressed) or (small and time.time() - file.changed < FRESH_SECONDS)

    def _batches(self, wanted: Callable[[Watched], bool], most_bytes: int) -> Iterator[list[Watched]]:
        """Where order decides a merge, a file waits for the earlier ones of its series."""
        outputs = [output for binding in self._feeder.sinks for output in binding.outputs]
        ordered = not outputs or any(output.mode == "merge" and not output.newest for output in outputs)
        waiting: set[str] = set()
        batch: list[Watched] = []
        size = 0
        for file in list(self._listing.files.values()):
            if not file.behind or self._listing.files.get(file.key) is not file:
                continue
            if file.ready and not (waiting and file.series in waiting) and wanted(file) and file.hold():
                batch.append(file)
                size += file.source.size or 0
            elif ordered and not file.failure:
                waiting.add(file.series)
            if batch and (size >= most_bytes or len(batch) == PASS_FILES):
                yield batch
                waiting |= {each.series for each in batch if ordered and each.behind}
                batch, size = [], 0
        if batch:
            yield batch

    def _go_on(self, file: Watched) -> None:
        assert file.intake
        intake, moves = file.intake, file.intake.moves
        try:
            intake.go_on()
        except InputError:
            file.start_over()  # mostly it was truncated; any other fault shows again
            return
        if intake.moves > moves:
            self._displace_twins(intake)
        if intake.at_end:
            self._conclude(file, intake.file.signature if file.closed else None)

    def _look_up(self, batch: Sequence[Watched]) -> None:
        """Takes files through the ledger as `load` does, and keeps hold of those that may grow."""
        items = [Item(file.source, file.report, follow=file.held is not None) for file in batch]
        listed = [file.source.signature for file in batch]
        for file in batch:
            file.busy, file.report.status = True, "loaded"
        try:
            self._feeder.flush()
            self._run.loader.one_pass(items)
        finally:
            for file in batch:
                file.busy = False
        self._commit()
        for file, item, signature in zip(batch, items, listed, strict=True):
            if item.intake and item.intake.moves:
                self._displace_twins(item.intake)
            if item.report.status == "failed":
                self._fail(file)
            elif item.source.signature == signature:
                if item.intake and item.intake.can_follow:
                    item.intake.travel_light()
                    file.intake = item.intake
                    self._followed.append(file)
                if not file.intake or file.intake.at_end:
                    self._conclude(file, item.whole)
            file.read_at = 0 if file.intake or file.whole else time.time()
        self._listing.limit_held()

    def _displace_twins(self, intake: Intake) -> None:
        """Two files with one content share its entry, and a span must never get steps from both."""
        entries = intake.entries
        for file in self._followed:
            if file.intake and file.intake is not intake and not entries.isdisjoint(file.intake.entries):
                file.start_over()

    def _commit(self) -> None:
        self._feeder.flush()
        if self._feeder.books.revocable:
            self._run.pipeline.make_durable()
        self._worked = True

    def _conclude(self, file: Watched, whole: str | None) -> None:
        file.dealt_with, file.whole = file.state, whole
        file.failure, file.failure_told, file.failing_since = "", False, math.inf
        if whole:
            file.release()

    def _fail(self, file: Watched) -> None:
        now = time.time()
        file.dealt_with, file.failure = file.state, file.report.message
        file.failing_since, file.failed_at, file.retry_at = min(now, file.failing_since), now, now + RETRY_SECONDS

    def _archive_finished(self, files: Sequence[Watched]) -> None:
        if self._archive:
            for file in files:
                if file.whole and file.closed and file.found.size and not file.gone and time.time() >= file.archive_at:
                    self._move(self._archive, file, file.whole)

    def _move(self, archive: Archive, file: Watched, signature: str) -> None:
        path, file.archive_at = file.found.path, time.time() + RETRY_SECONDS
        self._run.pipeline.make_durable()
        try:
            if copy := archive.take(path, signature, self._feeder.tick):
                self._run.report.archived += 1
                tell(logging.INFO, "archived", f"moved to {copy}", path=path, copy=copy)
        except (InUse, InputError) as error:
            file.archive_failed = isinstance(error, InputError)
            if type(error) not in file.archive_told:
                file.archive_told += (type(error),)
                level = logging.ERROR if file.archive_failed else logging.WARNING
                tell(level, "archive_failed", f"not archived: {error}", path=path)

    def _review(self) -> None:
        """Tells what is new, once."""
        files, failures = self._listing.files.values(), self._listing.failures
        for file in files:
            if file.failure and not file.failure_told and _fails_for_good(file):
                file.failure_told = True
                tell(logging.ERROR, "file_failed", file.failure, path=file.found.path)
        for pattern in failures.keys() - self._patterns_told:
            tell(logging.ERROR, "listing_failed", failures[pattern], path=pattern)
        self._patterns_told = set(failures)
        self._health.polled_at, self._health.files = time.time(), len(files)
        self._health.failing = len(failures) + sum(file.failure_told or file.archive_failed for file in files)
        self._health.unread_bytes = sum(file.unread_bytes for file in files)
        if self._run.report.records != self._records_told and time.monotonic() >= self._progress_at:
            self._tell_progress()

    def _tell_progress(self) -> None:
        report = self._run.report
        self._records_told, self._progress_at = report.records, time.monotonic() + PROGRESS_SECONDS
        message = f"{report.records:,} records so far, {report.rejected:,} rejected"
        tell(logging.INFO, "progress", message, records=report.records, rejected=report.rejected)
        notes = {note for binding in self._feeder.sinks for note in binding.notes()}
        for note in sorted(notes - self._notes_told):
            tell(logging.INFO, "note", note)
        self._notes_told = notes


def _fails_for_good(file: Watched) -> bool:
    """A file that is half written fails only for the moment. A compressed one does so until its writer is done."""
    if file.compressed:
        return file.closed and not file.behind
    return (file.failed_at if file.behind else time.time()) - file.failing_since >= SETTLED_SECONDS
