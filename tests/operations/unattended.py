"""Helpers for the tests of watch, the archive and monitoring."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
from backfill_logs import TODAY, hit

import fastclick


def hits(*numbers):
    return "".join(hit(TODAY, f"/{number}") for number in range(*numbers)).encode()


def append(path, content):
    with open(path, "ab") as file:
        file.write(content)


def until(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def column(db, query):
    try:
        return [value for (value,) in db.execute(query)]
    except psycopg.errors.UndefinedTable:
        return []


def loaded(db):
    return column(db, "select substr(path, 2)::int from access_log order by 1")


def expect(db, *numbers):
    """Waits for as many rows as there are in this range, which must then be just these."""
    until(lambda: len(loaded(db)) >= len(range(*numbers)))
    assert loaded(db) == list(range(*numbers))


@contextmanager
def watching(source, dsn, **options):
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(fastclick.watch, source, dsn, stop=stop, **options)
        try:
            yield future
        finally:
            stop.set()
            future.result()
