"""Opens files ahead of the load: detects their formats, verifies compressed ones and takes the digests to look up."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from fastclick.engine.fingerprint import OPENING, digest_of, sequel_end
from fastclick.errors import InputError
from fastclick.options import Reading
from fastclick.reading import Block, Opened
from fastclick.sources import Source
from fastclick.sources.spool import spool

# Files are looked up in the ledger a group at a time, since a round trip costs more than a small file does.
GROUP_FILES = 64
GROUP_BYTES = 2 << 20
_USUAL_COMPRESSION = 8
_READ_BYTES = 1 << 20
_IDLE_SECONDS = 0.2
# Only a hint of which files are worth a thread: compression itself is detected by content.
_SLOW_TO_OPEN = (".gz", ".zst", ".bz2", ".xz", ".zip")


class Stopped(Exception):
    pass


class Surveyed(Opened):
    bundled = False  # it has been tried together with others
    block: Block | None = None  # all of it, if that worked

    def __init__(self, source: Source, reading: Reading, tick: Callable[[], None], may_spool: bool = False) -> None:
        """`may_spool`: a copy of the content may be kept in a temporary file."""
        super().__init__(source, reading, growing=source.has_writer())
        try:
            self.first_digest = digest_of(self.first_record or self.head[:OPENING])
            self.sequel = self._sequel() or self.first_digest
            self.opening = digest_of(self._raw_opening())
            if self.reader.compressed:
                # Checksums come last, and nothing of a corrupt file may be committed.
                self._verify(tick, may_spool and self.reader.slow and not self.short)
        except BaseException:
            self.close()
            raise

    def content(self, encoding: str | None) -> Iterator[memoryview]:
        """The whole content once more, leaving the cursor where it is."""
        if self.short and encoding == self.encoding:
            yield self.head
            return
        for place, data in enumerate(read_all(self.source, encoding)):
            if place == 0 and encoding == self.encoding and bytes(data[:OPENING]) != bytes(self.head[:OPENING]):
                raise InputError("another file took its place while it was being read; run the command again")
            yield data

    def _verify(self, tick: Callable[[], None], keep: bool) -> None:
        if keep and (copy := spool(ticking(self.content(self.encoding), tick), self.source.size or 0)):
            self.reader.close()
            self.reader = copy
        else:
            deque(ticking(self.content(self.encoding), tick), 0)

    def _sequel(self) -> bytes | None:
        """None where another version or reading of the same content could differ in those bytes."""
        may_differ = self.has_hole or self.encoding or (self.short and self.format.has_closing)
        return None if may_differ or sequel_end(self) > len(self.head) else digest_of(self.head[: sequel_end(self)])

    def _raw_opening(self) -> memoryview:
        if self.has_hole:
            return self.sample[:OPENING]  # all holes look alike
        if self.encoding is None:
            return self.head[:OPENING]
        with self.source.open(None) as reader:
            return reader.peek(OPENING)


def ticking(content: Iterator[memoryview], tick: Callable[[], None]) -> Iterator[memoryview]:
    for data in content:
        tick()
        yield data


def read_all(source: Source, encoding: str | None) -> Iterator[memoryview]:
    with source.open(encoding) as reader:
        while data := reader.peek(_READ_BYTES):
            yield data
            reader.check()
            reader.advance(len(data))


def survey(
    sources: Sequence[Source], reading: Reading, threads: int, idle: Callable[[], None], may_spool: bool
) -> Generator[list[Surveyed | InputError]]:
    """Yields the sources in order, in groups, while the next group is being opened. The caller closes each file."""
    stop = threading.Event()

    def tick() -> None:
        if stop.is_set():
            raise Stopped

    def look(source: Source) -> Surveyed | InputError:
        try:
            return Surveyed(source, reading, tick, may_spool)
        except InputError as error:
            return error

    def wait(future: Future[Surveyed | InputError]) -> Surveyed | InputError:
        while True:
            with suppress(TimeoutError):
                return future.result(timeout=_IDLE_SECONDS)
            idle()

    started: deque[list[Source | Future[Surveyed | InputError]]] = deque()
    groups = _groups(sources)
    with ThreadPoolExecutor(threads, "survey") as pool:
        try:
            while True:
                while len(started) < 2 and (group := next(groups, None)):
                    started.append([pool.submit(look, each) if _is_slow(each) else each for each in group])
                if not started:
                    return
                yield [wait(each) if isinstance(each, Future) else look(each) for each in started[0]]
                started.popleft()
        finally:
            stop.set()
            for future in (each for group in started for each in group if isinstance(each, Future)):
                if not future.cancel() and not future.exception() and isinstance(file := future.result(), Surveyed):
                    file.close()


def _is_slow(source: Source) -> bool:
    return source.path.endswith(_SLOW_TO_OPEN) or "://" in source.path or (source.size or 0) > GROUP_BYTES


def _groups(sources: Sequence[Source]) -> Iterator[list[Source]]:
    group: list[Source] = []
    size = 0
    for source in sources:
        group.append(source)
        size += (source.size or 0) * (_USUAL_COMPRESSION if source.path.endswith(_SLOW_TO_OPEN) else 1)
        if len(group) == GROUP_FILES or size >= GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group
