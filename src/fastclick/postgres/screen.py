"""Asks the server which rows its constraints are likely to refuse, so that all the others can go the fast way.

Only speed depends on the answer. A suspect is rejected only once the table itself has refused it, and a refused row
that was not suspected fails its span as it would have.
"""

from typing import Self

import numpy as np
import psycopg

from fastclick import _core
from fastclick.postgres import asking
from fastclick.postgres.catalog import FAMILY
from fastclick.postgres.connection import Connection, Trouble, classify, one, transaction
from fastclick.postgres.destination import Destination
from fastclick.postgres.routing import Mask, Routed

# Whether a row's fate can hang on a row with another key, so that only input order is right.
_ENTANGLED = f"""
    SELECT EXISTS (SELECT FROM pg_constraint
                   WHERE conrelid = ANY (family) AND (contype = 'x' OR confrelid = ANY (family)))
        OR EXISTS (SELECT FROM pg_index WHERE indrelid = ANY (family) AND indisunique
                   GROUP BY indrelid HAVING count(*) > %(keys)s)
    FROM (SELECT ARRAY ({FAMILY.format(table="to_regclass(%(table)s)")})) f(family)
"""
# The columns of each check and foreign key, and a condition for a row `t` to break it.
_CONSTRAINTS = """
    SELECT ARRAY (SELECT attname::text FROM unnest(conkey) k
                  LEFT JOIN pg_attribute ON attrelid = conrelid AND attnum = k),
        CASE contype WHEN 'c' THEN format('(%%s) IS FALSE', pg_get_expr(conbin, conrelid)) ELSE (
            SELECT format('%%s AND NOT EXISTS (SELECT FROM %%s p WHERE %%s)',
                string_agg(format('t.%%I IS NOT NULL', a.attname), ' AND '), confrelid::regclass,
                string_agg(format('p.%%I = t.%%I', b.attname, a.attname), ' AND '))
            FROM unnest(conkey, confkey) k(own, other)
                JOIN pg_attribute a ON a.attrelid = conrelid AND a.attnum = own
                JOIN pg_attribute b ON b.attrelid = confrelid AND b.attnum = other) END
    FROM pg_constraint WHERE conrelid = to_regclass(%s) AND conparentid = 0
        AND (contype = 'c' OR contype = 'f' AND has_table_privilege(confrelid, 'SELECT'))
"""


class Screen:
    def __init__(self, connection: Connection, destination: Destination) -> None:
        sendable = {f.attribute.name: f for f in destination.fields if not f.as_text and not f.wire_type.element}
        found = connection.execute(_CONSTRAINTS, [destination.relation.name]).fetchall()
        found = [(names, condition) for names, condition in found if names and set(names) <= set(sendable)]
        self._fields = [field for name, field in sendable.items() if any(name in names for names, _ in found)]
        values = (f"{f.value() if f.varying_default else f.value_or_default} AS {f.name}" for f in self._fields)
        broken = " OR ".join(f"({condition})" for _, condition in found)
        self._condition = found and f"(SELECT {broken} FROM (SELECT {', '.join(values)}) t)"

    @classmethod
    def if_possible(cls, connection: Connection, destination: Destination) -> Self | None:
        relation = destination.relation
        about = {"table": relation.name, "keys": int(bool(destination.key))}
        if relation.triggers or relation.row_security or destination.refuses or one(connection, _ENTANGLED, about):
            return None
        return cls(connection, destination)

    def suspects(self, connection: Connection, routed: Routed) -> Mask:
        """With all the rows that share a key with one, since those must keep their order."""
        rows = routed.rows[0]
        if not np.diff(rows.records).all():
            return np.zeros(len(rows.records), bool)  # a record's several rows stand or fall together
        suspects = routed.lane.roots[0].lacking(rows)
        if self._condition:
            try:
                with transaction(connection):
                    chosen = np.arange(len(suspects), dtype=np.int32)
                    suspects[asking.select_rows(connection, self._fields, rows, chosen, self._condition)] = True
            except psycopg.Error as error:
                if classify(error) not in (Trouble.ROW, Trouble.FATAL):
                    raise
        return _core.find_hashes(routed.hashes[0], [routed.hashes[0][suspects]]) if routed.hashes else suspects
