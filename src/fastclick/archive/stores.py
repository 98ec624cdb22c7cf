"""The places where an archive can be. A file is first a hidden draft there, and gets its name only when complete."""

import errno
import glob
import os
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress

lazy from pyarrow.fs import FileSelector

from fastclick.errors import UsageError
lazy from fastclick.sources.remote import locate

DRAFTS = ".drafts"
_NO_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)


class Store(ABC):
    """Names are relative to `place`. Failures are OSErrors."""

    place: str

    def path(self, name: str) -> str:
        return posixpath.join(self.place, name)

    @abstractmethod
    def exists(self, name: str) -> bool: ...

    @abstractmethod
    def write(self, draft: str, pieces: Iterable[bytes], mode: int) -> None: ...

    @abstractmethod
    def publish(self, draft: str, name: str) -> None:
        """Raises FileExistsError rather than overwrite."""

    @abstractmethod
    def secure(self, name: str) -> None:
        """Makes a published file outlast a crash."""

    @abstractmethod
    def drop_drafts(self, prefix: str) -> None: ...


class Folder(Store):
    def __init__(self, place: str) -> None:
        self.place = os.path.realpath(place)

    def exists(self, name: str) -> bool:
        return os.path.lexists(self.path(name))

    def write(self, draft: str, pieces: Iterable[bytes], mode: int) -> None:
        os.makedirs(self.path(DRAFTS), exist_ok=True)
        with open(self.path(draft), "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())

    def publish(self, draft: str, name: str) -> None:
        os.makedirs(os.path.dirname(self.path(name)), exist_ok=True)
        rename_new(self.path(draft), self.path(name))

    def secure(self, name: str) -> None:
        path = self.path(name)
        while path != os.path.dirname(self.place):
            path = os.path.dirname(path)
            with suppress(PermissionError):  # then this folder is not of our making
                descriptor = os.open(path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def drop_drafts(self, prefix: str) -> None:
        for path in glob.glob(glob.escape(self.path(prefix)) + "*"):
            os.unlink(path)


class Bucket(Store):
    def __init__(self, url: str) -> None:
        self.place = url.rstrip("/")
        self._client, self._root = locate(self.place)

    def exists(self, name: str) -> bool:
        return bool(self._client.get_file_info(f"{self._root}/{name}").is_file)

    def write(self, draft: str, pieces: Iterable[bytes], mode: int) -> None:
        with self._client.open_output_stream(f"{self._root}/{draft}", compression=None) as stream:
            for piece in pieces:
                stream.write(piece)

    def publish(self, draft: str, name: str) -> None:
        if self.exists(name):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), name)
        self._client.copy_file(f"{self._root}/{draft}", f"{self._root}/{name}")

    def secure(self, name: str) -> None:
        """An object that can be read is durable."""

    def drop_drafts(self, prefix: str) -> None:
        for draft in self._client.get_file_info(FileSelector(f"{self._root}/{DRAFTS}", allow_not_found=True)):
            if draft.path.startswith(f"{self._root}/{prefix}"):
                self._client.delete_file(draft.path)


def open_store(place: str) -> Store:
    if place.startswith(("s3://", "gs://")):
        return Bucket(place)
    if "://" in place or not place or os.path.isfile(place):
        raise UsageError("--archive expects a folder, or an s3:// or gs:// URL")
    return Folder(place)


def rename_new(old: str, new: str) -> None:
    """Raises FileExistsError where a rename would overwrite."""
    try:
        os.link(old, new)
    except OSError as error:
        if error.errno not in _NO_LINKS or os.path.lexists(new):
            raise
        os.rename(old, new)
    else:
        os.unlink(old)
