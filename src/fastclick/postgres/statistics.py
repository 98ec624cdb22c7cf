"""Gives the planner fresh statistics for a table that a load has changed much."""

from fastclick.postgres.catalog import FAMILY
from fastclick.postgres.connection import Connection, transaction

# Autovacuum's own rule is a tenth of the table. Below the floor, no plan is slow enough to matter.
SHARE, FEWEST_ROWS = 0.1, 10_000
# A sample of 3,000 rows, a tenth of the usual one. With its columns named, ANALYZE does not count as the table's
# last, so autovacuum still follows with a full one.
_TARGET = 10


def refresh(connection: Connection, table: str, changed: int) -> None:
    if changed < FEWEST_ROWS:
        return
    found = connection.execute(
        "SELECT c.oid::regclass::text, (SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute"
        "  WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)"
        " FROM pg_class c WHERE c.oid = to_regclass(%s) AND pg_has_role(relowner, 'USAGE') AND %s >= %s *"
        f" (SELECT sum(greatest(reltuples, 0)) FROM pg_class"
        f"  WHERE relkind = 'r' AND oid IN ({FAMILY.format(table='c.oid')}))",
        [table, changed, SHARE],
    ).fetchone()
    if found:
        with transaction(connection):
            connection.execute(
                f"SET LOCAL default_statistics_target = {_TARGET}; ANALYZE (SKIP_LOCKED) {found[0]} ({found[1]})"
            )
