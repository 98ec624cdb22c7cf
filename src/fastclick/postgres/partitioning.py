"""Decides which tables are partitioned by time, and what that does to their keys."""

from collections.abc import Sequence
from dataclasses import replace

from fastclick.errors import UsageError
from fastclick.options import Period
from fastclick.postgres.catalog import TIME_KINDS, Partitioning, Relation
from fastclick.tables import Column, Output, TableColumn


def time_column(declared: Sequence[str], columns: Sequence[Column | TableColumn]) -> str | None:
    """The first of a job's `time` columns; failing that, the only column of times, or the one named timestamp."""
    times = [column.name for column in columns if column.type.kind in TIME_KINDS]
    choices = declared[:1] or (times if len(times) == 1 else ["timestamp"])
    return choices[0] if choices[0] in times else None


def plan(outputs: Sequence[Output], table: str, period: Period | None) -> Partitioning | None:
    """How to partition one of a job's tables, if it is created."""
    if period is None:
        return None
    first = next(output for output in outputs if output.table == table)
    if (column := _column(outputs, first)) is None:
        if not any(_column(outputs, output) for output in outputs):
            raise UsageError(f"--partition-by finds no time in {table}: name its column as `time` in a job file")
        return None
    widened = bool(first.key) and column not in first.key
    parents = {outputs[output.parent].table for output in outputs if output.parent is not None}
    if widened and (first.mode == "sum" or first.parent is not None or table in parents):
        raise UsageError(f"--partition-by needs {column} in the key of {table}: a key must hold the partitions' column")
    return Partitioning(column, period, first.zone, widened)


def _column(outputs: Sequence[Output], output: Output) -> str | None:
    """In a job with several tables, only those that name their `time` are meant."""
    guess = len({each.table for each in outputs}) == 1
    return time_column(output.time, output.columns) if output.time or guess else None


def in_force(relation: Relation, planned: Partitioning | None) -> Partitioning | None:
    """A table that we partitioned goes on as it began. Another is given partitions only when the flag asks."""
    if own := relation.partitioning:
        if planned and planned.period != own.period:
            raise UsageError(f"{relation.name} is partitioned by {own.period}: leave out --partition-by")
        return own
    if planned and relation.time_column is None:
        raise UsageError(f"{relation.name} exists and is not partitioned by time: leave out --partition-by")
    return planned and planned._replace(column=relation.time_column or "", widened=False)


def with_stored_key(output: Output, relation: Relation) -> tuple[Output, Relation]:
    """Where the key had to take in the time, inserts use all of it. Updates, such as postbacks, need no time."""
    how = relation.partitioning
    if not (how and how.widened):
        return output, relation
    short, whole, *others = relation.unique
    if set(output.key) == set(short):
        if output.on_missing == "reject":
            return output, relation
        if all(column.name != how.column for column in output.columns):
            raise UsageError(
                f"the key of {relation.name} includes {how.column}, which this job does not fill."
                " Records with no time can only update rows: give --on-missing reject"
            )
        output = replace(output, key=whole)
    return output, replace(relation, unique=(whole, *others))


def key_note(relation: Relation) -> str:
    short, whole = (", ".join(key) for key in relation.unique[:2])
    return (
        f"{relation.name} is partitioned, so its key now includes the time: ({whole})."
        f" The same {short} at another time is another row"
    )
