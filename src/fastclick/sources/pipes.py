"""Standard input and named pipes, which can be read only once."""

import fcntl
import sys
from contextlib import suppress

from fastclick.sources.base import Reader, Source, unreadable
from fastclick.sources.streams import PIECE_BYTES, Sequential, StreamReader


class Pipe(Source):
    repeatable = False

    def __init__(self, path: str) -> None:
        self.path = path

    def open(self, encoding: str | None = None) -> Reader:
        return StreamReader(OpenPipe(self.path), encoding)


class OpenPipe(Sequential):
    def __init__(self, path: str) -> None:
        try:
            super().__init__(open(0 if path == "-" else path, "rb", closefd=path != "-"))  # noqa: SIM115
        except OSError as error:
            raise unreadable(error) from error
        if sys.platform == "linux":
            with suppress(OSError):  # with a larger pipe, the writer works on while we parse
                fcntl.fcntl(self._file, fcntl.F_SETPIPE_SZ, PIECE_BYTES)
