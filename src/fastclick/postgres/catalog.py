"""What the server's catalog says about a table."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import psycopg
from psycopg.rows import namedtuple_row

from fastclick.errors import DatabaseError, UsageError
from fastclick.postgres import schema
from fastclick.postgres.connection import Connection, literal, one
from fastclick.tables import Table, TableColumn
from fastclick.types import ColumnType, parse_type

# The comment on a table whose types were guessed. Later loads treat values that do not fit as the first one did.
INFERRED = "Inferred by fastclick: values that do not fit their column go to extra."
# The comment on a table that we partitioned, by which later loads go on adding partitions.
PARTITIONED = "Partitioned by fastclick: a partition a {period} in {zone}, added as rows need it."
WIDENED = "For that, the time has joined its key."
TIME_KINDS = ("timestamptz", "timestamp", "date")

# The table and all below it. Unlike pg_partition_tree, this takes no locks.
FAMILY = """
    WITH RECURSIVE family(oid) AS (
        SELECT {table}::oid UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid
    ) SELECT oid FROM family
"""

_RELATION = f"""
    SELECT c.oid, format('%%I.%%I', n.nspname, c.relname) AS name, c.relkind,
        row_security_active(c.oid) AS row_security, obj_description(c.oid, 'pg_class') AS comment,
        EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY (family) AND NOT tgisinternal) AS triggers,
        EXISTS (SELECT FROM pg_constraint WHERE conrelid = ANY (family) AND contype IN ('c', 'f', 'x'))
            OR EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid
                       AND (indexprs IS NOT NULL OR indisunique AND indpred IS NOT NULL))
            OR EXISTS (SELECT FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid
                       WHERE attrelid = c.oid AND (attgenerated <> '' OR typtype = 'd')) AS checks,
        ARRAY (SELECT ARRAY (SELECT attnum FROM unnest(indkey) WITH ORDINALITY k(attnum, n)
                             WHERE n <= indnkeyatts ORDER BY n)::text
               FROM pg_index WHERE indrelid = c.oid AND indisunique AND indisvalid
                   AND indpred IS NULL AND indexprs IS NULL
               ORDER BY indisprimary DESC, indexrelid) AS keys,
        (SELECT partattrs[0] FROM pg_partitioned_table WHERE partrelid = c.oid AND partstrat = 'r' AND partnatts = 1)
            AS range_column
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
        LATERAL (SELECT ARRAY ({FAMILY.format(table="c.oid")})) AS f(family)
    WHERE c.oid = to_regclass(%s)
"""

# A default is constant if its expression tree calls only immutable functions.
_COLUMNS = r"""
    SELECT attnum, attname, atttypid, atttypmod, attnotnull OR typnotnull AS not_null, attidentity,
        coalesce(pg_get_expr(adbin, adrelid), pg_get_expr(typdefaultbin, 0)) AS expression,
        tree !~ 'SQLVALUEFUNCTION|COERCEVIAIO' AND NOT EXISTS (
            SELECT FROM regexp_matches(tree, 'funcid (\d+)', 'g') m JOIN pg_proc p ON p.oid = m[1]::oid
            WHERE provolatile <> 'i') AS constant,
        CASE WHEN attidentity <> '' THEN pg_get_serial_sequence(attrelid::regclass::text, attname) END AS sequence,
        coalesce(collisdeterministic, true) AND NOT EXISTS (
            SELECT FROM pg_index, unnest(indkey::int2[], indcollation::oid[]) k(attnum, used)
                JOIN pg_collation u ON u.oid = used
            WHERE indrelid = attrelid AND indisunique AND k.attnum = a.attnum AND NOT u.collisdeterministic
        ) AS deterministic,
        CASE WHEN attcollation NOT IN (0, 100) THEN attcollation::regcollation::text END AS collation
    FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid
        LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
        LEFT JOIN pg_collation l ON l.oid = attcollation,
        LATERAL (SELECT coalesce(adbin, typdefaultbin)::text) AS e(tree)
    WHERE attrelid = %s AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum
"""

_TYPE = """
    SELECT typtype, typbasetype, typtypmod, CASE WHEN typlen = -1 AND typarray = 0 THEN typelem ELSE 0 END AS element,
        typnamespace = 'pg_catalog'::regnamespace AS built_in,
        format_type(oid, %(modifier)s) AS sql, format_type(oid, -1) AS bare,
        ARRAY (SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder) AS labels
    FROM pg_type t WHERE oid = %(oid)s
