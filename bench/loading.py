"""Whole `load` processes against other loaders, and against replaying ready-made binary COPY."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from psycopg.conninfo import make_conninfo

from bench import proxy
from bench.inputs import Clicks, packed
from bench.race import FLOOR, OURS, Command, Contender, Failure, Goal, Race, both_ways, ratio, run, speed
from bench.rig import Rig
from fastclick.generate.draw import FIRST_MOMENT_MS, MS_PER_RECORD

TABLE = "affiliate_clicks"
SPLIT = "peers split by hand"
PARTITIONS = 8
FEW_UPDATES = 0.01  # the floor cannot update, so with more it would do other work
MODES = {
    "update": {},
    "replace": {"on_conflict": "replace"},
    "skip": {"on_conflict": "skip"},
    "reject": {"on_conflict": "reject"},
    "newest": {"newest": "timestamp"},
    "postbacks": {"on_missing": "reject"},
    "atomic": {"atomic": True},
}


@dataclass(frozen=True)
class Load:
    """New clicks go into a keyed table that already holds `stored` times as many. `updates` need at least as many."""

    format: str = "ndjson"
    compression: str = ""
    mode: str = "update"
    random_ids: bool = False
    updates: float = 0
    twist: str = ""
    id_type: str = "text"
    key: str = "click_id"
    stored: float = 1
    indexes: tuple[str, ...] = ()
    partitioned: bool = False
    round_trip: float = 0
    target: float = 1
    split_target: float | None = None

    def __call__(self, rig: Rig, rows: int) -> Iterator[Race]:
        stored = round(rows * self.stored)
        clicks = Clicks(rows, stored, stored, self.updates, self.random_ids, self.twist)
        plan = _Plan(self, clicks, rig)
        with ThreadPoolExecutor(1) as pool:
            making = pool.submit(clicks.files, rig, self.format) if self.format != "csv" else None
            floor = plan.prepare()
            if making:
                making.result()
        with proxy.delayed(rig.server.folder, self.round_trip) if self.round_trip else nullcontext() as host:
            dsn = make_conninfo(rig.dsn(), host=host)
            if not (peers := list(plan.peers(dsn, 1))):
                raise Failure("--without leaves it no peer")
            contenders, goals = [*plan.ours(dsn, clicks), *peers], [speed("peers", self.target)]
            if self.split_target:
                contenders += plan.peers(dsn, rig.workers)
                goals.append(speed(SPLIT, self.split_target))
            if floor:
                contenders.append(plan.floor(dsn, floor))
                goals.append(speed(FLOOR, None if self.twist == "refused" else 0.85))
            if self.twist == "refused":
                clean = plan.ours(dsn, replace(clicks, twist="cleaned"))[0]
                clean.name = clean.group = "fastclick without those rows"
                contenders.append(clean)
                goals += _cost_of_refusals(clean.group)
            yield Race(rows, contenders, goals, rig.restore, plan.table_size)


def _cost_of_refusals(clean: str) -> list[Goal]:
    return [
        ratio("time, over a load without those rows", "seconds", OURS, clean, None),
        ratio("table size, over a load without those rows", "table_mb", OURS, clean, None),
    ]


def backfill(rig: Rig, rows: int) -> Iterator[Race]:
    """fastclick creates the table; the others are handed their rows as binary COPY."""
    plan = _Plan(Load(random_ids=True, stored=0), clicks := Clicks(rows, random_ids=True), rig)
    files = plan.prepare()
    rig.restore()
    rig.sql(f"alter table {TABLE} rename to ready", f"alter index {TABLE}_pkey rename to ready_pkey")
    rig.save()
    ready = plan.floor(rig.dsn(), files, "ready")
    ready.name = ready.group = "COPY into a ready key"
    yield Race(rows, [*plan.ours(rig.dsn(), clicks), ready], [speed(ready.group, 1)], rig.restore)


class _Plan:
    """The table and the statements of one scenario."""

    def __init__(self, load: Load, clicks: Clicks, rig: Rig) -> None:
        self.load, self.rig = load, rig
        # Unlike fastclick, the peers are not given the bad rows.
        self.clicks = replace(clicks, twist="cleaned") if load.twist in ("refused", "invalid") else clicks
        # Neither DuckDB nor pgpq can write inet in binary. A merge casts it on the way; an append has a text column.
        own = {"id": load.id_type, "ip_address": "inet" if load.key else "text"}
        fields = {name: own.get(name, kind) for name, kind in clicks.kinds.items() if kind != "json"}
        nested = [f"'{name}', {name}::jsonb" for name, kind in clicks.kinds.items() if kind == "json"]
        self.types = {"click_id" if name == "id" else name: kind for name, kind in fields.items()} | {"extra": "jsonb"}
        values = [f"{name}::{kind}" for name, kind in fields.items()]
        self.values = ", ".join([*values, f"jsonb_build_object({', '.join(nested)})" if nested else "null::jsonb"])

    def prepare(self) -> list[Path]:
        """Saves the database that every run starts from. Returns the new rows as binary COPY, a file a worker."""
        rig, load = self.rig, self.load
        earlier = replace(self.clicks, rows=self.clicks.stored, start=0, stored=0, updates=0)
        if rig.saved != (contents := (earlier, self._create(), load.key, load.indexes)):
            rig.clear()
            rig.sql(*self._create())
            if earlier.rows:
                run(*self._staged(earlier, [self._insert("stage")] * rig.workers))
            if load.key:
                rig.sql(f"alter table {TABLE} add primary key ({load.key})")
            for columns in load.indexes:
                rig.sql(f"create index on {TABLE} ({columns})")
            rig.save(contents)
        if load.updates > FEW_UPDATES:
            return []
        stem = "-".join(map(str, [*vars(self.clicks).values(), load.id_type[:4], bool(load.key)]))
        files = [rig.file(f"{stem}.{n}.copy", list) for n in range(rig.workers)]
        if not files[0].stat().st_size:
            # A look-up for each row: a join would put them out of order.
            stored = f"(select true from {TABLE} where click_id = id::{load.id_type})"
            rows = f"select {self.values} from stage where {f'{stored} is null' if load.updates else 'true'}"
            rig.restore()
            run(*self._staged(self.clicks, [rf"\copy ({rows}) to '{file}' (format binary)" for file in files]))
        return files

    def _staged(self, clicks: Clicks, statements: list[str]) -> Iterator[Command]:
        """Each statement sees its share of the clicks in the table `stage`."""
        for part, statement in zip(clicks.files(self.rig, "csv", len(statements)), statements, strict=True):
            yield self.rig.psql(self._stage("stage", "temporary"), _copy_csv("stage", f"'{part}'"), statement)

    def _create(self) -> list[str]:
        columns = [f"{name} {kind}" for name, kind in self.types.items()]
        if self.load.twist == "refused":
            columns.append("check (country <> 'XX')")
        create = f"create table {TABLE} ({', '.join(columns)})"
        if not self.load.partitioned:
            return [create]
        step = (self.clicks.stored + self.clicks.rows) * MS_PER_RECORD / PARTITIONS
        edges = [f"(to_timestamp({(FIRST_MOMENT_MS + n * step) / 1000}))" for n in range(PARTITIONS + 1)]
        return [f"{create} partition by range (timestamp)"] + [
            f"create table part{n} partition of {TABLE} for values from {edges[n]} to {edges[n + 1]}"
            for n in range(PARTITIONS)
        ]

    def _stage(self, name: str, kind_of_table: str = "unlogged") -> str:
        columns = [f"{field} {'text' if kind == 'json' else kind}" for field, kind in self.clicks.kinds.items()]
        return f"create {kind_of_table} table {name} ({', '.join(columns)})"

    def _insert(self, stage: str) -> str:
        return f"insert into {TABLE} select {self.values} from {stage}"

    def _merge(self, stage: str) -> str:
        changes = ", ".join(f"{name} = excluded.{name}" for name in self.types if name != "click_id")
        if self.load.mode == "postbacks":
            rows = f"(select {self.values} from {stage}) excluded({', '.join(self.types)})"
            return (
                f"set work_mem = '1GB'; update {TABLE} t set {changes} from {rows} where t.click_id = excluded.click_id"
            )
        # Sorting random keys first, in memory, takes more than a third off the statement.
        order = "order by 1" if self.load.random_ids else ""
        action = "nothing" if self.load.mode in ("skip", "reject") else f"update set {changes}"
        action += f" where excluded.timestamp >= {TABLE}.timestamp" * (self.load.mode == "newest")
        return f"set work_mem = '1GB'; {self._insert(stage)} {order} on conflict ({self.load.key}) do {action}"

    def _digest(self, table: str = TABLE) -> object:
        return self.rig.digest(table, self.types)

    def table_size(self) -> dict[str, float]:
        leaves = f"select relid from pg_partition_tree('{TABLE}') union select '{TABLE}'::regclass"
        return {
            "table_mb": self.rig.sql(f"select sum(pg_total_relation_size(relid))::float / 1e6 from ({leaves}) t")[0]
        }

    def ours(self, dsn: str, clicks: Clicks) -> list[Contender]:
        load = self.load
        (path,) = clicks.files(self.rig, load.format)
        options = {"dsn": dsn, "workers": self.rig.workers, **MODES[load.mode]}
        if load.partitioned:
            options["key"] = load.key.replace(" ", "")
        if load.twist in ("refused", "invalid") or load.mode == "reject":
            options["max_rejects"] = clicks.rows
        return both_ways(
            packed(self.rig, path, load.compression) if load.compression else path, self._digest, **options
        )

    def floor(self, dsn: str, files: list[Path], table: str = TABLE) -> Contender:
        copies = [rf"\copy {table} from '{file}' (format binary)" for file in files]
        by_connection = [copies] if self.load.mode == "atomic" else [[copy] for copy in copies]
        commands = [self.rig.psql(*own, dsn=dsn) for own in by_connection]
        if self.load.updates:
            return Contender("binary COPY of the new rows only", commands, FLOOR)
        return Contender("binary COPY", commands, FLOOR, lambda: self._digest(table))

    def peers(self, dsn: str, parts: int) -> Iterator[Contender]:
        for tool in ("duckdb", "pgpq", "psql"):
            if tool in self.rig.left_out or (tool != "psql" and self.load.format != "ndjson"):
                continue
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
            source = f"'{path}'"
            if compression := self.load.compression:
                program = "unzip -p" if compression == "zip" else f"{compression} -dc" + " -T0" * (compression == "xz")
                source = f"program '{program} {packed(self.rig, path, compression)}'"
            return self.rig.psql(self._stage(stage), _copy_csv(stage, source), self._merge(stage), dsn=dsn)
        task = {"dsn": dsn, "path": str(path), "kinds": self.clicks.kinds, "parts": parts}
        if self.load.key:
            task |= {"before": self._stage(stage), "table": stage, "after": self._merge(stage)}
            task["columns"] = list(self.clicks.kinds)
        else:
            task |= {"table": TABLE, "columns": list(self.types)[:-1]}
        return self.rig.peer("load.py", tool, json.dumps(task))


def _copy_csv(table: str, source: str) -> str:
    return rf"\copy {table} from {source} (format csv, header)"
