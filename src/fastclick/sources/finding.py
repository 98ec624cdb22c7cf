"""Turns what the user named into sources, in the order in which they load."""

import io
import os
import re
from collections.abc import Iterable, Sequence

from fastclick.errors import FastclickError, UsageError
from fastclick.sources import local
from fastclick.sources.base import Source
lazy from fastclick.sources import remote

_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)://")
COMPRESSED = re.compile(r"\.(gz|zst|bz2|xz|zip)$")
# Longer numbers, years and padded numbers are dates or parts, which count up with time; rotation counts down.
ROTATION = re.compile(r"\.(0|(?!(?:19|20)\d\d$)[1-9]\d{0,3})$")
_DIGITS = re.compile(r"\d+")


def patterns_of(given: object) -> list[str]:
    """The source that a Python caller named: one path, glob or URL, or several."""
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes | io.IOBase)
    named: list[object] = list(given) if several else [given]  # type: ignore[call-overload]
    if not named:
        raise FastclickError("the list of sources is empty")
    for each in named:
        if not isinstance(each, str | os.PathLike):
            raise UsageError(f"a source is a path, a glob or a URL, and got a value of type {type(each).__name__}")
    return [os.fsdecode(each) for each in named]  # type: ignore[arg-type]


def total_size(sources: Sequence[Source]) -> int | None:
    """Their stored bytes, unless one is a pipe."""
    sizes = [source.size for source in sources]
    return None if None in sizes else sum(filter(None, sizes))


def find(patterns: Sequence[str | os.PathLike[str]], *, missing_ok: bool = False) -> list[Source]:
    """Files, folders, globs, URLs and "-", each path once. A pattern must match something, unless `missing_ok`."""
    found: dict[str, Source] = {}
    for pattern in [os.fspath(each) for each in patterns]:
        matches = _match(pattern)
        if not matches and not missing_ok:
            raise FastclickError(f"no file matches {pattern or 'an empty name'}")
        for source in sorted(matches, key=_load_order):
            found.setdefault(source.path, source)
    return list(found.values())


def _match(pattern: str) -> Sequence[Source]:
    if "\0" in pattern:
        raise UsageError(f"a source cannot have NUL in its name: {pattern!r}")
    if not (url := _URL.match(pattern)):
        return local.match(pattern)
    if url[1] not in ("s3", "gs"):
        raise UsageError(f"{url[0]} URLs cannot be read, only s3:// and gs://; pipe the content in and name -")
    return remote.match(pattern)


def _load_order(source: Source) -> tuple[int, str, str]:
    """Oldest first: by rotation number, then by name, with numbers in names compared as numbers."""
    name = COMPRESSED.sub("", source.path)
    rotation = ROTATION.search(name)
    # The last character puts the live access.log after access.log-20240305.
    natural = _DIGITS.sub(lambda digits: digits[0].zfill(20), name) + "\U0010ffff"
    return -int(rotation[1]) if rotation else 1, natural, source.path
