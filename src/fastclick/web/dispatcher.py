"""Starts a process for each task in the queue, and keeps the queue true to the processes that exist.

A database has one dispatcher, so a task runs if and only if it is one of this process's children. Stopping a load at
any moment loses nothing, which makes crashes and fairness the same matter: the task waits again, and then resumes.
"""

import logging
import pickle
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

from fastclick.errors import DatabaseError
from fastclick.postgres.connection import Connection, Link, ServerError, explain, is_direct, one
from fastclick.postgres.schema import DDL_LOCKS
from fastclick.postgres.views import Row
from fastclick.web import imports, queue, uploads
from fastclick.web.settings import Settings

TICK_SECONDS = 0.25
SWEEP_SECONDS = 600
LONG_SECONDS = 10.0  # a task that has run for longer is a long one
GRACE_SECONDS = 10  # between asking a process to end and killing it
_LOCK = f"{DDL_LOCKS + 1}, 0"

log = logging.getLogger("fastclick.serve")


@dataclass
class _Child:
    process: subprocess.Popen[bytes]
    started: float = field(default_factory=time.monotonic)
    dismissed: float | None = None

    def dismiss(self) -> None:
        if self.dismissed is None:
            self.dismissed = time.monotonic()
            self.process.terminate()
        elif time.monotonic() - self.dismissed > GRACE_SECONDS:
            self.process.kill()

    def close(self) -> None:
        assert self.process.stdin is not None
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        self.process.wait()


class Dispatcher:
    def __init__(self, settings: Settings, long_seconds: float = LONG_SECONDS) -> None:
        self._settings = settings
        self._long_seconds = long_seconds
        self._link = Link(settings.dsn)
        self._claim: Link = Link(settings.dsn, _claim_queue)
        self._children: dict[int, _Child] = {}
        self._long: set[int] = set()
        self._sweep_at = 0.0
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._loop, name="dispatcher")

    def __enter__(self) -> Dispatcher:
        self._tick()  # before any page is served, so that none shows what a crash left behind
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._ending.set()
        self._thread.join()
        for child in self._children.values():
            child.dismiss()
        for child in self._children.values():
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(GRACE_SECONDS)
            child.close()
        self._link.close()
        self._claim.close()

    def _loop(self) -> None:
        last_trouble = ""
        while not self._ending.wait(TICK_SECONDS):
            try:
                self._tick()
                last_trouble = ""
            except Exception as error:  # whatever it was, the queue must go on once it has passed
                trouble = explain(error) if isinstance(error, ServerError) else str(error)
                if trouble != last_trouble:
                    log.error(
                        "the queue waits: %s", trouble, exc_info=not isinstance(error, ServerError | DatabaseError)
                    )
                last_trouble = trouble
                self._claim.close()

    def _tick(self) -> None:
        self._claim.connection.execute("SELECT")
        connection = self._link.connection
        self._reap(connection)
        imports.run_due(connection)
        tasks = queue.active(connection, self._children)
        self._long &= {task["id"] for task in tasks}
        running = {task["id"] for task in tasks if task["status"] == "running"}
        for id, child in self._children.items():
            if id not in running:
                child.dismiss()
            elif time.monotonic() - child.started > self._long_seconds:
                self._long.add(id)
        self._share_slots(connection, [task for task in tasks if task["id"] not in self._children])
        if time.monotonic() >= self._sweep_at:
            self._sweep_at = time.monotonic() + SWEEP_SECONDS
            uploads.sweep(connection, self._settings)
            queue.expire(connection)

    def _reap(self, connection: Connection) -> None:
        for id, child in list(self._children.items()):
            if (code := child.process.poll()) is not None:
                del self._children[id]
                child.close()
                self._sweep_at = 0
                if code and child.dismissed is None:
                    queue.note_crash(connection, id, f"by signal {-code}" if code < 0 else f"with exit code {code}")

    def _share_slots(self, connection: Connection, waiting: list[Row]) -> None:
        """In order of arrival, but long tasks hold the last slot only for as long as no other task wants it."""
        slots = self._settings.slots
        for task in waiting:
            long_ones = self._long & self._children.keys()
            if task["id"] in self._long and len(long_ones) >= slots - 1:
                continue
            if len(self._children) >= slots:
                if len(long_ones) >= slots:
                    queue.move(connection, max(long_ones), "running", "waiting")
                return
            if queue.move(connection, task["id"], "waiting", "running"):
                self._start(task)

    def _start(self, task: Row) -> None:
        # A pipe keeps the DSN out of the list of processes. In its own session, Ctrl-C reaches it only through us.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "fastclick.web.worker"], stdin=subprocess.PIPE, start_new_session=True
        )
        self._children[task["id"]] = _Child(process)
        assert process.stdin is not None
        with suppress(BrokenPipeError):  # it has died, which the next tick sees
            pickle.dump((self._settings, task), process.stdin)
            process.stdin.flush()


def _claim_queue(connection: Connection) -> None:
    """Takes a lock that ends with this connection. Behind a pooler only an open transaction can hold one."""
    if is_direct(connection):
        # If this machine dies, the server must notice soon, or the lock would keep out the next `serve`.
        connection.execute("SET tcp_keepalives_idle = 20; SET tcp_keepalives_interval = 5")
        take = "pg_try_advisory_lock"
    else:
        connection.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        take = "pg_try_advisory_xact_lock"
    for _ in range(10):  # the lock of a `serve` that was just killed takes a moment to go
        if one(connection, f"SELECT {take}({_LOCK})"):
            return
        time.sleep(0.2)
    connection.close()
    raise DatabaseError("another `fastclick serve` is already running on this database")
