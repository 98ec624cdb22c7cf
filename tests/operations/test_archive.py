import bz2
import gzip
import os
from datetime import timedelta
from itertools import count

import pytest
from backfill_logs import TODAY
from unattended import append, hits, loaded

import fastclick
from fastclick import sources
from fastclick.archive import mover, originals, stores


@pytest.fixture
def old(tmp_path):
    return tmp_path / "old"


def write(path, content, time):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    os.utime(path, (time, time))
    return path


def contents(place):
    """In load order."""
    found = []
    for source in sources.find([place], missing_ok=True):
        with source.open() as reader:
            assert reader.compressed
            found.append(bytes(reader.peek(1 << 24)))
    return found


def test_files_move_compressed_and_keep_their_order(logs, old, dsn, db, cli):
    write(logs / "web/access.log.10.bz2", bz2.compress(hits(10)), 100)
    fastclick.load(logs, dsn)
    write(logs / "web/access.log.1", hits(10, 20_000), 200).chmod(0o600)
    assert "2 archived" in cli("load", logs, "--archive", old).stderr
    write(logs / "web/access.log.1", hits(20_000, 20_010), 300)
    fastclick.load(logs, dsn, archive=old, atomic=True)

    assert os.listdir(logs / "web") == os.listdir(old / ".drafts") == []
    assert contents(old) == [hits(10), hits(10, 20_000), hits(20_000, 20_010)]
    assert (old / "web/access.log.19700101T000320.000000Z-1.gz").stat().st_mode & 0o777 == 0o600
    assert fastclick.load(old, dsn).records == 0
    db.execute("update access_log set path = '/0'")
    cli("rebuild", old, "--from", f"{TODAY:%F}", "--to", f"{TODAY + timedelta(1):%F}")
    assert loaded(db) == list(range(20_010))


def test_nothing_is_overwritten(logs, old, dsn):
    # The second has the size and time of the first, and on many file systems also gets its inode.
    for start in 10, 20:
        assert fastclick.load(write(logs / "a.log", hits(start, start + 10), 100), dsn, archive=old).records == 10
    assert contents(old) == [hits(10, 20), hits(20, 30)]


def test_what_is_not_finished_stays(logs, old, dsn):
    write(logs / "cut.gz", gzip.compress(hits(10))[:-9], 100)
    write(logs / "empty.log", b"", 100)
    (logs / "fresh.log").write_bytes(hits(10, 20))
    (logs / "link.log").symlink_to(write(logs.parent / "target", hits(20, 30), 100))
    with open(write(logs / "open.log", hits(30, 40), 100), "ab"), pytest.raises(fastclick.LoadError) as failure:
        fastclick.load(logs, dsn, archive=old, closed_after="1h")
    assert (len(os.listdir(logs)), contents(old)) == (5, [])
    assert failure.value.report.files[-1].message == "not archived: a process has it open for writing"


def test_a_dry_run_moves_nothing(logs, old, dsn):
    fastclick.load(log := write(logs / "a.log", hits(10), 100), dsn, archive=old, dry_run=True)
    assert log.exists() and not old.exists()


def test_a_file_whose_writers_cannot_be_seen_stays(logs, old, dsn, monkeypatch):
    monkeypatch.setattr(originals, "is_written", lambda descriptor: None)
    monkeypatch.setattr(os, "geteuid", lambda: 54321)
    log = write(logs / "a.log", hits(10), 100)
    assert "--closed-after" in fastclick.load(log, dsn, archive=old).files[0].message
    assert fastclick.load(log, dsn, archive=old, closed_after="1h").archived == 1


@pytest.mark.parametrize("change", ["grows", "is opened", "is replaced"])
def test_a_file_that_changes_at_the_last_moment_stays(logs, old, dsn, monkeypatch, change):
    log, writers = write(logs / "a.log", hits(10), 100), []

    def meddle(*_):
        if change == "is replaced":
            write(logs / "new", hits(20), 100).rename(log)
        elif change == "grows":
            append(log, hits(10, 20))
        else:
            writers.append(os.open(log, os.O_WRONLY))

    monkeypatch.setattr(stores.Folder, "secure", meddle)
    report = fastclick.load(log, dsn, archive=old)
    for writer in writers:
        os.close(writer)
    assert (report.archived, os.listdir(logs), log.read_bytes()) == (0, ["a.log"], hits(10 if writers else 20))


def test_a_bad_copy_is_not_published(logs, old, dsn, monkeypatch):
    monkeypatch.setattr(mover, "_gzipped", lambda pieces: [gzip.compress(hits(9))])
    with pytest.raises(fastclick.LoadError, match="loaded, but not archived: its copy does not read back"):
        fastclick.load(log := write(logs / "a.log", hits(10), 100), dsn, archive=old)
    assert log.exists() and contents(old) == []


class Killed(BaseException):
    pass


def test_the_next_run_finishes_whatever_step_was_the_last(logs, tmp_path, dsn, db, monkeypatch):
    def dying(function):
        def call(*arguments):
            if next(calls) >= step:  # nor does any clean-up run
                raise Killed
            return function(*arguments)

        return call

    for step in count():
        old, calls = tmp_path / f"old{step}", count()
        write(logs / "a.log", hits(10), 100)
        with monkeypatch.context() as patch:
            for name in "fsync", "link", "unlink", "rename":
                patch.setattr(os, name, dying(getattr(os, name)))
            try:
                fastclick.load(logs / "*.log", dsn, archive=old)
                break
            except Killed:
                pass
        fastclick.load(logs / "*.log", dsn, archive=old)
        assert (os.listdir(logs), os.listdir(old / ".drafts"), contents(old)) == ([], [], [hits(10)])
    assert step > 5 and loaded(db) == list(range(10))


@pytest.mark.parametrize(
    "source, place",
    [("logs", "logs/old"), ("logs/*", "logs/old"), ("**/*.log", "old"), ("logs/*.log", "logs"), ("logs", ".")],
)
def test_an_archive_among_the_sources_is_refused(logs, dsn, source, place):
    for command in fastclick.load, fastclick.watch:
        with pytest.raises(fastclick.UsageError, match="overlap"):
            command(logs.parent / source, dsn, archive=logs.parent / place)


def test_an_archive_beside_the_files_that_a_glob_matches(logs, dsn):
    write(logs / "a.log", hits(10), 100)
    assert fastclick.load(logs / "*.log", dsn, archive=logs / "old").archived == 1


def test_a_bucket(logs, dsn, bucket):
    for start in 0, 10:
        fastclick.load(write(logs / "a.log", hits(start, start + 10), 100), dsn, archive="s3://logs/raw/")
    assert (os.listdir(logs), contents("s3://logs/raw")) == ([], [hits(10), hits(10, 20)])
    assert sources.find(["s3://logs/raw/.drafts/*"], missing_ok=True) == []
    assert fastclick.load("s3://logs/raw", dsn).records == 0
    with pytest.raises(fastclick.LoadError, match="not archived"):
        fastclick.load(log := write(logs / "a.log", hits(10), 100), dsn, archive="s3://missing/raw")
    assert log.exists()
