"""Whole `load` processes against other loaders, and against replaying ready-made binary COPY."""

import json
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from psycopg.conninfo import make_conninfo

from bench import proxy
from bench.inputs import Clicks
from bench.race import FASTCLICK, OURS, Command, Contender, Goal, Race, ratio, run, speed
from bench.rig import Rig
from fastclick.generate.draw import FIRST_MOMENT_MS, MS_PER_RECORD

TABLE = "affiliate_clicks"
SPLIT, FLOOR = "peers split by hand", "the floor"
PARTITIONS = 8


@dataclass(frozen=True)
class Load:
    """New clicks go into a keyed table that already holds as many, unless `stored` or `key` say otherwise."""

    random_ids: bool = False
    updates: float = 0
    twist: str = ""
    id_type: str = "text"
    key: str = "click_id"
    stored: bool = True
    indexes: tuple[str, ...] = ()
    partitioned: bool = False
    round_trip: float = 0
    target: float = 1
    split_target: float | None = None

    def __call__(self, rig: Rig, rows: int) -> Iterator[Race]:
        stored = rows * self.stored
        clicks = Clicks(rows, stored, stored, self.updates, self.random_ids, self.twist)
        plan = _Plan(self, clicks, rig)
        floor = plan.prepare()
        with proxy.delayed(rig.server.folder, self.round_trip) if self.round_trip else nullcontext() as host:
            dsn = make_conninfo(rig.dsn(), host=host)
            contenders = [plan.ours(dsn), *plan.peers(dsn, 1), *plan.peers(dsn, rig.workers), plan.floor(dsn, floor)]
            goals = [speed("peers", self.target), speed(SPLIT, self.split_target)]
            goals.append(speed(FLOOR, None if self.updates > 0.01 or self.twist == "refused" else 0.85))
            if self.twist == "refused":
                contenders.append(plan.ours(dsn, replace(clicks, twist="cleaned"), "fastclick without those rows"))
                goals += _cost_of_refusals(contenders[-1].group)
            yield Race(rows, contenders, goals, rig.restore, plan.table_size)


def _cost_of_refusals(clean: str) -> list[Goal]:
    return [
        ratio("time, over a load without those rows", "seconds", OURS, clean, None),
        ratio("table size, over a load without those rows", "table_mb", OURS, clean, None),
    ]


def backfill(rig: Rig, rows: int) -> Iterator[Race]:
    """fastclick creates the table; the others are handed their rows as binary COPY."""
    plan = _Plan(Load(random_ids=True, stored=False), Clicks(rows, random_ids=True), rig)
    files = plan.prepare()
    rig.restore()
    rig.sql(f"alter table {TABLE} rename to ready", f"alter index {TABLE}_pkey rename to ready_pkey")
    rig.save()
    ready = plan.floor(rig.dsn(), files, "ready")
    ready.name = ready.group = "COPY into a ready key"
    yield Race(rows, [plan.ours(rig.dsn()), ready], [speed(ready.group, 1)], rig.restore)


