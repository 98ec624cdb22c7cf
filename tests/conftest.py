"""A real PostgreSQL for every test that asks for one. FASTCLICK_PG_BIN chooses its version."""

import os
import signal
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from fastclick.postgres.private import PrivateServer

# A shell's background job ignores SIGINT, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def temporary_server():
    # Not under pytest's own folder: its paths are too long for a socket, and closed to the server's account.
    with tempfile.TemporaryDirectory(prefix="fastclick-", dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        server = PrivateServer(Path(folder) / "server")
        try:
            yield server
        finally:
            server.stop("immediate")


@pytest.fixture(scope="session")
def server():
    """The running server that tests share."""
    with temporary_server() as shared:
        shared.start()
        yield shared


@pytest.fixture
def own_server():
    """A server for one test to start, crash or reconfigure. FASTCLICK_HOME=folder.parent makes it the --local one."""
    with temporary_server() as own:
        yield own


@pytest.fixture
def dsn(server):
    """A fresh database."""
    name = f"test_{uuid.uuid4().hex[:12]}"
    with psycopg.connect(server.dsn, autocommit=True) as admin:
        admin.execute(f"create database {name}")
    yield make_conninfo(server.dsn, dbname=name)
    with psycopg.connect(server.dsn, autocommit=True) as admin:
        admin.execute(f"drop database {name} with (force)")


@pytest.fixture
def db(dsn):
    with psycopg.connect(dsn, autocommit=True, options="-c timezone=UTC") as connection:
        yield connection


class Command:
    """The `fastclick` command, run in a test's own folder."""

    def __init__(self, folder, env):
        self.folder, self.env = folder, env

    def start(self, *args, env=None, **popen):
        """Starts it and returns the process, whose three standard streams are pipes of bytes."""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-m", "fastclick", *map(str, args)]
        return subprocess.Popen(command, cwd=self.folder, env=self.env | (env or {}), **(streams | popen))

    def __call__(self, *args, exit=0, input=b"", env=None):
        """Runs it to its end, checks the exit code (one, or a tuple) and returns a CompletedProcess of text."""
        with self.start(*args, env=env) as process:
            try:
                streams = process.communicate(input.encode() if isinstance(input, str) else input, timeout=120)
            finally:
                process.kill()
        out, err = (stream.decode(errors="replace") for stream in streams)
        assert "Traceback" not in err, err
        assert process.returncode in (exit if isinstance(exit, tuple) else (exit,)), f"exit {process.returncode}: {err}"
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)


@pytest.fixture
def cli(request, tmp_path):
    """The command, run in `tmp_path`. FASTCLICK_DSN is set if the test also uses `dsn` or `db`."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "FASTCLICK_DSN"))}
    # With no database given, libpq must find none, rather than the developer's own.
    env |= {"COLUMNS": "300", "PGHOST": str(tmp_path)}
    if "dsn" in request.fixturenames:
        env["FASTCLICK_DSN"] = request.getfixturevalue("dsn")
    return Command(tmp_path, env)


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """s3://logs, for this process and for a command that is given os.environ."""
    from buckets import s3_bucket

    with s3_bucket(monkeypatch, tmp_path) as served:
        yield served
