"""Files, folders, globs and pipes on this machine."""

import glob
import os
import stat
import time
from collections.abc import Iterator

from fastclick.errors import FastclickError
from fastclick.sources import compression
from fastclick.sources.base import Reader, Source
from fastclick.sources.files import FileReader, OpenFile
from fastclick.sources.pipes import Pipe
from fastclick.sources.signatures import signature_of
from fastclick.sources.streams import StreamReader, needs_transcoding
from fastclick.sources.writers import Writers

# A file that nobody holds open may still be appended to, a line at a time.
SETTLED_SECONDS = 2


class File(Source):
    size: int

    def __init__(self, path: str, status: os.stat_result, writers: Writers) -> None:
        self.path = path
        self._writers = writers
        self._note(status, path)

    def _note(self, status: os.stat_result, file: str | int) -> None:
        self.size = status.st_size
        self.signature = signature_of(status, file)
        self.status = status

    def has_writer(self) -> bool:
        return self._writers.hold((self.status.st_dev, self.status.st_ino))

    def open(self, encoding: str | None = None) -> Reader:
        transcoded = needs_transcoding(encoding)
        file = OpenFile(self.path)
        self._note(file.status, file.descriptor)  # the path may have been rotated since it was found
        if file.whole or transcoded or compression.detect(file.head):
            return StreamReader(file, encoding)
        settled = time.time() - self.status.st_mtime > SETTLED_SECONDS
        return FileReader(file, at_rest=settled and not self.has_writer())


def match(pattern: str) -> list[Source]:
    if pattern == "-":
        return [Pipe("-")]
    writers = Writers()
    try:
        if not os.path.lexists(pattern) and glob.has_magic(pattern):
            # A closing ** matches folders and also all that is in them; each needs walking only once.
            paths = glob.iglob(
                pattern.removesuffix("*") if os.path.basename(pattern) == "**" else pattern, recursive=True
            )
            return [file for path in paths for file in _files(_absolute(path), writers)]
        mode = os.stat(pattern).st_mode
        if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
            return list(_files(_absolute(pattern), writers))
        return [Pipe(_absolute(pattern))]
    except FileNotFoundError:
        return []
    except OSError as error:
        raise FastclickError(f"cannot read {error.filename}: {error.strerror}") from error


def _absolute(path: str) -> str:
    # Dropping "link/.." by its spelling alone would name another file.
    return os.path.realpath(path) if ".." in path.split("/") else os.path.abspath(path)


def _files(path: str, writers: Writers, *, nested: bool = False) -> Iterator[File]:
    """The file at `path`, or all below it but hidden ones. Links to folders below it are not followed."""
    try:
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            yield File(path, status, writers)
        elif stat.S_ISDIR(status.st_mode) and not (nested and os.path.islink(path)):
            for name in os.listdir(path):
                if not name.startswith("."):
                    yield from _files(os.path.join(path, name), writers, nested=True)
    except FileNotFoundError:
        return  # rotated away just now, or a link to nothing
