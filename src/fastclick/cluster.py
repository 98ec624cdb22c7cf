"""Runs tasks on Dask distributed. A task may run more than once: Dask repeats those of a worker that dies."""

import os
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

lazy from distributed import KilledWorker

from fastclick.errors import FastclickError, UsageError, missing_extra
from fastclick.jobs.jobfile import built_in_names
from fastclick.options import JobText, Options
from fastclick.sources import Source

CONNECT_SECONDS = 10
NOTES_SHOWN = 20


class Task[T]:
    """Dask shows a task's arguments in logs and on its dashboard. These may hold a password, so it sees only this."""

    def __init__(self, path: str, function: Callable[..., T], *arguments: Any) -> None:
        self.path, self._function, self._arguments = path, function, arguments

    def perform(self) -> T | FastclickError:
        """Returns what users are told about, since Dask would log it if raised, with any input that it quotes."""
        try:
            return self._function(self.path, *self._arguments)
        except FastclickError as error:
            return error


def portable(options: Options, sources: Sequence[Source]) -> Options:
    """The options with the text of the job file, which workers then need not have."""
    if not all(source.repeatable for source in sources):
        raise UsageError("--cluster needs files or URLs that its workers can read, and cannot take a pipe")
    if options.rules.job is None or options.rules.job in built_in_names():
        return options
    job = JobText(os.path.abspath(options.rules.job))
    job.content = Path(job).read_bytes()
    return replace(options, rules=replace(options.rules, job=job))


class Notes:
    """What tasks have noted. Each saw one file, so a note says of which files it is true."""

    def __init__(self) -> None:
        self._paths: dict[str, list[str]] = {}

    def add(self, path: str, notes: Iterable[str]) -> None:
        for note in notes:
            self._paths.setdefault(note, []).append(path)

    def told(self) -> list[str]:
        notes = [
            f"in {paths[0] if len(paths) == 1 else f'each of {len(paths):,} files'}: {note}"
            for note, paths in self._paths.items()
        ]
        more = len(notes) - NOTES_SHOWN
        return notes[:NOTES_SHOWN] + ([f"and {more:,} more notes on single files"] if more > 0 else [])


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise missing_extra("--cluster", "cluster") from None
        try:
            connect: Any = Client
            self._client = connect(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise FastclickError(f"cannot reach the Dask scheduler at {address}: {error}") from None

    def close(self) -> None:
        self._client.close()

    def results[T](self, tasks: Iterable[Task[T]], idle: Callable[[], None], ahead: int | None = None) -> Generator[T]:
        """Yields the results in order. `ahead` is how many tasks may be under way for each of the cluster's threads."""
        name, waiting = f"fastclick-{uuid.uuid4().hex}", enumerate(tasks)
        started: deque[tuple[str, Any]] = deque()
        try:
            while True:
                room = ahead and max(0, ahead * max(1, sum(self._client.nthreads().values())) - len(started))
                for number, task in islice(waiting, room):
                    future = self._client.submit(Task.perform, task, key=f"{name}-{number}", priority=-number)
                    started.append((task.path, future))
                if not started:
                    return
                yield _result(*started.popleft(), idle)
        finally:
            with suppress(OSError, RuntimeError):
                self._client.cancel([future for _, future in started])


def _result(path: str, future: Any, idle: Callable[[], None]) -> Any:
    while True:
        try:
            result = future.result(timeout=1)
        except TimeoutError:
            if future.status == "error":
                raise
            idle()
            continue
        except KilledWorker:
            raise FastclickError(f"{path}: one worker after another died on this file") from None
        except ImportError as error:
            raise FastclickError(f"the scheduler and each worker need this release of fastclick: {error}") from None
        except (CancelledError, OSError) as error:
            raise FastclickError(f"{path}: the cluster gave up its task: {error}") from None
        if isinstance(result, FastclickError):
            raise result
        return result
