"""Recognises JSON, and finds the records in a document that wraps them, as `{"data": [...]}` does."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from fastclick import _core
from fastclick.formats.format import Format, field_key
from fastclick.formats.wrappers import is_identifier, is_wrapper_name
from fastclick.options import Reading

# The second form is NDJSON whose first line has lost its start, as `tail -c` leaves it.
_JSON = re.compile(rb'\x1e?\{\s*(?:["}]|\Z)|\[\s*(?:[{\[]|\]\s*\Z|"[^"\n]*"\s*[,\]]|\Z)|[^\n]*\n\{"[^\n]*\}\r?(?:\n\{"|\s*\Z)')
_ARRAY_OF_OBJECTS = re.compile(r"\[\s*\{")
_KEY = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_WRAPPER_DEPTH = 3
_decode_value = json.JSONDecoder(strict=False, parse_int=str).raw_decode


class _Member(NamedTuple):
    key: str
    start: int  # of its value
    value: Any
    whole: bool  # false if the head ends, or the JSON breaks, inside the value


def json_format(name: str, record: str, reading: Reading) -> Format:
    make_parser = partial(_core.JsonParser, record=record, arrays=name == "json")
    return Format(name, replace(reading, format=name, record=record), make_parser)


def looks_like_json(head: bytes, start: int) -> bool:
    return _JSON.match(head, start) is not None


def detect(head: bytes, start: int, final: bool, reading: Reading) -> Format:
    line_end = head.find(b"\n", start)
    line = head[start : line_end if line_end >= 0 else len(head)].rstrip()
    one_a_line = not line.startswith(b"[") and not line.endswith((b"{", b"[", b","))
    followed = one_a_line and line_end >= 0 and head[line_end : line_end + 64].lstrip().startswith(b"{")
    record = reading.record
    if record is None and line.startswith(b"{"):
        document = line if followed else head[start:]
        if b"[" in document:
            record = "/".join(_record_path(document.decode(errors="replace"), 0, followed, _WRAPPER_DEPTH))
    if not record and one_a_line and reading.format is None:
        return json_format("ndjson", ".", reading)
    return json_format("json", record or ".", reading)


def _members(text: str, at: int) -> Iterator[_Member]:
    while found := _KEY.match(text, at):
        key = found[1][1:-1]
        try:
            key = _decode_value(found[1])[0]
            value, at = _decode_value(text, found.end())
        except (ValueError, RecursionError):
            yield _Member(key, found.end(), None, False)
            return
        yield _Member(key, found.end(), value, True)


def _record_path(text: str, at: int, repeated: bool, depth: int) -> list[str]:
    """The path to the records inside the object at `at`; empty if that object is itself a record.

    Taking a record for a wrapper would drop its other fields, so an object is a wrapper only if that is obvious: it
    has no identifier and one list of objects, which is its only member, has a usual name, or outgrows the head.
    Where the object is the first of many (`repeated`), the list must be its only member, and have a usual name.
    """
    members = list(_members(text, at))
    if any(is_identifier(member.key) for member in members) and members[-1].whole:
        return []
    if repeated and (len(members) != 1 or not is_wrapper_name(members[0].key)):
        return []
    paths = {
        member.key: (member, inner)
        for member in members
        if "/" not in member.key and (inner := _inner_path(text, member, repeated, depth)) is not None
    }
    obvious = [key for key, (member, _) in paths.items() if not member.whole] or [
        key for key, (_, inner) in paths.items() if len(members) == 1 or is_wrapper_name([key, *inner][-1])
    ]
    if len(obvious) != 1 or not field_key(obvious[0]):
        return []
    return [obvious[0], *paths[obvious[0]][1]]


def _inner_path(text: str, member: _Member, repeated: bool, depth: int) -> list[str] | None:
    """Empty if the member is a list of records, the path if it wraps one, else None."""
    if _ARRAY_OF_OBJECTS.match(text, member.start) or (member.value == [] and is_wrapper_name(member.key)):
        return []
    if depth > 1 and text.startswith("{", member.start):
        return _record_path(text, member.start, repeated, depth - 1) or None
    return None
