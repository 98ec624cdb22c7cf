"""Objects in S3 and Google Cloud Storage. The clients find their own credentials, and retry what may pass."""

import os
import re
from collections.abc import Generator, Sequence
from contextlib import suppress
from datetime import timedelta
from fnmatch import fnmatchcase
from functools import cache, partial

import pyarrow as pa
from pyarrow import fs

from fastclick.errors import FastclickError, InputError, UsageError
from fastclick.sources.base import Reader, Seekable, Source, unreadable
from fastclick.sources.streams import StreamReader, run_ahead

# One request in flight leaves the line idle for a round trip after every range.
RANGE_BYTES = 4 << 20
RANGES_AHEAD = 3
LOOKUPS_AT_ONCE = 16
ATTEMPTS = 6
TIMEOUT_SECONDS = 30

_BUCKET = re.compile(r"[\w.-]+")
_WILDCARD = re.compile(r"[*?[]")


def locate(url: str) -> tuple[fs.FileSystem, str]:
    """The client for an s3:// or gs:// URL, and the path, bucket first, that it knows the place by."""
    scheme, _, path = url.partition("://")
    bucket = path.partition("/")[0]
    if not _BUCKET.fullmatch(bucket):
        # Not quoted, as it may be a secret.
        raise UsageError(f"expected {scheme}://BUCKET/PATH; credentials come from the environment, never from the URL")
    try:
        if scheme == "gs":
            return _google(os.environ.get("STORAGE_EMULATOR_HOST")), path
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        return _amazon(bucket, endpoint), path
    except (OSError, pa.ArrowException) as error:
        raise FastclickError(f"cannot reach {scheme}://{bucket}: {error}") from error


@cache
def _amazon(bucket: str, endpoint: str | None) -> fs.FileSystem:
    configured = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=configured if endpoint else fs.resolve_s3_region(bucket),
        retry_strategy=fs.AwsStandardS3RetryStrategy(ATTEMPTS),
        connect_timeout=TIMEOUT_SECONDS,
        request_timeout=TIMEOUT_SECONDS,
    )


@cache
def _google(emulator: str | None) -> fs.FileSystem:
    patience = timedelta(seconds=2 * TIMEOUT_SECONDS)
    if not emulator:
        return fs.GcsFileSystem(retry_time_limit=patience)
    scheme, _, host = emulator.rpartition("://")
    return fs.GcsFileSystem(anonymous=True, endpoint_override=host, scheme=scheme or "http", retry_time_limit=patience)


def _describe(client: fs.FileSystem, path: str) -> tuple[int, str]:
    """An object's size and signature. S3's times are whole seconds, too coarse to stand for a version."""
    try:
        if client.type_name == "s3":
            with client.open_input_file(path) as file:
                metadata = file.metadata()
                version = metadata.get("ETag") or metadata.get("Last-Modified", b"")
                return file.size(), f"{file.size()}:{version.decode()}"
        info = client.get_file_info(path)
    except OSError as error:
        raise unreadable(error) from error
    if not info.is_file:
        raise InputError("cannot be read: there is no such object")
    return info.size, f"{info.size}:{info.mtime_ns}"


class Object(Source):
    def __init__(self, client: fs.FileSystem, url: str) -> None:
        self.path = url
        self._client, self._name = client, url.partition("://")[2]

    def look_up(self) -> Object:
        """Fills in size and signature, since a listing does not give the ETag. A failure is left for `open`."""
        with suppress(InputError):
            self.size, self.signature = _describe(self._client, self._name)
        return self

    def open(self, encoding: str | None = None) -> Reader:
        opened = OpenObject(self._client, self._name)
        self.size, self.signature = opened.size, opened.signature
        return StreamReader(opened, encoding)


class OpenObject(Seekable):
    def __init__(self, client: fs.FileSystem, path: str) -> None:
        self._client, self._path = client, path
        self.size, self.signature = _describe(client, path)
        try:
            self._file = client.open_input_file(path)
        except OSError as error:
            raise unreadable(error) from error
        ranges = (partial(self.read_at, offset, RANGE_BYTES) for offset in range(0, self.size, RANGE_BYTES))
        self._pieces = run_ahead(ranges, RANGES_AHEAD, threads=RANGES_AHEAD)

    def pieces(self) -> Generator[bytes]:
        return self._pieces

    def read_at(self, offset: int, size: int) -> bytes:
        size = min(size, self.size - offset)
        if size <= 0:
            return b""
        try:
            data: bytes = self._file.read_at(size, offset)
        except OSError as error:
            self._verify()
            raise unreadable(error) from error
        self._verify()
        if len(data) != size:
            raise InputError(f"the server sent {len(data):,} bytes of the {size:,} at offset {offset:,}")
        return data

    def _verify(self) -> None:
        """Each range is a request of its own, which would be answered from a newer object as readily."""
        if _describe(self._client, self._path)[1] != self.signature:
            raise InputError("the object was replaced while it was being read; run the same command again")

    def close(self) -> None:
        self._pieces.close()
        self._file.close()


def match(url: str) -> list[Source]:
    """The object of that name, else all below that prefix, else all that the glob matches."""
    client, path = locate(url)
    scheme = url.removesuffix(path)
    try:
        paths = _list(client, path.rstrip("/"))
    except (OSError, pa.ArrowException) as error:
        raise FastclickError(f"cannot list {url}: {error}") from error
    lookups = (Object(client, scheme + path).look_up for path in paths)
    return list(run_ahead(lookups, 2 * LOOKUPS_AT_ONCE, LOOKUPS_AT_ONCE))


def _list(client: fs.FileSystem, path: str) -> list[str]:
    kind = client.get_file_info(path).type
    if kind == fs.FileType.File:
        return [path]
    folder, pattern = path, []
    if kind != fs.FileType.Directory:
        if not (wildcard := _WILDCARD.search(path)):
            return []
        folder = path[: wildcard.start()].rpartition("/")[0]
        pattern = path[len(folder) + 1 :].split("/")
    listed = client.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=True))
    return [each.path for each in listed if each.is_file and _matches(each.path[len(folder) + 1 :].split("/"), pattern)]


def _matches(names: Sequence[str], pattern: Sequence[str]) -> bool:
    """As for local files: a folder that matches brings all below it, and hidden names must be asked for."""
    if not pattern:
        return not any(name.startswith(".") for name in names)
    if pattern[0] == "**" and _matches(names, pattern[1:]):
        return True
    if not names or (names[0].startswith(".") and not pattern[0].startswith(".")):
        return False
    return fnmatchcase(names[0], pattern[0]) and _matches(names[1:], pattern if pattern[0] == "**" else pattern[1:])