"""


class _Type(NamedTuple):
    type: ColumnType
    bare: str


class Partitioning(NamedTuple):
    column: str
    period: str
    zone: str
    widened: bool  # the column was added to the job's key

    @property
    def comment(self) -> str:
        return PARTITIONED.format(period=self.period, zone=self.zone) + (f" {WIDENED}" if self.widened else "")


@dataclass(frozen=True)
class Attribute(TableColumn):
    bare_type: str = ""  # without modifiers: an explicit cast with them would truncate
    constant_default: bool = False
    updatable: bool = True
    deterministic: bool = True  # equal values have equal bytes, as far as collations go
    collation: str | None = None


@dataclass(frozen=True, kw_only=True)
class Relation(Table):
    columns: tuple[Attribute, ...]
    time_column: str | None  # it is partitioned by ranges of this
    partitioning: Partitioning | None  # by us. If that widened the key, `unique` starts with the job's and the real one
    row_security: bool
    triggers: bool
    checks: bool  # beyond NOT NULL and plain unique indexes, something may refuse a row

    def column(self, name: str) -> Attribute:
        for column in self.columns:
            if column.name == name:
                return column
        raise DatabaseError(f"table {self.name} has no column {name}")


def split_name(connection: Connection, name: str) -> list[str]:
    """The schema, if given, and the table in `[schema.]name`, unquoted."""
    try:
        parts: list[str] = one(connection, "SELECT parse_ident(%s)", [name])
    except psycopg.DataError:
        parts = []
    if not 1 <= len(parts) <= 2:
        raise UsageError(f'{name!r} is not a table name: write [SCHEMA.]NAME, and put odd names in "double quotes"')
    return parts


def search_path(connection: Connection) -> str:
    """What decides which table an unqualified name means."""
    path: str = one(connection, "SELECT current_schemas(false)::text")
    return path


def find_table(connection: Connection, name: str) -> Relation | None:
    split_name(connection, name)
    cursor = connection.cursor(row_factory=namedtuple_row)
    table: Any = cursor.execute(_RELATION, [name]).fetchone()
    if table is None:
        return None
    if schema.owns(table.name):
        raise UsageError(f"{name} is {table.name}, which belongs to the ledger: name your table with its schema")
    if table.relkind not in "rp":
        raise DatabaseError(f"{table.name} is not an ordinary or a partitioned table")
    types: dict[tuple[int, int], _Type] = {}
    columns: dict[int, Attribute] = {}
    row: Any
    for row in cursor.execute(_COLUMNS, [table.oid]).fetchall():
        declared = row.atttypid, row.atttypmod
        if declared not in types:
            types[declared] = _describe_type(connection, *declared)
        default = f"nextval({literal(row.sequence)})" if row.sequence else row.expression
        columns[row.attnum] = Attribute(
            row.attname,
            types[declared].type,
            not_null=row.not_null,
            default=default,
            serial=(default or "").startswith("nextval("),
            bare_type=types[declared].bare,
            constant_default=bool(row.constant),
            updatable=row.attidentity != "a",
            deterministic=row.deterministic,
            collation=row.collation,
        )
    keys = [[int(number) for number in key.strip("{}").split(",")] for key in table.keys]
    unique = tuple(tuple(columns[number].name for number in key) for key in keys if set(key) <= set(columns))
    ranged, comment = columns.get(table.range_column), table.comment or ""
    time_column = ranged.name if ranged and ranged.type.kind in TIME_KINDS else None
    partitioning = None
    if time_column and (ours := re.search(PARTITIONED.format(period="(day|month)", zone=r"(\S+)"), comment)):
        job_key = tuple(name for name in unique[0] if name != time_column) if unique and WIDENED in comment else ()
        partitioning = Partitioning(time_column, ours[1], ours[2], bool(job_key))
        unique = (job_key, *unique) if job_key else unique
    return Relation(
        name=table.name,
        columns=tuple(columns.values()),
        unique=unique,
        inferred=INFERRED in comment,
        time_column=time_column,
        partitioning=partitioning,
        row_security=table.row_security,
        triggers=table.triggers,
        checks=table.checks,
    )


def _describe_type(connection: Connection, oid: int, modifier: int) -> _Type:
    row: Any = (
        connection.cursor(row_factory=namedtuple_row).execute(_TYPE, {"oid": oid, "modifier": modifier}).fetchone()
    )
    if row.typtype == "d":
        return _describe_type(connection, row.typbasetype, row.typtypmod)
    if row.typtype == "e":
        return _Type(ColumnType("enum", row.sql, labels=tuple(row.labels), oid=oid), row.bare)
    if row.element:
        element = replace(_describe_type(connection, row.element, modifier).type, oid=row.element)
        if element.kind != "array":
            return _Type(ColumnType("array", row.sql, element=element, oid=oid), row.bare)
    elif row.built_in and not row.sql.startswith('"'):
        return _Type(replace(parse_type(row.sql), oid=oid), row.bare)
    return _Type(ColumnType("other", row.sql, oid=oid), row.bare)
