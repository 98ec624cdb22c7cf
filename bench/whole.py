"""Other whole processes: memory, start-up and small files."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from isal import igzip

from bench import inputs
from bench.race import FASTCLICK, OURS, Command, Contender, Goal, Race, ratio, run, speed
from bench.rig import Rig

DEPENDENCIES = "blake3, numpy, psycopg, pyarrow, pydantic, typer, yaml"
RECORDS_PER_SMALL_FILE = 200


def load(rig: Rig, *arguments: object) -> Command:
    return [*FASTCLICK, "load", *map(str, arguments), "--dsn", rig.dsn(), "--workers", rig.workers]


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
