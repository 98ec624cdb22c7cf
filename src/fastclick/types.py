"""Column types: what a PostgreSQL type means to the column builders and to Arrow."""

from dataclasses import dataclass
from typing import Literal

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
    element: "ColumnType | None" = None  # of an array
    oid: int = 0  # known for types from the catalog; binary COPY needs it for the elements of an array


TEXT = ColumnType("text", "text", oid=25)
JSONB = ColumnType("jsonb", "jsonb", oid=3802)
INT4 = ColumnType("int4", "integer", oid=23)
INT8 = ColumnType("int8", "bigint", oid=20)
