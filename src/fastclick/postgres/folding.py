"""Folds the hours of a rollup's old days into their hour 0."""

from collections.abc import Sequence
from datetime import datetime

from fastclick.errors import UsageError
from fastclick.postgres.catalog import Attribute
from fastclick.postgres.connection import Connection, literal, one, quote, transaction
from fastclick.postgres.retention import UNHURRIED, Aging, count
from fastclick.postgres.targets import Target
from fastclick.tables import Output

_NUMBERS = ("int2", "int4", "int8", "float4", "float8", "numeric")
# How a column is gathered over a day's rows, and how that then joins a stored row of hour 0.
_SUM = "sum({name})", "coalesce(t.{name} + excluded.{name}, t.{name}, excluded.{name})"
_COMBINED = {
    "count": _SUM,
    "sum": _SUM,
    "min": ("min({name})", "least(t.{name}, excluded.{name})"),
    "max": ("max({name})", "greatest(t.{name}, excluded.{name})"),
    # As text, since arrays of different lengths cannot be gathered.
    None: (
        "(array_agg({name}::text ORDER BY {hour}) FILTER (WHERE {name} IS NOT NULL))[1]::{type}",
        "coalesce(t.{name}, excluded.{name})",
    ),
}


class Fold:
    def __init__(self, aging: Aging, outputs: Sequence[Output]) -> None:
        """`outputs` are those that sum into the table. Refuses what folding would lose."""
        self._aging = aging
        clock, table = aging.clock, aging.relation.name
        self._key, self._hour = outputs[0].key, clock.names[-1]
        self._combines = {column.name: column.combine for output in outputs for column in output.columns}
        self._columns = [column for column in aging.relation.columns if column.name in self._key or not column.serial]
        if not set(clock.names) <= set(self._key):
            raise UsageError(f"{table} cannot be folded into days: its time is not part of its key")
        if aging.children or "list" in self._combines.values():
            raise UsageError(f"{table} cannot be folded into days: it has lists or children")
        for column in self._columns:
            if column.type.kind in _NUMBERS and column.name not in self._combines:
                raise UsageError(f"{table} cannot be folded into days: the job does not say how {column.name} combines")
        hour = quote(self._hour)
        self._first_hour = {
            "timestamptz": f"date_trunc('day', {hour}, {literal(clock.zone.key)})",
            "timestamp": f"date_trunc('day', {hour})",
            "date": "0" if len(clock.names) > 1 else hour,
        }[clock.kinds[0]]

    def count(self, connection: Connection, start: datetime | None, cutoff: datetime) -> int:
        return count(connection, self._aging.relation.name, self._later_hours(start, cutoff))

    def apply(self, connection: Connection, target: Target, cutoff: datetime) -> int:
        """Returns the number of rows that were folded away."""
        table = self._aging.relation.name
        if not self.count(connection, None, cutoff):
            return 0
        with transaction(connection):
            # Loads wait, and readers do not. Row locks alone would let a span update a row that is no longer there.
            connection.execute(f"{UNHURRIED}; LOCK TABLE {table} IN SHARE ROW EXCLUSIVE MODE")
            folded: int = one(connection, self._statement(cutoff))
            connection.execute(
                "UPDATE fastclick.targets SET folded_before = greatest(folded_before, %s) WHERE id = %s",
                [cutoff, target.id],
            )
        return folded

    def _later_hours(self, start: datetime | None, cutoff: datetime) -> str:
        window = self._aging.clock.window(start, cutoff)
        return f"{window} AND {self._aging.chosen} AND {quote(self._hour)} <> {self._first_hour}"

    def _statement(self, cutoff: datetime) -> str:
        table = self._aging.relation.name
        key = [column for column in self._columns if column.name in self._key]
        others = [column for column in self._columns if column.name not in self._key]
        values = [self._first_hour if column.name == self._hour else quote(column.name) for column in key]
        values += [self._sql(column, 0) for column in others]
        sets = ", ".join(f"{quote(column.name)} = {self._sql(column, 1)}" for column in others)
        return (
            f"WITH gone AS (DELETE FROM {table} WHERE {self._later_hours(None, cutoff)} RETURNING *),"
            f" days AS (INSERT INTO {table} AS t ({', '.join(quote(column.name) for column in key + others)})"
            f" SELECT {', '.join(values)} FROM gone GROUP BY {', '.join(str(n + 1) for n in range(len(key)))}"
            f" ON CONFLICT ({', '.join(map(quote, self._key))}) DO UPDATE SET {sets}) SELECT count(*) FROM gone"
        )

    def _sql(self, column: Attribute, step: int) -> str:
        template = _COMBINED[self._combines.get(column.name)][step]
        return template.format(name=quote(column.name), hour=quote(self._hour), type=column.bare_type)
