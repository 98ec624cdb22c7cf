"""How a line is cut into values. Every kind of format string compiles to a Layout."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntFlag
from functools import cached_property
from typing import Literal

from fastclick._core import LineMatcher
from fastclick.errors import UsageError
from fastclick.formats.access.meanings import Meaning, settle

Escapes = Literal["none", "backslash", "json", "percent", "doubled"]

# Unknown values after the last field get a name each, and the last name takes all that remain.
TRAILING_FIELDS = 12
MAX_FIELDS = 1600


class Trait(IntFlag):
    """The same bits as StepTraits in native/lines/matcher.pxi."""

    NONE = 0
    QUOTED = 1  # or a bare `-`
    MAYBE_QUOTED = 2
    SPACED = 4  # may hold the literal that follows it
    LIST = 8  # items joined by `, ` or ` : `
    TO_LAST_QUOTE = 16
    TO_END = 32
    NUMBER = 64
    WORD = 128
    USER = 256
    PLUS_IS_SPACE = 512
    ENCODED_TWICE = 1024


@dataclass(frozen=True)
class Field:
    meaning: Meaning
    traits: Trait = Trait.NONE
    literal: str = ""  # follows the value, and its closing quote if it is QUOTED
    closing: int = 0  # bytes of the literal that must be there even where the line ends
    inner: int = 0  # occurrences of the literal's first character that belong to the value

    @property
    def label(self) -> str:
        meaning = self.meaning
        if meaning.name:
            return meaning.name
        return "a value" if meaning.role == "text" else "the " + meaning.role.replace("_", " ")

    @property
    def essential(self) -> bool:
        """Whether a line that ends before this field is no longer a record of a request."""
        roles = ("time", "request", "proxy_request", "uri", "url", "size")
        return self.meaning.role in roles or self.meaning.name in ("path", "status")


Piece = str | Field


@dataclass(frozen=True)
class Layout:
    fields: tuple[Field, ...]
    lead: str  # the literal before the first field
    required: int  # a line with fewer fields is malformed
    complete: int  # an unterminated last line with fewer is cut off
    known: int  # the fields after these are unknown trailing ones
    escapes: Escapes
    runs: bool = False  # a space stands for any run of spaces and tabs
    loose: bool = False  # only the first byte of a literal is compared
    given_time: tuple[str, str] = ("", "")  # a time format and its text, for the parts that lines leave out

    @property
    def gap(self) -> int:
        """The byte that most often ends a value."""
        return Counter(field.literal.encode()[0] for field in self.fields[: self.known]).most_common(1)[0][0]

    @cached_property
    def matcher(self) -> LineMatcher:
        return LineMatcher(self)

    def expectation(self, i: int) -> str:
        """What a line that fails at field `i` should have there."""
        field = self.fields[i]
        if field.meaning.role == "time" and field.meaning.formats:
            form = f", written as {field.meaning.formats[0]}"
        else:
            form = ", a number" if Trait.NUMBER in field.traits else ""
        form += ", in quotes" if Trait.QUOTED in field.traits else ""
        return f"{field.label} (field {i + 1}{form})"


def build(pieces: Sequence[Piece], escapes: Escapes, runs: bool = False, loose: bool = False) -> Layout:
    """Compiles the literals and fields of a format string."""
    literals, fields = _alternate(pieces)
    for i, field in enumerate(fields):
        if _is_quoted(literals, i):
            literals[i], literals[i + 1] = literals[i][:-1], literals[i + 1][1:]
            fields[i] = replace(field, traits=field.traits & ~(Trait.LIST | Trait.MAYBE_QUOTED) | Trait.QUOTED)
    meanings = settle([field.meaning for field in fields])
    gap = _separator(literals[1:-1])
    closings = [_closing(literal) for literal in literals[1:-1]] + [len(literals[-1].encode())]
    takes_all = not literals[-1] and gap == " " and _is_free_text(fields[-1])
    literals[-1] += gap
    fields = [
        replace(field, meaning=meaning, literal=literal, closing=closing, inner=_inner(field, literal))
        for field, meaning, literal, closing in zip(fields, meanings, literals[1:], closings, strict=True)
    ]
    known = len(fields)
    required = max((i + 1 for i, field in enumerate(fields) if field.essential), default=known)
    if takes_all:
        fields[-1] = replace(fields[-1], traits=fields[-1].traits | Trait.TO_END)
    else:
        fields += _trailing(gap)
    return Layout(tuple(fields), literals[0], required, known, known, escapes, runs, loose)


def _alternate(pieces: Sequence[Piece]) -> tuple[list[str], list[Field]]:
    """The fields, and the literals around and between them."""
    literals = [""]
    fields: list[Field] = []
    for piece in pieces:
        if isinstance(piece, str):
            literals[-1] += piece
        elif fields and not literals[-1]:
            fields[-1] = _joined(fields[-1], piece)
        else:
            fields.append(piece)
            literals.append("")
    if not fields:
        raise UsageError("the format string has no fields; quote it, so that the shell leaves its $ and % alone")
    if len(fields) > MAX_FIELDS:
        raise UsageError(f"the format has {len(fields):,} fields; the limit is {MAX_FIELDS:,}")
    return literals, fields


def _joined(first: Field, second: Field) -> Field:
    """One field for two that have nothing between them, as in `%U%q` or `$host$request_uri`."""
    one, two = first.meaning, second.meaning
    if one.role == two.role == "time" and one.formats and two.formats:
        format = one.formats[0] + two.formats[0]
        return replace(first, meaning=replace(one, formats=() if format == "%s%f" else (format,)))
    if (one.name == "path" or one.role in ("uri", "url")) and (two.role == "query" or two.name == "is_args"):
        return replace(first, meaning=replace(one, role="url" if one.role == "url" else "uri", name=""))
    if one.name == "host" and (two.name == "path" or two.role == "uri"):
        return replace(second, meaning=replace(two, role="url", name=""))
    raise UsageError(f"the format string has nothing between {first.label} and {second.label} to tell them apart")


def _is_quoted(literals: Sequence[str], i: int) -> bool:
    """Quotes that are all there is between two fields stay literals."""
    opens = literals[i].endswith('"') and (i == 0 or len(literals[i]) > 1)
    closes = literals[i + 1].startswith('"') and (i + 2 == len(literals) or literals[i + 1].strip('"') != "")
    return opens and closes


def _is_free_text(field: Field) -> bool:
    return field.traits & (Trait.SPACED | Trait.QUOTED) == Trait.SPACED and field.meaning.role not in ("uri", "url")


def _separator(literals: Sequence[str]) -> str:
    """What would come between the last field and one that was added later."""
    counts = Counter(character for literal in literals for character in set(literal) if character in " \t|;,")
    return counts.most_common(1)[0][0] if counts else " "


def _closing(literal: str) -> int:
    return len(literal) - len(literal.lstrip("\"'])}"))


def _inner(field: Field, literal: str) -> int:
    """How often a time's own text holds the character that ends it."""
    if field.meaning.role != "time" or not field.meaning.formats:
        return 0
    spelled = {"%T": "::", "%R": ":", "%F": "--", "%D": "//", "%t": "\t"}
    text = re.sub(r"%\d?.", lambda code: spelled.get(code[0], "0"), field.meaning.formats[0])
    return re.sub(" +", " ", text).count(literal[0])


def _trailing(gap: str) -> list[Field]:
    return [
        Field(Meaning(name=f"trailing_{n}"), Trait.MAYBE_QUOTED if n < TRAILING_FIELDS else Trait.TO_END, gap)
        for n in range(1, TRAILING_FIELDS + 1)
    ]
