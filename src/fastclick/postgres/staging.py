"""The temporary tables that rows pass through when COPY cannot take them straight to their table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import psycopg
from numpy.typing import NDArray

from fastclick import _core
from fastclick.postgres import merge, program, wire
from fastclick.postgres.connection import Connection, Trouble, classify, transaction
from fastclick.postgres.destination import Destination
from fastclick.tables import Rows
from fastclick.types import INT4


class Refusal(NamedTuple):
    record: int
    state: str
    message: str
    detail: str | None
    subject: str | None  # a constraint or a column


class Staged(NamedTuple):
    """Some of an output's rows, with what the merge must know of each."""

    destination: Destination
    rows: Rows
    chosen: NDArray[np.int32]
    rounds: NDArray[np.int32]
    solo: NDArray[np.bool_]  # the row is its record's only one


class Staging:
    """For the length of one span."""

    def __init__(self, connection: Connection, lasting: bool, used_before: bool) -> None:
        self._connection = connection
        self._on_commit = "DELETE ROWS" if lasting else "DROP"
        self._used = used_before

    def clear(self, destinations: Sequence[Destination], refusals: bool) -> None:
        tables = {merge.stage(destination): destination.stage_columns for destination in destinations}
        if refusals:
            tables[merge.REFUSALS] = program.REFUSAL_COLUMNS
        statements = [
            f"CREATE TEMPORARY TABLE IF NOT EXISTS {name} ({columns}) ON COMMIT {self._on_commit}"
            for name, columns in tables.items()
        ]
        if self._used:
            statements.append(f"TRUNCATE {', '.join(tables)}")
        self._used = True
        self._connection.execute("; ".join(statements))

    def fill(self, staged: Staged) -> None:
        destination, rows, chosen, rounds, solo = staged
        if len(chosen):
            about = [wire.int4_array(each) for each in (np.arange(len(rounds)), rows.records, rounds, solo)]
            types = [*[INT4] * len(about), *(field.wire_type for field in destination.fields)]
            with wire.Copy(self._connection) as copy:
                copy.send(merge.stage(destination), _core.CopyEncoder([*about, *rows.columns], types, chosen))

    def fill_carefully(self, staged: Staged) -> list[Refusal]:
        """Bisects for values that not even staging takes, such as text that the server's encoding lacks."""
        try:
            with transaction(self._connection):
                self.fill(staged)
            return []
        except psycopg.Error as error:
            if classify(error) is not Trouble.ROW:
                raise
            if len(staged.chosen) == 1:
                record, about = int(staged.rows.records[staged.chosen[0]]), error.diag
                return [Refusal(record, error.sqlstate or "", about.message_primary or "", about.message_detail, None)]
        halves = np.array_split(staged.chosen, 2)
        return [refusal for half in halves for refusal in self.fill_carefully(staged._replace(chosen=half))]

    def withdraw(self, destinations: Sequence[Destination], records: list[int]) -> None:
        for destination in destinations:
            self._connection.execute(
                f"DELETE FROM {merge.stage(destination)} WHERE record = ANY (%s::int[])", [records]
            )

    def run(self, block: str, indexes: Sequence[tuple[Destination, str]]) -> list[int]:
        """Runs a program, with indexes on columns of staging tables that last as long, and returns its counts."""
        names = {f"{destination.stage}_{column}": (destination, column) for destination, column in indexes}
        create = [f"CREATE INDEX {name} ON {merge.stage(table)} ({column})" for name, (table, column) in names.items()]
        drop = [f"DROP INDEX pg_temp.{name}" for name in names]
        cursor = self._connection.execute("; ".join([*create, block, *drop, program.READ_COUNTS]))
        counts: list[int] = cursor.set_result(-1).fetchall()[0][0]
        return counts

    def refusals(self) -> list[Refusal]:
        return [Refusal(*row) for row in self._connection.execute(f"SELECT * FROM {merge.REFUSALS}")]
