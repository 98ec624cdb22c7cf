"""Small inputs and helpers for the tests of backfills and retention."""

import json
import time
from datetime import UTC, datetime, timedelta

import fastclick

TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def ago(days, hour=10, minute=0):
    return TODAY + timedelta(days=-days, hours=hour, minutes=minute)


def hit(at, path="/", size=10):
    return f'192.0.2.1 - - [{at:%d/%b/%Y:%H:%M:%S %z}] "GET {path} HTTP/1.1" 200 {size} "-" "curl/8"\n'


def record(**fields):
    return json.dumps(fields, default=str) + "\n"


def click(id, at, **fields):
    return record(id=str(id), timestamp=at, affiliate_id="a", **fields)


class Site:
    """A folder of logs and the database that they go to."""

    def __init__(self, folder, dsn, db):
        self.folder, self.dsn, self.db = folder, dsn, db

    def file(self, name, lines):
        (path := self.folder / name).write_text("".join(lines))
        return path

    def load(self, name, lines=None, **options):
        path = self.folder / name if lines is None else self.file(name, lines)
        return fastclick.load(path, **{"dsn": self.dsn, **options})

    def rows(self, query):
        """One column comes bare."""
        return [row[0] if len(row) == 1 else row for row in self.db.execute(query)]

    def wait_until(self, query):
        deadline = time.monotonic() + 60
        while self.rows(query) != [True]:
            assert time.monotonic() < deadline, query
            time.sleep(0.02)
