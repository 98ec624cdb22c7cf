"""Reads a regular file up to the size that it had when opened, and notices if it is truncated meanwhile."""

import os
import stat
import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress

from fastclick import _core
from fastclick.errors import InputError
from fastclick.sources.base import Reader, Seekable, unreadable
from fastclick.sources.streams import PIECE_BYTES

# A file that was truncated and has grown back has the right size, but not the same first bytes.
HEAD_BYTES = 4096
TRUNCATED = "the file was truncated or rewritten while it was being read; run the same command again"


class OpenFile(Seekable):
    def __init__(self, path: str) -> None:
        try:
            self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe put in its place must not block us
        except OSError as error:
            raise unreadable(error) from error
        self._close = weakref.finalize(self, os.close, self.descriptor)
        self.status = self._status()
        if not stat.S_ISREG(self.status.st_mode):
            raise InputError("is no longer a regular file")
        self.size = self.status.st_size
        self.whole = self.size <= PIECE_BYTES  # then one read beats mapping it
        self.head = self._read(0, self.size if self.whole else HEAD_BYTES)

    def pieces(self) -> Iterator[bytes]:
        if self.whole:
            return iter([self.head])
        return (self.read_at(offset, PIECE_BYTES) for offset in range(0, self.size, PIECE_BYTES))

    def read_at(self, offset: int, size: int) -> bytes:
        if self.whole:
            return self.head[offset : offset + size]
        data = self._read(offset, min(size, self.size - offset))
        self.verify()
        return data

    def verify(self) -> None:
        if self._status().st_size < self.size or self._read(0, len(self.head)) != self.head:
            raise InputError(TRUNCATED)

    def close(self) -> None:
        self._close()

    def _status(self) -> os.stat_result:
        try:
            return os.fstat(self.descriptor)
        except OSError as error:
            raise unreadable(error) from error

    def _read(self, offset: int, size: int) -> bytes:
        data = b""
        try:
            while len(data) < size:
                if not (more := os.pread(self.descriptor, size - len(data), offset + len(data))):
                    raise InputError(TRUNCATED)
                data += more
        except OSError as error:
            raise unreadable(error) from error
        return data


class FileReader(Reader):
    """Plain UTF-8 in a large file, a window at a time: mapped if the file is at rest, and otherwise read.

    A window lasts as long as its views, so resident memory follows what the caller holds, never the file's size.
    """

    def __init__(self, file: OpenFile, at_rest: bool) -> None:
        self._file = file
        self._mapped = _core.MappedFile() if at_rest else None
        self.mapped = at_rest
        self._cursor = 0
        self._start = 0  # of the window
        self._advised = 0
        self._window = memoryview(b"")

    def peek(self, size: int) -> memoryview:
        size = max(0, min(size, self._file.size - self._cursor))
        if size and self._cursor + size > self._start + len(self._window):
            self._window = memoryview(b"")  # lets the old one go before the new one comes
            self._start, self._window = self._cursor, self._fetch(size)
        return self._window[self._cursor - self._start :][:size]

    def _fetch(self, size: int) -> memoryview:
        if sys.platform == "linux":
            # The disk fetches what comes next while this window is parsed.
            start, self._advised = max(self._advised, self._cursor + size), max(self._advised, self._cursor + 3 * size)
            if start < self._advised:
                os.posix_fadvise(self._file.descriptor, start, self._advised - start, os.POSIX_FADV_WILLNEED)
        if self._mapped:
            with suppress(OSError):  # some file systems cannot map
                return memoryview(_core.MappedWindow(self._mapped, self._file.descriptor, self._cursor, size))
        return memoryview(self._file.read_at(self._cursor, size))

    def advance(self, size: int) -> None:
        self._cursor += size
        self.release(self._window)

    def release(self, view: memoryview) -> None:
        if isinstance(window := view.obj, _core.MappedWindow):
            window.evict(self._cursor)

    def check(self) -> None:
        if self._mapped:
            self._file.verify()
            if self._mapped.damaged:
                raise InputError(TRUNCATED)

    def close(self) -> None:
        self._window = memoryview(b"")
        # Views of a mapped file still follow it, so `check` keeps its descriptor until this reader is dropped.
        if not self._mapped:
            self._file.close()
