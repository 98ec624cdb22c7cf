"""Creates the table of an output that has none."""

from fastclick.plan import Spelling
from fastclick.postgres import privileges, wire
from fastclick.postgres.catalog import INFERRED, Relation, find_table, split_name
from fastclick.postgres.connection import Connection, literal, one, quote, transaction
from fastclick.postgres.schema import lock_ddl
from fastclick.tables import Column, Output


def ensure_table(connection: Connection, outputs: list[Output], spelling: Spelling) -> Relation:
    """`outputs` all name one table. It gets the columns of each, and the key of the first."""
    name = outputs[0].table
    while (relation := find_table(connection, name)) is None:
        with transaction(connection):
            lock_ddl(connection)
            if find_table(connection, name) is None:
                _create(connection, outputs, spelling)
    return relation


def _create(connection: Connection, outputs: list[Output], spelling: Spelling) -> None:
    first = outputs[0]
    parts = split_name(connection, first.table)
    schema = parts[0] if len(parts) == 2 else one(connection, "SELECT current_schema()")
    if schema is not None:
        privileges.require(connection, [("CREATE", "SCHEMA", one(connection, "SELECT quote_ident(%s)", [schema]))])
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
        lines.append(f"PRIMARY KEY ({', '.join(map(quote, first.key))})")
    connection.execute(f"CREATE TABLE {quote(*parts)} ({', '.join(lines)})")
    if first.inferred:
        connection.execute(f"COMMENT ON TABLE {quote(*parts)} IS {literal(INFERRED)}")
