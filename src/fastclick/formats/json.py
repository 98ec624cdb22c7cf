"""Recognises JSON, and finds the records in a document that wraps them, as `{"data": [...]}` does."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from fastclick import _core
from fastclick.formats.format import Format, NeedMore, field_key
from fastclick.formats.wrappers import is_identifier, is_wrapper_name
from fastclick.options import Reading

_JSON = re.compile(
    rb"""\x1e?\{\s*(?:["'}]|\Z)"""
    rb"""|\[\s*(?:[{\[]|\]\s*\Z|"[^"\n]*"\s*[,\]]|\Z)"""
    rb"""|[^\n]*\n\{"[^\n]*\}\r?(?:\n\{"|\s*\Z)"""  # a first line without its start, as `tail -c` leaves it
)
_ANOTHER_OBJECT = re.compile(r"\s*\}[\s,]*\{")
_ARRAY_OF_OBJECTS = re.compile(r"\[\s*(?:(\{)|\])")
_KEY = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_WRAPPER_DEPTH = 3
_LONGEST_LIKELY_RECORD = 2 << 20
# Only where a value ends is wanted, so objects and long integers are not built.
_decode_value = json.JSONDecoder(strict=False, parse_int=str, object_pairs_hook=len).raw_decode


class _Member(NamedTuple):
    key: str
    start: int  # of its value
    end: int | None  # None if the head ends, or the JSON breaks, inside the value


class _Document(NamedTuple):
    repeated: bool  # another follows it
    huge: bool  # longer than any likely record


def json_format(name: str, record: str, reading: Reading) -> Format:
    make_parser = partial(_core.JsonParser, record=record, arrays=name == "json")
    return Format(name, replace(reading, format=name, record=record), make_parser, has_closing=name == "json")


def looks_like_json(head: bytes, start: int) -> bool:
    return _JSON.match(head, start) is not None


def detect(head: bytes, start: int, final: bool, reading: Reading) -> Format:
    line_end = head.find(b"\n", start)
    line = head[start : line_end if line_end >= 0 else len(head)].rstrip()
    one_a_line = not line.startswith(b"[") and not line.endswith((b"{", b"[", b","))
    followed = one_a_line and line_end >= 0 and head[line_end : line_end + 64].lstrip().startswith(b"{")
    record = reading.record
    if record is None and line.startswith(b"{"):
        document = line if followed else head[start : start + _LONGEST_LIKELY_RECORD]
        if b"[" in document:
            record = _wrapped_path(document.decode(errors="replace"), followed, final, len(head) - start)
    if not record and one_a_line and reading.format is None:
        return json_format("ndjson", ".", reading)
    return json_format("json", record or ".", reading)


def _members(text: str, at: int) -> Iterator[_Member]:
    while found := _KEY.match(text, at):
        key = found[1][1:-1]
        try:
            key = _decode_value(found[1])[0]
            at = _decode_value(text, found.end())[1]
        except ValueError, RecursionError:
            yield _Member(key, found.end(), None)
            return
        yield _Member(key, found.end(), at)


def _wrapped_path(text: str, followed: bool, final: bool, size: int) -> str:
    members = list(_members(text, 0))
    end = members[-1].end if members else 0
    repeated = followed or (end is not None and _ANOTHER_OBJECT.match(text, end) is not None)
    huge = end is None and size >= _LONGEST_LIKELY_RECORD
    if end is None and not (final or followed or huge):
        raise NeedMore  # it may yet prove to be the first of many large records
    return "/".join(_record_path(text, members, _Document(repeated, huge), _WRAPPER_DEPTH))


def _record_path(text: str, members: list[_Member], document: _Document, depth: int) -> list[str]:
    """The path to the records inside an object; empty if that object is itself a record.

    Taking a record for a wrapper would drop its other fields, so an object is a wrapper only if that is obvious: it
    has no identifier, and one list of objects that is its only member, has a usual name, or is huge. In the first of
    many documents, the list must both be the only member and have a usual name.
    """
    if any(is_identifier(member.key) for member in members):
        return []
    if document.repeated and (len(members) != 1 or not is_wrapper_name(members[0].key)):
        return []
    paths = [(member, path) for member in members if (path := _path_through(text, member, document, depth))]
    obvious = [path for member, path in paths if document.huge and member.end is None] or [
        path for _, path in paths if len(members) == 1 or is_wrapper_name(path[-1])
    ]
    return obvious[0] if len(obvious) == 1 else []


def _path_through(text: str, member: _Member, document: _Document, depth: int) -> list[str]:
    if "/" in member.key or not field_key(member.key).strip("."):
        return []
    if found := _ARRAY_OF_OBJECTS.match(text, member.start):
        return [member.key] if found[1] or is_wrapper_name(member.key) else []
    if depth > 1 and text.startswith("{", member.start):
        inner = _record_path(text, list(_members(text, member.start)), document, depth - 1)
        return [member.key, *inner] if inner else []
    return []
