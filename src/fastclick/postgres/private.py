"""A PostgreSQL of one's own, for `demo`, `--local` and the tests. It listens on a Unix socket in a private folder."""

import fcntl
import os
import pwd
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from glob import glob
from pathlib import Path
from typing import Literal
lazy import asyncio

lazy from psycopg.conninfo import make_conninfo
lazy from rattler import VirtualPackage, install, solve

from fastclick.errors import DatabaseError

OLDEST_VERSION = 15
DOWNLOADED_VERSION = 18
PORT = 5432  # only names the socket file
LONGEST_SOCKET_PATH = 103  # macOS's limit; Linux allows 107

# Bulk loads write much WAL, so checkpoints are kept far apart. Durability stays on.
SETTINGS = """
listen_addresses = ''
shared_buffers = 512MB
wal_buffers = 64MB
max_wal_size = 8GB
checkpoint_timeout = 30min
work_mem = 32MB
maintenance_work_mem = 256MB
timezone = 'UTC'
"""


def home() -> Path:
    """Where the server's data and any downloaded programs are kept."""
    if chosen := os.environ.get("FASTCLICK_HOME"):
        return Path(chosen).absolute()
    if os.geteuid() == 0:
        return Path("/var/lib/fastclick")  # the account that runs the server cannot enter root's home
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "fastclick"


def server_account() -> pwd.struct_passwd | None:
    """The account to run the server under, when it cannot be ours: PostgreSQL refuses root."""
    if os.geteuid() != 0:
        return None
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


def _run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    account = server_account()
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            cwd="/",
            env={name: value for name, value in os.environ.items() if not name.startswith("PG")} | {"LC_ALL": "C"},
            user=account.pw_uid if account else None,
            group=account.pw_gid if account else None,
            extra_groups=[] if account else None,
        )
    except OSError as error:
        return subprocess.CompletedProcess(command, 127, "", str(error))


def _version_of(binaries: Path) -> int:
    """The major version; 0 when there is no server that its account may run."""
    found = re.search(r"\(PostgreSQL\) (\d+)", _run(binaries / "postgres", "--version").stdout)
    return int(found[1]) if found else 0


def _installed() -> Iterator[Path]:
    if on_path := shutil.which("initdb"):
        yield Path(on_path).resolve().parent
    if (config := shutil.which("pg_config")) and (folder := _run(config, "--bindir").stdout.strip()):
        yield Path(folder)
    yield from map(Path, sorted(glob("/usr/lib/postgresql/*/bin"), reverse=True))


@contextmanager
def _exclusive(folder: Path) -> Iterator[None]:
    """Makes `folder` if need be, and keeps other processes out of the block."""
    mask = os.umask(0o022)  # the server's account must be able to pass through what root creates
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
    except OSError as error:
        raise DatabaseError(f"cannot set up the private PostgreSQL: {error}; FASTCLICK_HOME moves it") from error
    finally:
        os.umask(mask)


def _download(version: int) -> Path:
    prefix = home() / f"postgresql-{version}"
    complete = prefix / ".complete"
    with _exclusive(prefix):
        if not complete.exists():
            print(f"PostgreSQL is not installed: fetching version {version} into {prefix}", file=sys.stderr)
            _install_from_conda_forge(version, prefix)
            complete.touch()
    return prefix / "bin"


def _install_from_conda_forge(version: int, prefix: Path) -> None:
    async def fetch() -> None:
        records = await solve(["conda-forge"], [f"postgresql {version}.*"], virtual_packages=VirtualPackage.detect())
        await install(records, prefix, show_progress=sys.stderr.isatty())

    try:
        asyncio.run(fetch())
    except Exception as error:  # rattler's errors have no base class of their own
        raise DatabaseError(
            f"cannot fetch PostgreSQL from conda-forge: {error}. "
            "Install it yourself, and name its bin folder in FASTCLICK_PG_BIN if it is not on PATH"
        ) from error


def find_binaries(version: int | None = None) -> Path:
    """The folder of PostgreSQL's programs: FASTCLICK_PG_BIN, else an installed one, else conda-forge's."""
    if chosen := os.environ.get("FASTCLICK_PG_BIN"):
        return Path(chosen).absolute()
    for folder in _installed():
        found = _version_of(folder)
        if found >= OLDEST_VERSION and version in (None, found):
            return folder
    return _download(version or DOWNLOADED_VERSION)


class PrivateServer:
    """The server whose socket, log and data are in `folder`. Once started, it outlives this process."""

    def __init__(self, folder: str | Path | None = None, binaries: str | Path | None = None) -> None:
        self.folder = Path(folder).absolute() if folder else home() / "server"
        self.data = self.folder / "data"
        self.log = self.folder / "server.log"
        self._binaries = binaries

    @cached_property
    def binaries(self) -> Path:
        return Path(self._binaries).absolute() if self._binaries else find_binaries(self.version)

    @property
    def version(self) -> int | None:
        """The major version that made the data; None before the first start."""
        return int((self.data / "PG_VERSION").read_text()) if os.path.exists(self.data) else None

    @property
    def dsn(self) -> str:
        return make_conninfo(host=str(self.folder), port=PORT, user="postgres", dbname="postgres")

    @property
    def running(self) -> bool:
        return os.path.exists(self.data) and _run(self.binaries / "pg_ctl", "status", "-D", self.data).returncode == 0

    def start(self) -> str:
        """Creates and starts the server as far as needed, and returns its DSN."""
        if len(os.fsencode(self.folder / f".s.PGSQL.{PORT}")) > LONGEST_SOCKET_PATH or "," in str(self.folder):
            raise DatabaseError(
                f"{self.folder} cannot hold a Unix socket: set FASTCLICK_HOME to a shorter path with no comma"
            )
        with _exclusive(self.folder):
            if not self.data.exists():
                self._create()
            if not self.running:
                self._launch()
        return self.dsn

    def stop(self, mode: Literal["fast", "immediate"] = "fast") -> None:
        """`immediate` acts like a crash: the next start recovers from the WAL."""
        if self.running:
            self._call("pg_ctl", "stop", "-D", self.data, "--mode", mode, "--timeout", "600")

    def _create(self) -> None:
        # Whoever can enter this folder is the superuser, so it is the only guard.
        self.folder.chmod(0o700)
        if account := server_account():
            os.chown(self.folder, account.pw_uid, account.pw_gid)
        draft = self.folder / "data.new"  # an interrupted initdb must not pass for a database
        shutil.rmtree(draft, ignore_errors=True)
        self._call("initdb", "-D", draft, "-U", "postgres", "--auth=trust", "--encoding=UTF8", "--no-locale")
        with (draft / "postgresql.conf").open("a") as settings:
            settings.write(f"{SETTINGS}port = {PORT}\n")
        draft.rename(self.data)

    def _launch(self) -> None:
        socket = f"-k {shlex.quote(str(self.folder))}"
        self._call("pg_ctl", "start", "-D", self.data, "--log", self.log, "-o", socket, "--timeout", "600")

    def _call(self, program: str, *arguments: str | Path) -> None:
        result = _run(self.binaries / program, *arguments)
        if result.returncode == 0:
            return
        lines = result.stderr.strip().splitlines()
        if self.log.exists():
            lines += self.log.read_text(errors="replace").splitlines()[-5:]
        if account := server_account():
            lines.append(f"It runs as {account.pw_name}, who must be able to reach {self.folder} and {self.binaries}.")
        raise DatabaseError("\n".join([f"the private PostgreSQL's {program} failed:", *lines]))
