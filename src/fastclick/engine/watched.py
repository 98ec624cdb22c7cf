"""What `watch` knows of each file from one look to the next. It can all be forgotten: the ledger has what counts."""

import math
import os
import re
import resource
import time
from collections.abc import Sequence
from contextlib import suppress

from fastclick import sources
from fastclick.engine.intake import Intake
from fastclick.errors import FastclickError, InputError, UsageError
from fastclick.report import FileReport
from fastclick.sources import Source
from fastclick.sources.finding import COMPRESSED
from fastclick.sources.growing import GrowingFile
from fastclick.sources.local import SETTLED_SECONDS, File
from fastclick.sources.signatures import version_of
from fastclick.sources.writers import Writers

Key = tuple[int, int] | str  # device and inode, or a URL

BUCKET_SECONDS = 30  # between listings, each of which is paid for
WRITER_SECONDS = 5  # a writer that was seen is believed in for so long
MOVED_AWAY_SECONDS = 10  # for a writer to reopen its log, after that has left the patterns
COPY_SECONDS = 30  # the longest that a file waits for a copy of it to be made
SYNC_BYTES_PER_SECOND = 50 << 20  # a copy stands still while it is flushed, and its maker may not be visible
# What must be read from its start at each change gets a rest in between.
REREAD_BYTES_PER_SECOND = 10 << 20
LONGEST_REST_SECONDS = 60
MOST_HELD = 256

_NUMBERS = re.compile(r"[-._]?\d+")


class Watched:
    def __init__(self, key: Key, found: Source) -> None:
        self.key = key
        self.found = found
        self.report = FileReport(found.path)
        self.held: GrowingFile | None = None
        self.intake: Intake | None = None
        self.appeared = self.changed = time.time()
        self.version: object = None
        self.closed = False  # nothing more is expected
        self.gone = False  # no pattern matches it any longer
        self.paused = False
        self.busy = False  # in the hands of a pass, and not to be changed under it
        self.dealt_with: object = None  # the state in which it was last read
        self.whole: str | None = None  # its signature, if nothing of this version is left to load
        self.read_at = 0.0  # when it was last read from its start, if it will have to be again
        self.failure = ""
        self.failing_since = self.failed_at = self.retry_at = math.inf
        self.failure_told = False
        self.archive_at = 0.0
        self.archive_failed = False
        self.archive_told: tuple[type[Exception], ...] = ()
        self._written_until = 0.0

    @property
    def source(self) -> Source:
        return self.held or self.found

    @property
    def state(self) -> object:
        return self.version, self.closed

    @property
    def behind(self) -> bool:
        return not self.whole and self.dealt_with != self.state

    @property
    def ready(self) -> bool:
        rest = min(LONGEST_REST_SECONDS, (self.source.size or 0) / REREAD_BYTES_PER_SECOND)
        return not (self.busy or self.paused) and time.time() >= self.read_at + rest

    @property
    def compressed(self) -> bool:
        return bool(COMPRESSED.search(self.found.path))

    @property
    def series(self) -> str:
        """What it has in common with its earlier and later files."""
        return _NUMBERS.sub("", COMPRESSED.sub("", self.found.path))

    @property
    def unread_bytes(self) -> int:
        read = self.intake.offset if self.intake else 0
        return max(0, (self.source.size or 0) - read) if self.behind else 0

    def update(self, status: os.stat_result | None, closed_after: float, writers: Writers) -> None:
        now = time.time()
        if self.held and status:
            self.held.note(status)
            self.held.path = self.found.path
        self.report.path = self.found.path
        # The change time also tells of a new name, and of new permissions.
        version = (version_of(status), status.st_ctime_ns) if status else self.found.signature or "unknown"
        if version != self.version:
            self.changed = min(now, status.st_ctime) if status and self.version is None else now
            self.version, self.whole, self.closed = version, None, False
        if now >= self.retry_at:
            self.dealt_with, self.retry_at = None, math.inf
        if not self.closed:
            limit = SETTLED_SECONDS if self.compressed else MOVED_AWAY_SECONDS if self.gone else math.inf
            quiet = now - self.changed >= min(limit, closed_after)
            self.closed = status is None or (quiet and not self.has_writer(writers))
        if self.held:
            self.held.closed_for_good = self.closed

    def has_writer(self, writers: Writers) -> bool:
        if time.time() >= self._written_until and isinstance(self.key, tuple) and writers.hold(self.key):
            self._written_until = time.time() + WRITER_SECONDS
        return time.time() < self._written_until

    def hold(self) -> bool:
        """Opens a file that may grow. False if another has taken its path since the listing."""
        if self.held or self.closed or self.compressed or not isinstance(self.found, File):
            return True
        with suppress(InputError):  # the pass meets the same error, and reports it
            held = GrowingFile(self.found.path)
            if not os.path.samestat(held.status, self.found.status):
                return False
            held.note(self.found.status)
            self.held = held
        return True

    def release(self) -> None:
        if self.held:
            self.held.close()
        self.held = self.intake = None

    def start_over(self) -> None:
        """It must be looked up in the ledger again."""
        self.intake = self.dealt_with = self.whole = None