class _Plan:
    """The table and the statements of one scenario."""

    def __init__(self, load: Load, clicks: Clicks, rig: Rig) -> None:
        self.load, self.clicks, self.rig = load, clicks, rig
        # Neither DuckDB nor pgpq can write inet in binary. A merge casts it on the way; an append has a text column.
        own = {"id": load.id_type, "ip_address": "inet" if load.key else "text"}
        fields = {name: own.get(name, kind) for name, kind in clicks.kinds.items() if kind != "json"}
        nested = [f"'{name}', {name}::jsonb" for name, kind in clicks.kinds.items() if kind == "json"]
        self.types = {"click_id" if name == "id" else name: kind for name, kind in fields.items()} | {"extra": "jsonb"}
        values = [f"{name}::{kind}" for name, kind in fields.items()]
        self.values = ", ".join([*values, f"jsonb_build_object({', '.join(nested)})" if nested else "null::jsonb"])
        # Unlike fastclick, the peers are told which rows the server would refuse.
        self.accepted = "country <> 'XX'" if load.twist == "refused" else "true"

    def prepare(self) -> list[Path]:
        """Saves the database that every run starts from. Returns the new rows as binary COPY, a file a worker."""
        rig = self.rig
        rig.clear()
        rig.sql(*self._create())
        if self.load.stored:
            (earlier,) = replace(self.clicks, start=0, stored=0, updates=0).files(rig, "csv")
            run(rig.psql(self._stage("stage"), _copy_csv("stage", earlier), self._insert("stage"), "drop table stage"))
        if self.load.key:
            rig.sql(f"alter table {TABLE} add primary key ({self.load.key})")
        for columns in self.load.indexes:
            rig.sql(f"create index on {TABLE} ({columns})")
        # A look-up for each row: a join would put them out of order.
        stored = f"(select true from {TABLE} where click_id = id::{self.load.id_type})"
        new = f"{stored} is null" if self.load.updates else "true"
        parts = self.clicks.files(rig, "csv", rig.workers)
        files = [rig.folder / f"floor{n}.copy" for n in range(len(parts))]
        for part, file in zip(parts, files, strict=True):
            rows = f"select {self.values} from stage where {self.accepted} and {new}"
            export = rf"\copy ({rows}) to '{file}' (format binary)"
            run(rig.psql(self._stage("stage"), _copy_csv("stage", part), export, "drop table stage"))
        rig.save()
        return files

    def _create(self) -> list[str]:
        columns = [f"{name} {kind}" for name, kind in self.types.items()]
        if self.load.twist == "refused":
            columns.append(f"check ({self.accepted})")
        create = f"create table {TABLE} ({', '.join(columns)})"
        if not self.load.partitioned:
            return [create]
        step = 2 * self.clicks.rows * MS_PER_RECORD / PARTITIONS
        edges = [f"(to_timestamp({(FIRST_MOMENT_MS + n * step) / 1000}))" for n in range(PARTITIONS + 1)]
        return [f"{create} partition by range (timestamp)"] + [
            f"create table part{n} partition of {TABLE} for values from {edges[n]} to {edges[n + 1]}"
            for n in range(PARTITIONS)
        ]

    def _stage(self, name: str) -> str:
        columns = [f"{field} {'text' if kind == 'json' else kind}" for field, kind in self.clicks.kinds.items()]
        return f"create unlogged table {name} ({', '.join(columns)})"

    def _insert(self, stage: str) -> str:
        return f"insert into {TABLE} select {self.values} from {stage} where {self.accepted}"

    def _merge(self, stage: str) -> str:
        changes = ", ".join(f"{name} = excluded.{name}" for name in self.types if name != "click_id")
        # Sorting random keys first, in memory, takes more than a third off the statement.
        order = "order by 1" if self.load.random_ids else ""
        conflict = f"on conflict ({self.load.key}) do update set {changes}"
        return f"set work_mem = '1GB'; {self._insert(stage)} {order} {conflict}"

    def _digest(self, table: str = TABLE) -> object:
        return self.rig.digest(table, self.types)

    def table_size(self) -> dict[str, float]:
        leaves = f"select relid from pg_partition_tree('{TABLE}') union select '{TABLE}'::regclass"
        return {
            "table_mb": self.rig.sql(f"select sum(pg_total_relation_size(relid))::float / 1e6 from ({leaves}) t")[0]
        }

    def ours(self, dsn: str, clicks: Clicks | None = None, name: str = OURS) -> Contender:
        (path,) = (clicks or self.clicks).files(self.rig, "ndjson")
        command = [*FASTCLICK, "load", path, "--dsn", dsn, "--workers", self.rig.workers]
        command += ["--key", self.load.key.replace(" ", "")] * self.load.partitioned
        command += ["--max-rejects", self.clicks.rows] * (self.load.twist == "refused")
        return Contender(name, [command], name, self._digest)

    def floor(self, dsn: str, files: list[Path], table: str = TABLE) -> Contender:
        commands = [self.rig.psql(rf"\copy {table} from '{file}' (format binary)", dsn=dsn) for file in files]
        if self.load.updates:
            return Contender("binary COPY of the new rows only", commands, FLOOR)
        return Contender("binary COPY", commands, FLOOR, lambda: self._digest(table))

    def peers(self, dsn: str, parts: int) -> Iterator[Contender]:
        for tool in ("duckdb", "pgpq", "psql"):
            if tool == "pgpq" and self.load.twist == "nested":
                continue  # pyarrow cannot read a nested value as JSON text
            if tool == "psql" and not self.load.key:
                continue  # with no merge to do, it would only show what not parsing JSON saves
            paths = self.clicks.files(self.rig, "csv" if tool == "psql" else "ndjson", parts)
            commands = [self._peer(tool, dsn, path, f"stage{n}", parts) for n, path in enumerate(paths)]
            name, group = (tool, "peers") if parts == 1 else (f"{tool} x{parts}", SPLIT)
            yield Contender(name, commands, group, self._digest)

    def _peer(self, tool: str, dsn: str, path: Path, stage: str, parts: int) -> Command:
        if tool == "psql":
            return self.rig.psql(self._stage(stage), _copy_csv(stage, path), self._merge(stage), dsn=dsn)
        task = {"dsn": dsn, "path": str(path), "kinds": self.clicks.kinds, "parts": parts}
        if self.load.key:
            task |= {"before": self._stage(stage), "table": stage, "after": self._merge(stage)}
            task["columns"] = list(self.clicks.kinds)
        else:
            task |= {"table": TABLE, "columns": list(self.types)[:-1]}
        return self.rig.peer("load.py", tool, json.dumps(task))


def _copy_csv(table: str, path: Path) -> str:
    return rf"\copy {table} from '{path}' (format csv)"
