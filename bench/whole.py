"""Other whole processes: built-in jobs, memory, start-up and small files."""

import json
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
from isal import igzip
from pyarrow import parquet

import fastclick
from bench import inputs
from bench.race import FASTCLICK, OURS, Command, Contender, Goal, Race, ratio, run, speed
from bench.rig import Rig

CRAWL_KEY = ["project", "date", "hour", "bot", "url_hash", "status"]
CRAWL_COLUMNS = ["project", "date", "hour", "bot", "url", "url_hash", "status", "hits", "bytes"]
BOTS_JOB = (
    "outputs: [{name: bots, rest: drop, columns: {user_agent: user_agent, bot: {from: user_agent, apply: bot_name}}}]"
)
DEPENDENCIES = "blake3, numpy, psycopg, pyarrow, pydantic, typer, yaml"
RECORDS_PER_SMALL_FILE = 200


def load(rig: Rig, *arguments: object) -> Command:
    return [*FASTCLICK, "load", *map(str, arguments), "--dsn", rig.dsn(), "--workers", rig.workers]


def crawl(rig: Rig, rows: int) -> Iterator[Race]:
    path = inputs.plain(rig, "combined", rows)
    # An earlier load creates the table, and leaves a few rows for the new sums to add to.
    rig.clear()
    run(load(rig, inputs.plain(rig, "combined", 1000, seed=1), "--job", "crawl"))
    rig.save()
    named = fastclick.read(path, job=rig.file("bots.yaml", lambda: [BOTS_JOB.encode()]))
    bots = pa.concat_tables(pa.table(batch).group_by(named.schema.names).aggregate([]) for batch in named)
    parquet.write_table(bots.group_by(bots.column_names).aggregate([]), rig.folder / "bots.parquet")
    task = {
        "dsn": rig.dsn(),
        "path": str(path),
        "bots": str(rig.folder / "bots.parquet"),
        "table": "stage",
        "columns": CRAWL_COLUMNS,
        "before": "create unlogged table stage (like crawl_stats)",
        "after": f"insert into crawl_stats as c select * from stage on conflict ({', '.join(CRAWL_KEY)}) "
        "do update set hits = c.hits + excluded.hits, bytes = c.bytes + excluded.bytes",
    }

    def digest() -> object:
        return rig.digest("crawl_stats", CRAWL_COLUMNS)

    contenders = [
        Contender(OURS, [load(rig, path, "--job", "crawl")], OURS, digest),
        Contender("duckdb", [rig.peer("load.py", "duckdb_crawl", json.dumps(task))], rows=digest),
    ]
    goals = [speed("peers", 2)]
    if shutil.which("goaccess"):
        report = ["-o", rig.folder / "goaccess.json", "--no-progress", "--no-global-config"]
        command = ["goaccess", path, "--log-format=COMBINED", *report]
        contenders.append(Contender("goaccess, to its own report", [command], "goaccess", repeated=False))
        goals.append(speed("goaccess", None))
    yield Race(rows, contenders, goals, rig.restore)


@dataclass(frozen=True)
class Memory:
    """`rows` records, and ten times as many."""

    format: str
    job: str | None = None
    distinct_urls: bool = False

    def __call__(self, rig: Rig, rows: int) -> Iterator[Race]:
        options = {"distinct_urls": True} if self.distinct_urls else {}
        contenders = []
        for name, count in (("1x", rows), ("10x", 10 * rows)):
            path = inputs.plain(rig, self.format, count, **options)
            contenders.append(Contender(name, [load(rig, path, *(["--job", self.job] if self.job else []))], name))
        goals = [
            Goal("peak MB", lambda race: max(each.median("peak_mb") for each in race.contenders), 130, at_most=True),
            ratio("peak at 10x, over 1x", "peak_mb", "10x", "1x", 1.1),
            Goal("records a second at 10x", lambda race: 10 * rows / race.best("10x").median()),
        ]
        yield Race(rows, contenders, goals, rig.clear, rounds_factor=0)


def start_up(rig: Rig, _: int) -> Iterator[Race]:
    commands = {
        "--help": [*FASTCLICK, "--help"],
        "import typer": [sys.executable, "-c", "import typer"],
        "load": load(rig, inputs.plain(rig, "ndjson", 1000)),
        "import dependencies": [sys.executable, "-c", f"import {DEPENDENCIES}"],
    }
    # The table and the ledger exist, as they do for all but a first load.
    rig.clear()
    run(load(rig, inputs.plain(rig, "ndjson", 1000, start=1000)))
    rig.save()
    goals = [
        ratio("--help, over importing Typer", "seconds", "--help", "import typer", 1.5),
        ratio("a load, over importing the dependencies", "seconds", "load", "import dependencies", 1.5),
    ]
    contenders = [Contender(name, [command], name) for name, command in commands.items()]
    yield Race(1000, contenders, goals, rig.restore, rounds_factor=3)


@dataclass(frozen=True)
class SmallFiles:
    gzipped: bool

    def __call__(self, rig: Rig, rows: int) -> Iterator[Race]:
        plain = inputs.plain(rig, "combined", rows)
        pack = igzip.compress if self.gzipped else bytes
        large = rig.file(f"large-{rows}-{self.gzipped}", lambda: [pack(plain.read_bytes())])
        folder = f"small-{rows}-{self.gzipped}"
        with plain.open("rb") as file:
            for n, text in enumerate(iter(lambda: b"".join(islice(file, RECORDS_PER_SMALL_FILE)), b"")):
                rig.file(f"{folder}/part-{n}", lambda text=text: [pack(text)])

        def digest() -> object:
            return rig.digest("access_log", ["access_log.*"])

        contenders = [
            Contender(f"{n + 1:,} files", [load(rig, rig.folder / folder)], OURS, digest),
            Contender("one file", [load(rig, large)], "one file", digest),
        ]
        yield Race(rows, contenders, [speed("one file", 0.5)], rig.clear)