class Listing:
    def __init__(self, patterns: Sequence[str], closed_after: float) -> None:
        self.files: dict[Key, Watched] = {}  # in load order
        self.failures: dict[str, str] = {}  # of patterns that could not be listed
        self._closed_after = closed_after
        self._writers = Writers()
        self._most_held = min(MOST_HELD, abs(resource.getrlimit(resource.RLIMIT_NOFILE)[0]) // 4 or MOST_HELD)
        self._found = {pattern: sources.find([pattern], missing_ok=True) for pattern in patterns}
        self._buckets_listed = time.monotonic()
        if not all(source.repeatable for found in self._found.values() for source in found):
            raise UsageError("watch follows files, and a pipe has no history: give it to `fastclick load`")

    def scan(self) -> None:
        # Sizes are taken before the listing. So a copy that the listing misses will hold all that is loaded now, and
        # be known for a continuation; a shorter one could not be verified once its original is truncated.
        statuses: dict[Key, os.stat_result] = {}
        for key, file in self.files.items():
            if file.held:
                with suppress(InputError):
                    statuses[key] = file.held.stat()
        listed: dict[Key, Watched] = {}
        for source in self._list():
            key = (source.status.st_dev, source.status.st_ino) if isinstance(source, File) else source.path
            if key not in listed:
                file = listed[key] = self.files.get(key) or Watched(key, source)
                file.found, file.gone = source, False
                if isinstance(source, File):
                    statuses.setdefault(key, source.status)
        gone = {key: file for key, file in self.files.items() if key not in listed and self._keep(file, statuses)}
        self.files = gone | listed
        for key, file in self.files.items():
            if not file.busy:
                file.update(statuses.get(key), self._closed_after, self._writers)
        self._pause_copying()

    def limit_held(self) -> None:
        """Lets go of the files that have been quiet longest. If one grows after all, the ledger says where to go on."""
        held = [file for file in self.files.values() if file.held and not (file.busy or file.gone or file.behind)]
        for file in sorted(held, key=lambda file: -file.changed)[self._most_held :]:
            file.release()

    def _list(self) -> list[Source]:
        buckets = time.monotonic() - self._buckets_listed >= BUCKET_SECONDS
        for pattern in self._found:
            if buckets or "://" not in pattern:
                try:
                    self._found[pattern] = sources.find([pattern], missing_ok=True)
                    self.failures.pop(pattern, None)
                except FastclickError as error:
                    self.failures.setdefault(pattern, str(error))
        if buckets:
            self._buckets_listed = time.monotonic()
        return [source for found in self._found.values() for source in found if source.repeatable]

    def _keep(self, file: Watched, statuses: dict[Key, os.stat_result]) -> bool:
        """A file that was moved away or deleted is followed for as long as it is written to."""
        file.gone = True
        if file.busy or (file.key in statuses and (file.behind or not file.closed)):
            return True
        file.release()
        return False

    def _pause_copying(self) -> None:
        """While copytruncate is at work, neither the log nor its copy is read."""
        now = time.time()
        for file in self.files.values():
            file.paused = False
        followed = [(file, file.held) for file in self.files.values() if file.intake and file.held]
        new = [
            file
            for file in self.files.values()
            if followed and file.behind and not (file.intake or file.closed) and now - file.appeared < COPY_SECONDS
            if now - file.changed < 1 + (file.found.size or 0) / SYNC_BYTES_PER_SECOND or file.has_writer(self._writers)
        ]
        for copy in new:
            with suppress(InputError):
                opened = GrowingFile(copy.found.path)
                for original, held in followed:
                    if opened.may_be_copy_of(held):
                        original.paused = copy.paused = True
