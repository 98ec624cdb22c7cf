import os
from itertools import count

import pytest

import fastclick


@pytest.fixture
def write(tmp_path):
    """Writes a file, each time with a later modification time, however coarse the file system's clock."""
    ticks = count(1_700_000_000)

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        os.utime(path, (next(ticks),) * 2)
        return path

    return write


@pytest.fixture
def load(dsn):
    """`fastclick.load` into the test's database, giving the report of a failed run too."""

    def load(*sources, **options):
        try:
            report = fastclick.load(list(sources), **{"dsn": dsn, **options})
        except fastclick.LoadError as error:
            report = error.report
        assert report.records == sum(file.records for file in report.files)
        return report

    return load


@pytest.fixture
def rows(db):
    """A query's rows; one column comes bare."""
    return lambda query: [row[0] if len(row) == 1 else row for row in db.execute(query)]


@pytest.fixture
def span_bytes(monkeypatch):
    return lambda size: monkeypatch.setenv("FASTCLICK_SPAN_BYTES", str(size))
