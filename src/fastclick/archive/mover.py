"""Copies a file into the archive, reads the copy back, and only then removes the file. Any step can be done again."""

import glob
import os
import secrets
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from itertools import count, takewhile
from pathlib import Path

from blake3 import blake3
lazy from isal import isal_zlib

from fastclick import sources
from fastclick.archive import originals
from fastclick.archive.originals import InUse
from fastclick.archive.stores import DRAFTS, Folder, open_store
from fastclick.errors import FastclickError, InputError, UsageError
from fastclick.options import Running, parse_age
from fastclick.sources import compression
from fastclick.sources.files import OpenFile
from fastclick.sources.finding import COMPRESSED, ROTATION
from fastclick.sources.streams import PIECE_BYTES, StreamReader

Tick = Callable[[], None]

_SUFFIXES = {None: "gz", "gzip": "gz", "zstd": "zst", "bzip2": "bz2", "xz": "xz", "zip": "zip"}


class Archive:
    def __init__(self, running: Running, patterns: Sequence[str]) -> None:
        """Refuses what cannot work, before anything is loaded."""
        self._store = open_store(os.fspath(running.archive or ""))
        self._closed_after = parse_age("--closed-after", running.closed_after) if running.closed_after else None
        self._roots: list[Path] = []
        for pattern in patterns:
            if pattern == "-" or "://" in pattern:
                raise UsageError("--archive moves files on this machine, and can take neither a pipe nor a URL")
            root, wildcard = _split(pattern)
            self._roots.append(root)
            if isinstance(self._store, Folder) and _overlaps(Path(self._store.place), root.resolve(), wildcard):
                raise UsageError(f"--archive {running.archive} and the source {pattern} overlap: keep them apart")
        try:
            for pattern in () if running.dry_run else patterns:
                originals.restore(pattern)
        except OSError as error:
            raise FastclickError(f"cannot put {error.filename} back: {error.strerror}") from error

    def take(self, path: str, signature: str, tick: Tick) -> str | None:
        """Moves a file of which all is durably loaded, and returns where to. Links and empty files are left alone.

        Raises InUse or InputError if it has to stay.
        """
        try:
            status = os.lstat(path)
            if not (stat.S_ISREG(status.st_mode) and status.st_size):
                return None
            if self._closed_after and time.time() - status.st_mtime < self._closed_after.total_seconds():
                raise InUse("it was written to within --closed-after")
            if not os.access(os.path.dirname(path), os.W_OK):
                raise InputError("its folder cannot be written to, so it could not be removed")
            with closing(OpenFile(path)) as file:
                kind = compression.detect(file.head)
                trusted = kind is not None or self._closed_after is not None
                originals.require_finished(file, signature, trusted)
                name = self._copy(path, file, kind, tick)
                self._store.secure(name)
                originals.remove(path, file, signature, trusted)
            return self._store.path(name)
        except (OSError, ValueError) as error:  # a bucket refuses some names with the latter
            if not os.path.lexists(path):
                return None
            raise InputError(str(error)) from error

    def _copy(self, path: str, file: OpenFile, kind: str | None, tick: Tick) -> str:
        """Names follow from the file alone, so a run that comes after a killed one finds its copy."""
        digest = _digest(StreamReader(OpenFile(path), None), tick)
        stem = self._stem(path, file.status)
        drafts = f"{DRAFTS}/{blake3(os.fsencode(stem)).hexdigest(16)}-"
        names = (f"{stem}-{number}.{_SUFFIXES[kind]}" for number in count(1))
        try:
            while self._store.exists(name := next(names)):
                with suppress(InputError):
                    self._verify(name, digest, tick)
                    return name
            draft = drafts + secrets.token_hex(8)
            pieces = _ticking(file.pieces(), tick)
            self._store.write(draft, pieces if kind else _gzipped(pieces), stat.S_IMODE(file.status.st_mode) | 0o600)
            self._verify(draft, digest, tick)
            self._store.publish(draft, name)
            self._verify(name, digest, tick)
            return name
        finally:
            with suppress(OSError):
                self._store.drop_drafts(drafts)

    def _stem(self, path: str, status: os.stat_result) -> str:
        """The time of the last write takes the place of the rotation number, which would be the same every day."""
        folder = Path(path).parent
        below = min((str(folder.relative_to(root)) for root in self._roots if folder.is_relative_to(root)), default=".")
        written = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=status.st_mtime_ns // 1000)
        name = ROTATION.sub("", COMPRESSED.sub("", os.path.basename(path))).lstrip(".")
        return os.path.normpath(f"{below}/{name}.{written:%Y%m%dT%H%M%S.%fZ}")

    def _verify(self, name: str, digest: bytes, tick: Tick) -> None:
        try:
            copy = sources.find([self._store.path(name)])[0]
        except FastclickError as error:
            raise InputError(str(error)) from error
        if _digest(copy.open(), tick) != digest:
            raise InputError("its copy does not read back the same")


def _split(pattern: str) -> tuple[Path, str]:
    """The part of a pattern that is fixed, and the name after that."""
    parts = Path(os.path.abspath(pattern)).parts
    fixed = parts if os.path.lexists(pattern) else tuple(takewhile(lambda part: not glob.has_magic(part), parts))
    return Path(*fixed), parts[len(fixed)] if len(fixed) < len(parts) else "*"


def _overlaps(place: Path, root: Path, wildcard: str) -> bool:
    if root.is_relative_to(place):
        return True
    return place.is_relative_to(root) and fnmatchcase(place.relative_to(root).parts[0], wildcard)


def _digest(reader: sources.Reader, tick: Tick) -> bytes:
    hasher = blake3()
    with reader:
        while data := reader.peek(PIECE_BYTES):
            hasher.update(data)
            reader.check()
            reader.advance(len(data))
            tick()
    return hasher.digest()


def _ticking(pieces: Iterator[bytes], tick: Tick) -> Iterator[bytes]:
    for piece in pieces:
        tick()
        yield piece


def _gzipped(pieces: Iterator[bytes]) -> Iterator[bytes]:
    compressor = isal_zlib.compressobj(wbits=16 + isal_zlib.MAX_WBITS)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()
