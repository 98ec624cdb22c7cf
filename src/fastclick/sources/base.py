"""What every kind of input offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Self

from fastclick.errors import InputError


class Reader(ABC):
    """A cursor in a source's content. Views stay valid for as long as they are held, also after `close`."""

    compressed = False
    slow = False  # decompressing takes much longer than loading
    mapped = False  # views take no memory once the cursor has passed them
    stored_share = 1.0  # of the content so far, how large it is as stored: tells how much is still to come

    @abstractmethod
    def peek(self, size: int) -> memoryview:
        """The next `size` bytes, fewer only at the end. The cursor stays."""

    @abstractmethod
    def advance(self, size: int) -> None:
        """Moves the cursor over bytes that have been peeked at."""

    def release(self, view: memoryview) -> None:  # noqa: B027
        """A mapped view that is read again takes memory again. This gives it back, from any thread."""

    @abstractmethod
    def check(self) -> None:
        """Raises InputError if bytes seen so far may be false."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Source(ABC):
    """One input. `open` brings `size` and `signature` up to date with what it opened."""

    path: str  # absolute, a URL or "-"
    size: int | None = None  # as stored
    signature: str | None = None  # changes when the content may have
    repeatable = True

    def has_writer(self) -> bool:
        """Whether a process is seen to hold it open for writing."""
        return False

    @abstractmethod
    def open(self, encoding: str | None = None) -> Reader: ...

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.path!r})"


class Stored(ABC):
    """The bytes of an open source as they are stored. Failures are InputErrors."""

    size: int | None = None

    @abstractmethod
    def pieces(self) -> Iterator[bytes]:
        """All of it, in order. Only the last piece may be too short to tell a compression by."""

    @abstractmethod
    def close(self) -> None: ...


class Seekable(Stored):
    size: int

    @abstractmethod
    def read_at(self, offset: int, size: int) -> bytes:
        """`size` bytes, fewer only at the end."""


def unreadable(error: OSError) -> InputError:
    return InputError(f"cannot be read: {error.strerror or error}")
