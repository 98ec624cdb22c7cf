"""The built-in jobs other than `clicks`, into their own empty tables."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

import fastclick
from bench import inputs
from bench.race import FLOOR, Contender, Race, both_ways, run, speed
from bench.rig import Rig

# The table of each job, and the columns that DuckDB fills.
TABLES = {
    "access": (
        "access_log",
        "timestamp client client_ip remote_user method path query protocol status bytes referer user_agent",
    ),
    "crawl": ("crawl_stats", "project date hour bot url url_hash status hits bytes"),
    "adserver": ("ad_stats", "interval_start banner_id zone_id impressions clicks"),
    "discogs": ("tracks", "tracks.*"),
}
BOTS_JOB = (
    "outputs: [{name: bots, rest: drop, columns: {user_agent: user_agent, bot: {from: user_agent, apply: bot_name}}}]"
)


@dataclass(frozen=True)
class Job:
    name: str
    target: float = 1

    def __call__(self, rig: Rig, rows: int) -> Iterator[Race]:
        if self.name == "adserver":
            path = inputs.ad_requests(rig, rows)
        else:
            path = inputs.plain(rig, "releases" if self.name == "discogs" else "combined", rows)
        table, columns = TABLES[self.name]

        def digest() -> object:
            return rig.digest(table, columns.split())

        contenders = both_ways(path, digest, job=self.name, dsn=rig.dsn(), workers=rig.workers)
        rig.clear()
        run(*contenders[0].commands)
        contenders += [self._peer(rig, path, digest), _floor(rig, digest)]
        goals = [speed("peers", self.target), speed(FLOOR, 0.85 if self.name == "access" else None)]
        if self.name == "crawl" and shutil.which("goaccess") and "goaccess" not in rig.left_out:
            report = ["-o", rig.folder / "goaccess.json", "--no-progress", "--no-global-config"]
            command = ["goaccess", path, "--log-format=COMBINED", *report]
            contenders.append(Contender("goaccess, to its own report", [command], "goaccess", repeated=False))
            goals.append(speed("goaccess", None))
        yield Race(rows, contenders, goals, rig.restore)

    def _peer(self, rig: Rig, path: Path, digest: object) -> Contender:
        if self.name == "discogs":
            warm_up = inputs.plain(rig, "releases", 10)
            task = {"format": "releases", "path": str(path), "warm_up": str(warm_up)}
            return Contender("lxml, only parsing", [rig.peer("parse.py", "lxml", json.dumps(task))])
        table, columns = TABLES[self.name]
        task = {"dsn": rig.dsn(), "path": str(path), "table": table, "columns": columns.split()}
        if self.name == "crawl":
            task["bots"] = str(_bot_names(rig, path))
        return Contender("duckdb", [rig.peer("load.py", f"duckdb_{self.name}", json.dumps(task))], rows=digest)


def _bot_names(rig: Rig, path: Path) -> Path:
    named = fastclick.read(path, job=rig.file("bots.yaml", lambda: [BOTS_JOB.encode()]))
    bots = pa.concat_tables(pa.table(batch).group_by(named.schema.names).aggregate([]) for batch in named)
    parquet.write_table(bots.group_by(bots.column_names).aggregate([]), file := rig.file("bots.parquet", list))
    return file


def _floor(rig: Rig, digest: object) -> Contender:
    """Replays the rows that are in the database, and saves that with its tables empty and no ledger."""
    (tables,) = rig.sql("select array_agg(tablename::text) from pg_tables where schemaname = 'public'")
    exports, commands = [], []
    for n in range(rig.workers):
        files = {table: rig.file(f"floor-{table}-{n}.copy", list) for table in tables}
        share = f"(ctid::text::point)[0]::int / 512 % {rig.workers} = {n}"
        exports.append(
            rig.psql(*(rf"\copy (select * from {t} where {share}) to '{f}' (format binary)" for t, f in files.items()))
        )
        commands.append(rig.psql(*(rf"\copy {table} from '{file}' (format binary)" for table, file in files.items())))
    run(*exports)
    rig.sql(f"truncate {', '.join(tables)}", "drop schema fastclick cascade")
    rig.save()
    return Contender("binary COPY", commands, FLOOR, digest)
