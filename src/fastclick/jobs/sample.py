"""The first records of an input: which fields they have, and what types those seem to be."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from fastclick import _core
from fastclick.formats import Format, field_key
from fastclick.plan import Fault, Parsed, Pick, Plan, Selection, Spelling
from fastclick.types import INT4, INT8, JSONB, TEXT, ColumnType, parse_type

MOST_COLUMNS = 1600
NAME_BYTES = 63

_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_INTEGER = re.compile(r"-?(0|[1-9][0-9]*)")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)([.,][0-9]+([eE][-+]?[0-9]+)?|[eE]-[0-9]+)?")
_GROUPED = re.compile(r"-?[0-9][0-9.,' ]*")
# Not 25/03/2024, which says nothing of how to read the 01/04/2024 that follows it.
_TIME = re.compile(r"\d{4}[-/]\d\d[-/]\d\d|(?!\d+[-/.]\d).*\d:\d\d")
# Arrow has no decimal of unlimited precision, so a file gets the first of these that holds the sample.
_FILE_DECIMALS = ("numeric(38,9)", "numeric(38,18)")


class _Number(str):
    """A JSON number, as written."""


_decode = json.JSONDecoder(parse_int=_Number, parse_float=_Number).decode


class Sample:
    """Each question parses the head again, with a plan made for it."""

    def __init__(self, format: Format, head: memoryview | bytes, final: bool, spelling: Spelling, to_file: bool):
        self.format = format
        self._head, self._final, self._spelling, self._to_file = head, final, spelling, to_file
        self._members: dict[str | None, dict[str, list[object]]] = {}

    def parse(self, *selections: Selection) -> Parsed:
        return self.format.parser(Plan(selections, self._spelling)).parse(self._head, self._final)

    @cached_property
    def _bare(self) -> Parsed:
        return self.parse(Selection(()))

    @property
    def records(self) -> int:
        return len(self._bare.starts) - len(self._bare.malformed) - len(self._bare.ignored)

    @property
    def malformed(self) -> list[Fault]:
        return self._bare.malformed

    @cached_property
    def names(self) -> dict[str, str]:
        """The top-level fields, by the form in which names are compared."""
        return {field_key(name): name for name in (*sorted(self._bare.unused), *self.format.fields)}

    def has(self, path: str, each: str | None = None) -> bool:
        if each is None and field_key(path) in self.names:
            return True
        return (each is not None or "/" in path or path.startswith("$")) and bool(self._texts((path,), each))

    def fields(self, each: str | None = None) -> list[str]:
        """The names of the fields of a record, or of an item, in input order."""
        found = [*self._values(each)] if each else [*self.format.fields, *self._values(None), *self.names.values()]
        by_key: dict[str, str] = {}
        for name in found:
            by_key.setdefault(field_key(name), name)
        return list(by_key.values())

    def type_of(self, paths: Sequence[str], each: str | None = None) -> ColumnType:
        """The narrowest usual type that holds every sampled value unaltered."""
        if tuple(paths) == ("$index",):
            return INT4
        if len(paths) == 1 and paths[0] in self.format.types:
            return self.format.types[paths[0]]
        members = self._values(each)
        whole = members.get(paths[0]) or [
            value for name in members if field_key(name) in map(field_key, paths) for value in members[name]
        ]
        if any(isinstance(value, dict | list) for value in whole):
            return JSONB
        if whole and len(paths) == 1:
            texts = {str(value).lower() if isinstance(value, bool) else str(value) for value in whole}
        else:
            texts = self._texts(paths, each)
        # In JSON, digits in quotes were meant as text.
        quoted = self.format.name in ("json", "ndjson") and any(type(value) is str for value in whole)
        numbers = bool(whole) and all(isinstance(value, _Number) for value in whole)
        spelling = replace(self._spelling, decimal=None) if numbers else self._spelling
        candidates = self._candidates(texts, quoted, numbers, nested=not whole)
        return next((type for type in candidates if _holds(type, texts, spelling)), TEXT)

    def _candidates(self, texts: set[str], quoted: bool, numbers: bool, nested: bool) -> Iterable[ColumnType]:
        filled = texts - {""}
        if filled and not quoted:
            if all(map(_INTEGER.fullmatch, filled)):
                yield INT8
            if numbers or all(map((_GROUPED if self._spelling.decimal else _DECIMAL).fullmatch, filled)):
                yield from map(parse_type, _FILE_DECIMALS if self._to_file else ())
                yield parse_type("numeric")
            yield parse_type("boolean")
        if filled and (self._spelling.time_format or all(map(_TIME.match, filled))):
            yield parse_type("timestamptz")
        if filled and nested and all(text[0] in "{[" for text in filled):
            yield JSONB

    def _texts(self, paths: Sequence[str], each: str | None) -> set[str]:
        return set(self._sound_values(Selection((Pick("", tuple(paths), TEXT),), each)))

    def _values(self, each: str | None) -> dict[str, list[object]]:
        if each not in self._members:
            members = self._members[each] = {}
            for text in self._sound_values(Selection((), each, rest=True)):
                for name, value in _decode(text).items():
                    members.setdefault(name, []).extend(() if value is None else (value,))
        return self._members[each]

    def _sound_values(self, selection: Selection) -> list[str]:
        parsed = self.parse(selection)
        (selected,) = parsed.selections
        unsound = {fault.row for fault in parsed.malformed}.union(parsed.ignored.tolist())
        values = selected.columns[0].to_pylist()
        records = range(len(values)) if selected.records is None else selected.records.tolist()
        pairs = zip(records, values, strict=True)
        return [value for record, value in pairs if value is not None and record not in unsound]


def _holds(type: ColumnType, texts: set[str], spelling: Spelling) -> bool:
    return not _core.convert(list(texts), Pick("", (), type, rescue=True, guessed=True), spelling).rescued


def column_names(fields: Iterable[str], taken: Iterable[str] = ()) -> dict[str, str]:
    """A distinct snake-case column name for each field, as column -> field."""
    used = {*taken, *_SYSTEM_COLUMNS}
    numbers: dict[str, int] = {}
    columns = {}
    for field in fields:
        stem = "_".join(re.findall(r"[^\W_]+", _WORD_START.sub("_", field))).lower() or "unnamed"
        name, short = _clip(stem, NAME_BYTES), _clip(stem, NAME_BYTES - 6)
        while name in used:
            numbers[short] = numbers.get(short, 1) + 1
            name = f"{short}_{numbers[short]}"
        used.add(name)
        columns[name] = field
    return columns


def _clip(name: str, size: int) -> str:
    return name.encode()[:size].decode(errors="ignore")
