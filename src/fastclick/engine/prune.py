"""Retention. Every mistake is found before the first row goes, and nothing goes without an explicit age."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from fastclick import jobs
from fastclick.errors import FastclickError, UsageError
from fastclick.jobs.flags import find_name
from fastclick.options import Options
from fastclick.postgres import ledger, privileges, retention, schema, targets
from fastclick.postgres.catalog import Relation, find_table
from fastclick.postgres.connection import Link, friendly_errors, literal, one, quote
from fastclick.postgres.folding import Fold
from fastclick.postgres.partitioning import time_column
from fastclick.postgres.retention import Aging, Child
from fastclick.postgres.targets import Target
from fastclick.postgres.windows import Clock
from fastclick.tables import Output

_LONG_AGO = datetime(100, 1, 1, tzinfo=UTC)


class Ages(NamedTuple):
    daily: timedelta | None = None
    delete: timedelta | None = None
    rejects: timedelta | None = None
    runs: timedelta | None = None


@dataclass
class TablePruned:
    deleted: int = 0  # rows, those of dropped partitions among them
    partitions: int = 0
    folded: int = 0


@dataclass
class Pruned:
    dry_run: bool
    tables: dict[str, TablePruned] = field(default_factory=dict)
    rejects: int = 0
    runs: int = 0


def prune(dsn: str | None, options: Options, ages: Ages) -> Pruned:
    if all(age is None for age in ages):
        raise UsageError("give an age: --daily-after, --delete-after, --rejects-after or --runs-after")
    if jobs.tables_of(options) is None and not (ages.daily is None and ages.delete is None):
        raise UsageError("name the rows to prune with --job or --table")
    with friendly_errors(), closing(Link(dsn)) as link:
        if not schema.exists(link.connection):
            raise FastclickError("nothing has been loaded into this database")
        return _Pruning(link, options, ages).run()


class _Pruning:
    def __init__(self, link: Link, options: Options, ages: Ages) -> None:
        self._link, self._options, self._ages = link, options, ages
        self._settings = ledger.settings_of(options.rules.set)
        self._now: datetime = one(link.connection, "SELECT now()").astimezone(UTC)
        self._done = Pruned(options.running.dry_run)

    def run(self) -> Pruned:
        ages, tables = self._ages, jobs.tables_of(self._options)
        if not (ages.daily is None and ages.delete is None):
            self._prune_tables()
        if ages.rejects is not None:
            expired = retention.expired_rejects(self._ago(ages.rejects), tables, self._settings)
            self._done.rejects = self._expire("fastclick.rejects", expired)
        if ages.runs is not None:
            expired = retention.expired_runs(self._ago(ages.runs), tables, dict(self._options.rules.set))
            self._done.runs = self._expire("fastclick.runs", expired)
        return self._done

    def _prune_tables(self) -> None:
        ages, outputs = self._ages, self._outputs()
        roots = {output.table: output for output in reversed(outputs) if output.parent is None and output.time}
        agings = {table: self._aging(roots[table], outputs) for table in sorted(roots)}
        if not agings:
            raise UsageError("there is no time to prune by: give a --job whose `time` names the columns")
        folds = {
            table: Fold(aging, [output for output in outputs if output.table == table])
            for table, aging in agings.items()
            if ages.daily is not None and roots[table].mode == "sum"
        }
        if ages.daily is not None and not folds:
            raise UsageError("--daily-after is for a rollup: give the --job that sums into it")
        needs = [
            (privilege, "TABLE", name)
            for table, aging in agings.items()
            for name in (aging.relation.name, *(child.table for child in aging.children))
            for privilege in ("SELECT", "DELETE", *(("INSERT", "UPDATE") if table in folds else ()))
        ]
        privileges.require(self._link.connection, needs)
        for table, aging in agings.items():
            self._done.tables[aging.relation.name] = TablePruned()
            kept_from = None
            if ages.delete is not None:
                in_days = ages.delete.days > 0 and not ages.delete.seconds
                whole_days = roots[table].mode == "sum" or aging.clock.kinds[0] == "date" or in_days
                self._delete(aging, kept_from := self._cutoff(aging, ages.delete, whole_days))
            if ages.daily is not None and table in folds:
                self._fold(aging, folds[table], kept_from, self._cutoff(aging, ages.daily, whole_days=True))

    def _outputs(self) -> Sequence[Output]:
        rules = self._options.rules
        if rules.job is not None:
            # --set picks rows here, and need not be used by a rule.
            options = replace(self._options, rules=replace(rules, set={}))
            return jobs.declared_outputs(options, partial(find_table, self._link.connection))
        relation = self._relation(table := rules.table or "")
        column = relation.time_column or time_column((), relation.columns)
        zone = relation.partitioning.zone if relation.partitioning else "UTC"
        return [Output(table, table, (), time=(column,) if column else (), zone=zone)]

    def _relation(self, table: str) -> Relation:
        if (relation := find_table(self._link.connection, table)) is None:
            raise FastclickError(f"there is no table {table}")
        return relation

    def _aging(self, root: Output, outputs: Sequence[Output]) -> Aging:
        relation = self._relation(root.table)
        clock = Clock.of(root, {column.name: column.type.kind for column in relation.columns})
        if clock is None:
            raise UsageError(f"the time of {root.table} must be a timestamp, a date, or a date and an hour")
        children = {
            output.table: Child(self._relation(output.table).name, list(zip(output.key, root.key, strict=False)))
            for output in outputs
            if output.table != root.table and _root_of(output, outputs).table == root.table
        }
        return Aging(relation, clock, _chosen(relation, self._options.rules.set), list(children.values()))

    def _ago(self, age: timedelta) -> datetime:
        return self._now - min(age, self._now - _LONG_AGO)

    def _cutoff(self, aging: Aging, age: timedelta, whole_days: bool) -> datetime:
        """Rounds down, so that a row is never pruned early."""
        moment = aging.clock.local(self._ago(age)).replace(second=0, microsecond=0)
        return moment.replace(hour=0, minute=0, fold=0) if whole_days else moment

    def _target(self, table: str) -> Target:
        if (target := self._link.call(targets.judge, table)) is None:
            raise FastclickError(f"table {table} was dropped meanwhile")
        return target

    def _delete(self, aging: Aging, cutoff: datetime) -> None:
        call, names = self._link.call, [aging.relation.name, *(child.table for child in aging.children)]
        done = [self._done.tables.setdefault(name, TablePruned()) for name in names]
        whole = call(retention.expired_partitions, aging, cutoff)
        done[0].partitions = len(whole)
        if self._done.dry_run:
            _add_deleted(done, call(retention.count_expired, aging, cutoff))
            return
        # Judged first, so that an earlier truncation is not taken for our work.
        root, *children = map(self._target, names)
        done[0].deleted += sum(call(retention.drop_partition, root, name) for name in whole)
        for pages in call(retention.batches, aging, cutoff):
            _add_deleted(done, call(retention.delete_batch, aging, cutoff, pages))
        call(retention.note_deleted, root, aging.clock.utc_minute(aging.clock.reading(cutoff)), self._settings)
        for child in children:
            call(retention.note_deleted, child, None, self._settings)

    def _fold(self, aging: Aging, fold: Fold, kept_from: datetime | None, cutoff: datetime) -> None:
        table = aging.relation.name
        if self._done.dry_run:
            self._done.tables[table].folded = self._link.call(fold.count, kept_from, cutoff)
        else:
            self._done.tables[table].folded = self._link.call(fold.apply, self._target(table), cutoff)

    def _expire(self, table: str, condition: str) -> int:
        if self._done.dry_run:
            return self._link.call(retention.count, table, condition)
        total = last = 0
        while True:
            deleted, last = self._link.call(retention.delete_entries, table, condition, last)
            if not deleted:
                return total
            total += deleted


def _add_deleted(done: Sequence[TablePruned], counts: Sequence[int]) -> None:
    for table, rows in zip(done, counts, strict=True):
        table.deleted += rows


def _root_of(output: Output, outputs: Sequence[Output]) -> Output:
    return output if output.parent is None else _root_of(outputs[output.parent], outputs)


def _chosen(relation: Relation, constants: Mapping[str, str]) -> str:
    tests = []
    for name, value in constants.items():
        if (column := find_name(name, (column.name for column in relation.columns))) is None:
            raise UsageError(f"--set {name}: {relation.name} has no such column, so its rows cannot be told apart")
        tests.append(f"{quote(column)} = {literal(str(value))}")
    return " AND ".join(tests) or "true"
