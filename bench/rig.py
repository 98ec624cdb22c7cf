"""What a scenario works with: a folder of inputs, a PostgreSQL whose database it can reset, and the peers' Python."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psycopg
from psycopg.conninfo import make_conninfo

from bench.race import Command
from fastclick.postgres.private import PrivateServer


@dataclass
class Rig:
    folder: Path
    server: PrivateServer | None = None
    workers: int = 2
    peers_python: Path | None = None
    left_out: tuple[str, ...] = ()  # peers
    saved: object = None  # what the saved database holds, if its maker says
    _used: set[Path] = field(default_factory=set)

    def file(self, name: str, content: Callable[[], Iterable[bytes]]) -> Path:
        """The input of that name, made on first use."""
        path = self.folder / name
        self._used.add(path)
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            with path.open("wb") as file:
                file.writelines(content())
        return path

    def drop_unused(self) -> None:
        """Removes the files that were not asked for since the last call. Scenarios in a row often share the others."""
        for path in self.folder.rglob("*"):
            if path.is_file() and path not in self._used:
                path.unlink()
        self._used = set()

    def peer(self, script: str, *arguments: object, python: object = None) -> Command:
        return [str(python or self.peers_python), Path(__file__).parent / "peers" / script, *map(str, arguments)]

    def dsn(self, database: str = "work") -> str:
        return make_conninfo(self.server.dsn, dbname=database)

    def psql(self, *statements: str, dsn: str | None = None) -> Command:
        commands = [word for statement in statements for word in ("-c", statement)]
        return [self.server.binaries / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", *commands, dsn or self.dsn()]

    def sql(self, *statements: str, database: str = "work") -> tuple | None:
        """Returns the last statement's first row."""
        with psycopg.connect(self.dsn(database), autocommit=True) as db:
            cursor = [db.execute(statement) for statement in statements][-1]
            return cursor.fetchone() if cursor.description else None

    def make_wal(self, megabytes: int) -> None:
        """Creating WAL files costs more than reusing them, and would fall on whoever runs first."""
        self.sql(f"alter system set min_wal_size = {megabytes}", "select pg_reload_conf()", database="postgres")
        filler = f"pg_logical_emit_message(false, '', repeat('x', 1 << 20)) from generate_series(1, {megabytes})"
        self.sql(f"select {filler}", "checkpoint", database="postgres")

    def clear(self) -> None:
        self._copy("template0", "work")

    def save(self, contents: object = None) -> None:
        """Makes the database, as it is now, the one that `restore` brings back."""
        self.saved = contents
        self.sql("vacuum (freeze, analyze)")
        self.sql("drop database if exists saved", "alter database work rename to saved", database="postgres")

    def restore(self) -> None:
        self._copy("saved", "work")

    def _copy(self, template: str, name: str) -> None:
        # This strategy writes no WAL and ends with a checkpoint: every run starts with nothing left to flush,
        # with the table in the system's cache, and with none of it in shared buffers.
        self.sql(
            f"drop database if exists {name} with (force)",
            f"create database {name} template {template} strategy file_copy",
            database="postgres",
        )

    def digest(self, table: str, columns: Iterable[str]) -> tuple | None:
        return self.sql(f"select count(*), sum(hash_record_extended(row({', '.join(columns)}), 0)) from {table}")


@contextmanager
def temporary_server() -> Iterator[PrivateServer]:
    with tempfile.TemporaryDirectory(prefix="fastclick-bench-") as folder:
        server = PrivateServer(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop("immediate")
