"""Column types: what a PostgreSQL type means to the column builders and to Arrow."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import pyarrow as pa

from fastclick.errors import UsageError

Kind = Literal[
    "text", "int2", "int4", "int8", "float4", "float8", "numeric", "bool", "date", "timestamp", "timestamptz",
    "uuid", "inet", "cidr", "json", "jsonb", "bytea", "enum", "array", "other",
]  # fmt: skip


@dataclass(frozen=True)
class ColumnType:
    """A domain appears as its base type. `other` is any type that travels as text for the server to cast."""

    kind: Kind
    sql: str  # as written in DDL, with its modifiers
    length: int | None = None  # characters of a varchar or char, digits of a numeric, fraction digits of a timestamp
    scale: int | None = None  # of a numeric
    labels: tuple[str, ...] = ()  # of an enum
    element: ColumnType | None = None  # of an array
    oid: int = 0  # known for built-in types and those from the catalog; binary COPY needs it for an array's elements


TEXT = ColumnType("text", "text", oid=25)
JSONB = ColumnType("jsonb", "jsonb", oid=3802)
INT4 = ColumnType("int4", "integer", oid=23)
INT8 = ColumnType("int8", "bigint", oid=20)

BPCHAR_OID = 1042
DECIMAL_DIGITS = 38  # what Arrow's decimal128 holds

# The name that the server prints: kind, oid, other spellings.
_BUILT_IN: dict[str, tuple[Kind, int, tuple[str, ...]]] = {
    "text": ("text", 25, ()),
    "character varying": ("text", 1043, ("varchar", "char varying")),
    "character": ("text", BPCHAR_OID, ("char",)),
    "bpchar": ("text", BPCHAR_OID, ()),
    "smallint": ("int2", 21, ("int2",)),
    "integer": ("int4", 23, ("int", "int4")),
    "bigint": ("int8", 20, ("int8",)),
    "real": ("float4", 700, ("float4",)),
    "double precision": ("float8", 701, ("float8", "float", "double")),
    "numeric": ("numeric", 1700, ("decimal", "dec")),
    "boolean": ("bool", 16, ("bool",)),
    "date": ("date", 1082, ()),
    "timestamp without time zone": ("timestamp", 1114, ("timestamp",)),
    "timestamp with time zone": ("timestamptz", 1184, ("timestamptz",)),
    "uuid": ("uuid", 2950, ()),
    "inet": ("inet", 869, ()),
    "cidr": ("cidr", 650, ()),
    "json": ("json", 114, ()),
    "jsonb": ("jsonb", 3802, ()),
    "bytea": ("bytea", 17, ()),
}
_NAMES = {spelling: name for name, (_, _, others) in _BUILT_IN.items() for spelling in (name, *others)}

# A type's text is written into DDL and casts, so only these words may follow its name.
_WORDS = r"(?:\s+(?:varying|precision|with|without|time|zone|year|month|day|hour|minute|second|to)\b)*"
_NAME = r'(?:[^\W\d][\w$]*|"(?:[^"\0]|"")+")'
_MODIFIER = r"\s*-?\w+\s*"
_TYPE = re.compile(
    rf"(?P<base>(?P<name>{_NAME}(?:\.{_NAME})?{_WORDS})"
    rf"(?:\s*\((?P<modifiers>{_MODIFIER}(?:,{_MODIFIER})*)\))?(?P<tail>{_WORDS}))"
    r"(?P<array>(?:\s*\[\d*\])+|\s+array)?",
    re.IGNORECASE,
)


@lru_cache(maxsize=1024)
def parse_type(sql: str) -> ColumnType:
    """Reads a type as people write it or as `format_type` prints it. An unknown name is of kind `other`."""
    match = _TYPE.fullmatch(sql.strip())
    if not match:
        raise UsageError(f"{sql!r} is not a PostgreSQL type; expected one like text, bigint or numeric(10,2)")
    if match["array"]:
        return array_of(parse_type(match["base"]))
    spelling = " ".join((match["name"] + match["tail"]).lower().split()).removeprefix("pg_catalog.")
    if spelling not in _NAMES:
        return ColumnType("other", match["base"])
    try:
        modifiers = [int(part) for part in match["modifiers"].split(",")] if match["modifiers"] else []
    except ValueError:
        raise UsageError(f"the modifiers of the type {sql!r} must be whole numbers") from None
    if spelling == "float" and len(modifiers) == 1 and 1 <= modifiers[0] <= 53:
        return parse_type("real" if modifiers[0] <= 24 else "double precision")
    return _built_in(_NAMES[spelling], modifiers)


def _built_in(name: str, modifiers: list[int]) -> ColumnType:
    kind, oid, _ = _BUILT_IN[name]
    if name == "character" and not modifiers:
        modifiers = [1]
    written = f"({','.join(map(str, modifiers))})"
    match modifiers:
        case []:
            return ColumnType(kind, name, oid=oid)
        case [length] if kind == "text" and name != "text" and 1 <= length <= 10 << 20:
            return ColumnType(kind, name + written, length, oid=oid)
        case [digits] if kind in ("timestamp", "timestamptz") and 0 <= digits <= 6:
            return ColumnType(kind, name.replace(" ", written + " ", 1), digits, oid=oid)
        case [digits] if kind == "numeric":
            return _built_in(name, [digits, 0])
        case [digits, scale] if kind == "numeric" and 1 <= digits <= 1000 and abs(scale) <= 1000:
            return ColumnType(kind, name + written, digits, scale, oid=oid)
    raise UsageError(f"the type {name} does not take {written}")


def array_of(element: ColumnType) -> ColumnType:
    return ColumnType("array", element.sql + "[]", element=element)


_ARROW: dict[Kind, pa.DataType] = {
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "bool": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "uuid": pa.binary(16),
    "bytea": pa.binary(),
}


def arrow_type(type: ColumnType) -> pa.DataType:
    """The form that values of `type` have in memory. What Arrow has no exact type for is canonical text."""
    if type.element is not None:
        return pa.list_(arrow_type(type.element))
    if type.kind == "numeric" and type.length is not None and 0 <= (type.scale or 0) <= type.length <= DECIMAL_DIGITS:
        return pa.decimal128(type.length, type.scale or 0)
    return _ARROW.get(type.kind, pa.utf8())


_FROM_ARROW = {
    "bool": "boolean",
    "int8": "smallint", "uint8": "smallint", "int16": "smallint",
    "uint16": "integer", "int32": "integer",
    "uint32": "bigint", "int64": "bigint", "uint64": "numeric(20,0)",
    "halffloat": "real", "float": "real", "double": "double precision",
    "date32": "date", "date64": "date", "time32": "time", "time64": "time", "duration": "interval",
    "binary": "bytea", "large_binary": "bytea", "binary_view": "bytea", "fixed_size_binary": "bytea",
    "extension<arrow.uuid>": "uuid", "extension<arrow.json>": "jsonb",
}  # fmt: skip


def from_arrow(type: pa.DataType) -> ColumnType:
    """The PostgreSQL type that holds every value of an Arrow type. Nested values become jsonb."""
    if pa.types.is_dictionary(type):
        return from_arrow(type.value_type)
    if pa.types.is_nested(type):
        return JSONB
    if pa.types.is_decimal(type):
        return parse_type(f"numeric({type.precision},{type.scale})")
    if pa.types.is_timestamp(type):
        return parse_type("timestamptz" if type.tz else "timestamp")
    return parse_type(_FROM_ARROW.get(str(type).partition("[")[0], "text"))
