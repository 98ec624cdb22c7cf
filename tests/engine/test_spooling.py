"""bzip2 and xz are slow to decompress, so the pass that verifies them keeps a copy for the pass that loads them."""

import bz2
import lzma

import pytest
from engine_logs import hits

from fastclick.sources import compression, spool

CONTENT = hits(range(8000))


@pytest.fixture
def passes(monkeypatch):
    """The compression of each pass that went to the end."""
    kinds, inflate = [], compression.inflate

    def noted(kind, *more):
        yield from inflate(kind, *more)
        kinds.append(kind)

    monkeypatch.setattr(compression, "inflate", noted)
    return kinds


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress])
def test_the_rows_and_the_history_are_the_same(load, write, rows, passes, pack):
    assert load(write("a", pack(CONTENT))).records == 8000 and passes[1:] == ["zstd"]
    assert rows("select count(distinct path) from access_log") == [8000]
    assert load(write("plain", CONTENT)).files[0].status == "skipped"


@pytest.mark.parametrize("room", [True, False])
def test_nothing_of_a_cut_off_file_loads(load, write, rows, monkeypatch, room):
    monkeypatch.setattr(spool, "ROOM_PER_BYTE", 1 if room else 10**18)
    report = load(write("a", bz2.compress(CONTENT, 1)[:-8]))
    assert "cut off" in report.failure and rows("select to_regclass('access_log')") == [None]


def test_without_room_the_file_is_read_again(load, write, passes, monkeypatch):
    monkeypatch.setattr(spool, "ROOM_PER_BYTE", 10**18)
    assert load(write("a", bz2.compress(CONTENT))).records == 8000 and passes == ["bzip2"] * 2


def test_without_keep_raw_no_copy_is_made(load, write, passes):
    assert load(write("a", bz2.compress(CONTENT)), job="crawl").records == 8000 and "zstd" not in passes
