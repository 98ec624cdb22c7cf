"""An output joined to its table: how each column travels, and what it gets when a record gives it no value."""

import re
from copy import copy
from dataclasses import dataclass
from hashlib import sha1

import numpy as np

from fastclick.errors import DatabaseError
from fastclick.jobs.frame import Mask, valid
from fastclick.plan import Spelling
from fastclick.postgres import wire
from fastclick.postgres.catalog import Attribute, Relation
from fastclick.postgres.connection import Connection, quote
from fastclick.tables import Column, Output, Rows
from fastclick.types import TEXT, ColumnType, arrow_type

_TEXT_ARRAY = ColumnType("array", "text[]", element=TEXT)
# For these, two values are equal on the server just when their Arrow bytes are.
_EXACT_KINDS = (
    "text", "int2", "int4", "int8", "bool", "date", "timestamp", "timestamptz", "uuid", "inet", "cidr", "bytea", "enum",
)  # fmt: skip


@dataclass(frozen=True)
class Field:
    index: int  # in the output's rows
    column: Column
    attribute: Attribute
    wire_type: ColumnType
    as_text: bool  # the server casts it, so it must pass through staging
    default: str | None  # SQL
    fill: bytes | None  # the default in binary form, if the client can supply it

    @property
    def name(self) -> str:
        return quote(self.attribute.name)

    @property
    def staged(self) -> str:
        return f"c{self.index}"

    def value(self, alias: str = "s") -> str:
        # The cast has no modifiers: assignment then applies them, and refuses what an explicit cast would cut.
        return f"{alias}.{self.staged}" + (f"::{self.attribute.bare_type}" if self.as_text else "")

    @property
    def value_or_default(self) -> str:
        return f"coalesce({self.value()}, {self.default})" if self.default else self.value()

    @property
    def varying_default(self) -> bool:
        return self.attribute.default is not None and not self.attribute.constant_default

    @property
    def exact(self) -> bool:
        type = self.wire_type
        fixed_point = type.kind == "numeric" and type.length is not None and type.length <= 38
        return (type.kind in _EXACT_KINDS or fixed_point) and self.attribute.deterministic and not self.as_text

    def comparable(self, expression: str) -> str:
        """A form of a value whose equality means the same stored value."""
        type = self.attribute.type
        if self.exact or (type.kind == "jsonb" and not self.as_text):
            return expression
        return f'({expression})::text COLLATE "C"'


class Destination:
    def __init__(
        self, connection: Connection, output: Output, relation: Relation, spelling: Spelling, place: int, late: bool
    ) -> None:
        self.output = output
        self.relation = relation
        self.place = place  # among the job's outputs
        self.bounds = ""  # follows a match on the key: see `within`
        self.fields = [_field(connection, i, column, relation, spelling) for i, column in enumerate(output.columns)]
        by_name = {field.column.name: field for field in self.fields}
        self.key = [by_name[name] for name in output.key]
        index = next((names for names in relation.unique if set(names) == set(output.key)), None)
        if self.key and index is None:
            raise DatabaseError(f"table {relation.name} has no unique index on ({', '.join(output.key)})")
        self.index_key = [by_name[name] for name in index or ()]
        self.newest = by_name[output.newest] if output.newest else None
        # A child's rows are those of its parent's latest record, with nothing left over from earlier ones.
        replaces = output.parent is not None and output.on_conflict == "update"
        self.on_conflict = "replace" if replaces else output.on_conflict
        self.inserts = output.on_missing == "insert"
        self.updates = bool(self.key) and (output.mode == "sum" or self.on_conflict in ("update", "replace"))
        # Without --newest, nothing says whether a late record or the stored row is the newer.
        self.defers = late and self.updates and output.mode == "merge" and not self.newest and output.parent is None
        self.refuses = bool(self.key) and (not self.inserts or self.on_conflict == "reject" or self.defers)

        self.stage_columns = ", ".join(
            ["n int", "record int", "round int", "solo int"]
            + [
                f"{field.staged} {field.wire_type.sql}"
                + (f" COLLATE {field.attribute.collation}" if field.attribute.collation else "")
                for field in self.fields
            ]
        )
        self.stage = f"fastclick_{place}_{sha1(self.stage_columns.encode()).hexdigest()[:12]}"

    def within(self, bounds: str) -> Destination:
        """The same, for one span whose keys are known to lie within some partitions."""
        narrowed = copy(self)
        narrowed.bounds = bounds
        return narrowed

    @property
    def plain(self) -> bool:
        """Nothing on the server sees or judges the states that a row passes through."""
        return not (self.relation.triggers or self.relation.checks or self.relation.row_security) and (
            len(self.relation.unique) == 1
        )

    @property
    def order_shows(self) -> bool:
        """Whether the table can tell in which order new rows arrive."""
        return self.relation.triggers or any(column.serial for column in self.relation.columns)

    def lacking(self, rows: Rows) -> Mask:
        """The rows that cannot be inserted, for want of a value in a column that needs one."""
        lacking = np.zeros(len(rows.records), bool)
        for field in self.fields:
            if field.attribute.not_null and not field.default and rows.columns[field.index].null_count:
                lacking |= ~valid(rows.columns[field.index])
        return lacking

    def privileges(self) -> list[tuple[str, str, str]]:
        wanted = {
            "INSERT": self.inserts,
            "SELECT": bool(self.key),
            "UPDATE": self.updates,
            "DELETE": self.output.parent is not None,
        }
        needs = [(privilege, "TABLE", self.relation.name) for privilege, needed in wanted.items() if needed]
        for column in self.relation.columns:
            # An identity's sequence needs no privilege; a serial's default names it as a regclass.
            if self.inserts and (serial := re.fullmatch(r"nextval\('(.*)'::regclass\)", column.default or "")):
                needs.append(("USAGE", "SEQUENCE", serial[1].replace("''", "'")))
        return needs


def _field(connection: Connection, index: int, column: Column, relation: Relation, spelling: Spelling) -> Field:
    attribute = relation.column(column.name)
    as_text = wire.travels_as_text(column.type)
    wire_type = attribute.type
    if as_text:
        wire_type = _TEXT_ARRAY if column.type.element else TEXT
    elif arrow_type(column.type) != arrow_type(wire_type):
        raise DatabaseError(f"{relation.name}.{column.name} is {wire_type.sql}, and the job makes {column.type.sql}")

    default = fill = None
    if attribute.default is not None:
        default = f"({attribute.default})::{attribute.bare_type}"
        if attribute.constant_default and not as_text:
            fill = wire.evaluate(connection, default)
    elif column.default is not None and (
        constant := wire.constant_sql(connection, column.default, column.type, spelling)
    ):
        default = f"{constant}::{attribute.bare_type}"
        fill = None if as_text else wire.encode_constant(column.default, wire_type, spelling)
    return Field(index, column, attribute, wire_type, as_text, default, fill)
