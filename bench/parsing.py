"""Reading into Arrow on one core, and converting to files."""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
from pyarrow import dataset

from bench import dialects, inputs
from bench.peers.common import duckdb_scan
from bench.race import FASTCLICK, OURS, Contender, Goal, Race, run, speed
from bench.rig import Rig

KINDS = inputs.Clicks(0).kinds
WARM_UP_ROWS = 1000
_CLICK_COLUMNS = ", ".join("epoch_us(timestamp)" if name == "timestamp" else name for name in list(KINDS)[1:])
_ACCESS_COLUMNS = "client, remote_user, epoch_us(timestamp), status, bytes, referer, user_agent"
# The peer leaves the request line whole.
_REQUEST = "concat(method, ' ', path, '?' || query, ' ', protocol)"


def _digest(rows: object, columns: str) -> tuple:
    db = duckdb.connect()
    db.register("rows", rows)
    return db.execute(f"select count(*), sum(hash(concat_ws('|', {columns}))) from rows").fetchone()


def _compared_columns(format: str, tool: str) -> str:
    if format == "releases":
        return "*columns(*)"
    if format == "combined":
        return f"{_ACCESS_COLUMNS}, {_REQUEST if tool == OURS else 'request'}"
    return f"{'click_id' if tool == OURS else 'id'}, {_CLICK_COLUMNS}"


def _pythons(rig: Rig, tool: str) -> dict[str, object]:
    """DuckDB runs in both environments: ours has the newest, and the peers' has the one its extension pins."""
    if tool == OURS:
        return {tool: sys.executable}
    return {tool: rig.peers_python} | ({f"duckdb {duckdb.__version__}": sys.executable} if tool == "duckdb" else {})


@dataclass(frozen=True)
class Parse:
    format: str
    peers: tuple[str, ...]
    target: float

    def __call__(self, rig: Rig, rows: int) -> Iterator[Race]:
        path, warm_up = (str(inputs.plain(rig, self.format, count)) for count in (rows, WARM_UP_ROWS))
        task = {"format": self.format, "path": path, "warm_up": warm_up, "kinds": KINDS}
        contenders = []
        for tool in (OURS, *self.peers):
            # expat leaves nothing to compare.
            columns = None if self.format == "xml" else _compared_columns(self.format, tool)
            for name, python in _pythons(rig, tool).items():
                contenders.append(_reader(rig, name, OURS if tool == OURS else "peers", tool, python, task, columns))
        yield Race(rows, contenders, [speed("peers", self.target)], one_core=True)


def _reader(rig: Rig, name: str, group: str, tool: str, python: object, task: dict, columns: str | None) -> Contender:
    def rows() -> dict[str, tuple]:
        with tempfile.TemporaryDirectory(dir=rig.folder) as folder:
            run(rig.peer("parse.py", tool, json.dumps(task | {"output": folder}), python=python))
            streams = {path.name: pa.memory_map(str(path)) for path in sorted(Path(folder).iterdir())}
            return {table: _digest(pa.ipc.open_stream(file).read_all(), columns) for table, file in streams.items()}

    return Contender(name, [rig.peer("parse.py", tool, json.dumps(task), python=python)], group, columns and rows)


def access_dialects(rig: Rig, rows: int) -> Iterator[Race]:
    """The same requests in each dialect. None should be much slower than combined, byte for byte."""
    combined = inputs.plain(rig, "combined", rows)
    paths = {"combined": combined} | {name: dialects.rewrite(rig, combined, name) for name in dialects.LINES}
    contenders = []
    for name, path in paths.items():
        task = {"format": name, "path": str(path), "warm_up": str(path)}
        contenders.append(_reader(rig, name, name, OURS, sys.executable, task, "client, method, status"))

    def rate(race: Race, name: str) -> float:
        return paths[name].stat().st_size / race.best(name).median()

    goals = [
        Goal(
            f"bytes a second of {name}, over combined's",
            lambda race, n=name: rate(race, n) / rate(race, "combined"),
            0.5,
        )
        for name in dialects.LINES
    ]
    yield Race(rows, contenders, goals, one_core=True)


@dataclass(frozen=True)
class Convert:
    format: str
    target: float = 1

    def __call__(self, rig: Rig, rows: int) -> Iterator[Race]:
        path, output = inputs.plain(rig, "ndjson", rows), rig.folder / f"converted.{self.format}"
        task = json.dumps({"path": str(path), "kinds": KINDS, "output": str(output), "format": self.format})
        contenders = [Contender(OURS, [[*FASTCLICK, "convert", path, "-o", output]], OURS, self._rows(output, OURS))]
        for tool in ["duckdb", "pyarrow"][: 1 + (self.format == "arrow")]:
            for name, python in _pythons(rig, tool).items():
                command = rig.peer("load.py", f"{tool}_convert", task, python=python)
                contenders.append(Contender(name, [command], rows=self._rows(output, tool)))
        yield Race(
            rows,
            contenders,
            [speed("peers", self.target)],
            reset=lambda: output.unlink(missing_ok=True),
            inspect=lambda: {"file_mb": output.stat().st_size / 1e6},
        )

    def _rows(self, output: Path, tool: str) -> Callable[[], tuple]:
        columns = _compared_columns("ndjson", tool)
        if self.format in ("parquet", "arrow"):
            return lambda: _digest(dataset.dataset(output, format=self.format), columns)
        kinds = {"click_id" if name == "id" and tool == OURS else name: kind for name, kind in KINDS.items()}
        scan = duckdb_scan(self.format, output, kinds | ({"extra": "text"} if tool == OURS else {}))
        return lambda: _digest(duckdb.connect().sql(scan).to_arrow_reader(), columns)
