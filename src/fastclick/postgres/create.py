"""Creates the table of an output that has none."""

from fastclick.errors import DatabaseError
from fastclick.plan import Spelling
from fastclick.postgres import privileges, wire
from fastclick.postgres.catalog import INFERRED, Partitioning, Relation, find_table, split_name
from fastclick.postgres.connection import Connection, literal, one, quote, transaction
from fastclick.postgres.schema import lock_ddl
from fastclick.tables import Column, Output


def ensure_table(
    connection: Connection, outputs: list[Output], spelling: Spelling, split: Partitioning | None
) -> Relation:
    """`outputs` all name one table. It gets the columns of each, and the key of the first."""
    name = outputs[0].table
    if (relation := find_table(connection, name)) is None:
        with transaction(connection):
            lock_ddl(connection)
            if find_table(connection, name) is None:
                _create(connection, outputs, spelling, split)
        relation = find_table(connection, name)
    if relation is None:
        raise DatabaseError(f"the search path has no schema for table {name}: name one, as in --table SCHEMA.NAME")
    return relation


def _create(connection: Connection, outputs: list[Output], spelling: Spelling, split: Partitioning | None) -> None:
    first = outputs[0]
    parts = split_name(connection, first.table)
    if len(parts) == 1:
        # For a role named fastclick, "$user" puts the ledger's schema first in the search path.
        parts.insert(0, one(connection, "SELECT (array_remove(current_schemas(false), 'fastclick'))[1]") or "public")
    privileges.require(connection, [("CREATE", "SCHEMA", one(connection, "SELECT quote_ident(%s)", parts[:1]))])
    columns: dict[str, Column] = {}
    for output in outputs:
        for column in output.columns:
            columns.setdefault(column.name, column)
    inserting = [output for output in outputs if output.on_missing == "insert"]
    lines = []
    for column in columns.values():
        default = (
            None if column.default is None else wire.constant_sql(connection, column.default, column.type, spelling)
        )
        always = all(any(c.name == column.name and c.required for c in output.columns) for output in inserting)
        lines.append(
            f"{quote(column.name)} {column.type.sql}"
            + (f" DEFAULT {default}" if default else "")
            + (" NOT NULL" if column.required and always else "")
        )
    if first.key:
        key = (*first.key, split.column) if split and split.widened else first.key
        lines.append(f"PRIMARY KEY ({', '.join(map(quote, key))})")
    by_time = f" PARTITION BY RANGE ({quote(split.column)})" if split else ""
    connection.execute(f"CREATE TABLE {quote(*parts)} ({', '.join(lines)}){by_time}")
    if remarks := [INFERRED] * first.inferred + ([split.comment] if split else []):
        connection.execute(f"COMMENT ON TABLE {quote(*parts)} IS {literal(' '.join(remarks))}")
