import gzip
import json
import logging
import os
import signal
import threading
from contextlib import suppress

import psycopg
import pytest
from backfill_logs import TODAY, click
from unattended import append, column, expect, hits, loaded, until, watching

import fastclick
from fastclick.engine import follower, watched
from fastclick.sources.growing import GrowingFile


@pytest.fixture(autouse=True)
def polls(monkeypatch):
    """Makes polls quick, and gives a function that waits for a few."""
    count, scan = [0], watched.Listing.scan

    def counted(listing):
        scan(listing)
        count[0] += 1

    def wait(number=3):
        enough = count[0] + number
        until(lambda: count[0] >= enough)

    monkeypatch.setattr(watched.Listing, "scan", counted)
    monkeypatch.setattr(follower, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(follower, "SETTLED_SECONDS", 0.2)
    monkeypatch.setattr(watched, "SETTLED_SECONDS", 0.2)
    monkeypatch.setattr(watched, "WRITER_SECONDS", 0.2)
    return wait


@pytest.fixture
def between_polls(monkeypatch):
    """A lock under which several changes to the files are seen as one."""
    lock, poll = threading.RLock(), follower.Follower._poll

    def locked(*arguments):
        with lock:
            poll(*arguments)

    monkeypatch.setattr(follower.Follower, "_poll", locked)
    return lock


def errors(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.ERROR]


def test_files_that_appear_and_grow(logs, dsn, db, polls, caplog):
    log = logs / "later" / "access.log"
    with watching(logs / "*" / "*.log", dsn) as run:
        polls()
        log.parent.mkdir()
        log.write_bytes(hits(1)[:-12])  # could pass for the common format
        polls()
        append(log, hits(1)[-12:] + hits(1, 3)[:-1])
        expect(db, 2)
        polls()
        assert loaded(db) == [0, 1]
        append(log, b"\n" + hits(3, 5))
        expect(db, 5)
    assert column(db, "select distinct user_agent from access_log") == ["curl/8"]
    assert (run.result().records, run.result().rejected, errors(caplog)) == (5, 0, [])


def test_a_csv_written_a_byte_at_a_time(logs, dsn, db, polls):
    db.execute("create table notes (id int, note text)")
    with watching(logs, dsn, table="notes"):
        for byte in b'id,note\r\n1,"a\nb"\r\n2,c\r\n':
            append(logs / "notes.csv", bytes([byte]))
            polls(2)
        until(lambda: column(db, "select note from notes order by id") == ["a\nb", "c"])
    assert column(db, "select count(*) from fastclick.rejects") == [0]


def test_the_last_record_loads_once_the_file_is_closed(logs, dsn, db, polls):
    with open(logs / "a.log", "wb", buffering=0) as writer, watching(logs, dsn, closed_after="0s"):
        writer.write(hits(2)[:-1])
        expect(db, 1)
        polls()
        assert loaded(db) == [0]
        writer.close()
        expect(db, 2)


def test_polling_reads_only_what_is_new(logs, dsn, db, polls, monkeypatch):
    sizes, read = [], GrowingFile.read
    (log := logs / "a.log").write_bytes(hits(5000))
    with watching(logs, dsn):
        expect(db, 5000)
        monkeypatch.setattr(GrowingFile, "read", lambda *given: sizes.append(given[2]) or read(*given))
        monkeypatch.setattr(fastclick.engine.loader, "survey", None)
        append(log, hits(5000, 5002))
        expect(db, 5002)
        polls()
    assert 0 < sum(sizes) < 20_000


@pytest.mark.parametrize("pattern", ["access.log*", "access.log"])
def test_rotation_by_renaming_and_then_compression(logs, dsn, db, polls, caplog, pattern):
    log, rotated = logs / "access.log", logs / "access.log.1"
    with watching(logs / pattern, dsn):
        with open(log, "ab", buffering=0) as writer:
            writer.write(hits(10))
            expect(db, 10)
            log.rename(rotated)
            log.write_bytes(hits(10, 20))
            expect(db, 20)
            writer.write(hits(20, 30))
            expect(db, 30)
        packed = gzip.compress(rotated.read_bytes())
        with open(logs / "access.log.2.gz", "wb", buffering=0) as writer:
            for piece in packed[:1], packed[1:50], packed[50:]:
                writer.write(piece)
                polls(10)
        rotated.unlink()
        append(log, hits(30, 31))
        polls(20)
    assert (loaded(db), errors(caplog)) == (list(range(31)), [])


def test_a_file_that_is_truncated_and_grows_back_between_polls(logs, dsn, db, between_polls, caplog):
    (log := logs / "access.log").write_bytes(hits(10))
    with watching(logs, dsn):
        expect(db, 10)
        with between_polls:
            (logs / "access.log.1").write_bytes(hits(15))
            log.write_bytes(hits(15, 100))
        expect(db, 100)
    assert errors(caplog) == []


def test_a_writer_that_leaves_nuls_after_each_truncation(logs, dsn, db, between_polls):
    with open(logs / "access.log", "wb", buffering=0) as writer, watching(logs, dsn):
        for start in range(0, 150, 50):
            with between_polls:
                os.truncate(writer.name, 0)
                writer.write(hits(start, start + 50))
            expect(db, start + 50)


def test_a_slow_copytruncate_leaves_a_copy_that_can_be_verified(logs, dsn, db, polls, caplog):
    (log := logs / "access.log").write_bytes(hits(1500))
    with watching(logs, dsn):
        expect(db, 1500)
        with open(logs / "access.log.1", "wb", buffering=0) as copy:
            copy.write(hits(1500)[:90_000])
            polls()
            append(log, hits(1500, 1600))
            copy.write(hits(1600)[90_000:])
            polls()
            append(log, hits(9000, 9010))  # copytruncate loses these
            polls()
            log.write_bytes(hits(1600, 1700))
        expect(db, 1700)
        polls(20)
    assert errors(caplog) == []


def test_two_files_with_one_growing_content_load_once(logs, dsn, db, polls, between_polls, monkeypatch):
    monkeypatch.setattr(watched, "COPY_SECONDS", 0)
    with watching(logs, dsn):
        for start in range(0, 50, 10):
            with between_polls:
                append(logs / "a.log", hits(start, start + 10))
                append(logs / "b.log", hits(start, start + 10))
            expect(db, start + 10)
            polls()
    assert loaded(db) == list(range(50))


@pytest.mark.parametrize("name", ["big.log", "big.log.gz"])
def test_a_backlog_does_not_hold_up_other_files(logs, dsn, db, name):
    (logs / name).write_bytes((gzip.compress if name.endswith("gz") else bytes)(hits(1, 30_000)))
    with watching(logs, dsn, max_rate=500):
        until(lambda: loaded(db))
        (logs / "live.log").write_bytes(hits(1))
        until(lambda: 0 in loaded(db))
        assert len(loaded(db)) < 20_000


def test_a_merge_keeps_the_order_of_a_series(logs, dsn, db, monkeypatch):
    monkeypatch.setenv("FASTCLICK_SPAN_BYTES", "4000")
    for name, country in ("clicks.json.2.gz", "AA"), ("clicks.json.1", "BB"), ("clicks.json", "CC"):
        ids = range(300) if country != "CC" else [299]
        content = "".join(click(id, TODAY, country=country) for id in ids).encode()
        (logs / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    with watching(logs, dsn):
        until(lambda: column(db, "select records from fastclick.runs") == [601])
    assert column(db, "select country from affiliate_clicks order by click_id::int") == ["BB"] * 299 + ["CC"]


def test_a_failing_file_is_told_once_and_retried_when_it_changes(logs, dsn, db, polls, caplog):
    (bad := logs / "a.log.gz").write_bytes(gzip.compress(hits(10))[:-9])
    (logs / "b.log").write_bytes(hits(10, 20))
    with watching(logs, dsn):
        expect(db, 10, 20)
        until(lambda: errors(caplog))
        polls(10)
        bad.write_bytes(gzip.compress(hits(10)))
        expect(db, 20)
    assert errors(caplog) == [f"{bad}: the gzip data is cut off"]


def test_it_shares_files_with_a_load_and_notices_a_truncated_table(logs, dsn, db, between_polls):
    (log := logs / "a.log").write_bytes(hits(10))
    with watching(logs, dsn):
        expect(db, 10)
        with between_polls:
            append(log, hits(10, 20))
            fastclick.load(log, dsn)
            append(log, hits(20, 30))
        expect(db, 30)
        with between_polls:
            db.execute("truncate access_log")
            append(log, hits(30, 40))
        expect(db, 40)


def test_descriptors_are_bounded(logs, dsn, db, polls, monkeypatch):
    def held():
        paths = []
        for name in os.listdir("/proc/self/fd"):
            with suppress(OSError):
                paths.append(os.readlink(f"/proc/self/fd/{name}"))
        return sum(path.startswith(f"{logs}/") for path in paths)

    if not os.path.isdir("/proc/self/fd"):
        pytest.skip("needs /proc")
    monkeypatch.setattr(watched, "MOST_HELD", 3)
    monkeypatch.setattr(watched, "MOVED_AWAY_SECONDS", 0)
    with watching(logs, dsn):
        for start in 0, 20:
            for number in range(20):
                append(logs / f"{number}.log", hits(start + number, start + number + 1))
            expect(db, start + 20)
            until(lambda: held() == 3)
        for path in logs.iterdir():
            path.unlink()
        until(lambda: held() == 0)


def test_it_outlives_the_server(logs, own_server, monkeypatch, caplog):
    monkeypatch.setenv("FASTCLICK_RETRY_SECONDS", "0.1")
    (log := logs / "a.log").write_bytes(hits(10))
    with watching(log, own_server.start()):
        with psycopg.connect(own_server.dsn, autocommit=True) as db:
            expect(db, 10)
        own_server.stop("immediate")
        append(log, hits(10, 20))
        until(lambda: "waiting for the server" in caplog.text)
        log.rename(logs / "elsewhere")
        log.write_bytes(hits(20, 30))
        with psycopg.connect(own_server.start(), autocommit=True) as db:
            expect(db, 30)


def test_it_archives_what_is_finished(logs, tmp_path, dsn, db):
    (logs / "a.log.1.gz").write_bytes(gzip.compress(hits(10)))
    (logs / "a.log").write_bytes(hits(10, 20))
    with open(logs / "a.log", "ab"), watching(logs, dsn, archive=tmp_path / "old", closed_after="0s") as run:
        expect(db, 20)
        until(lambda: os.listdir(logs) == ["a.log"])
    assert [gzip.decompress(path.read_bytes()) for path in tmp_path.glob("old/*.gz")] == [hits(10)]
    assert run.result().archived == 1


def test_an_archive_that_fails_is_told_once_and_tried_again(logs, tmp_path, dsn, polls, caplog, monkeypatch):
    monkeypatch.setattr(follower, "RETRY_SECONDS", 0.05)
    (logs / "a.log").write_bytes(hits(10))
    (obstacle := tmp_path / "old").touch()
    with watching(logs, dsn, archive=obstacle / "web", closed_after="0s"):
        until(lambda: errors(caplog))
        polls(10)
        obstacle.unlink()
        until(lambda: not os.listdir(logs))
    assert len(errors(caplog)) == len(list(tmp_path.glob("old/web/*.gz"))) == 1


def test_sigterm_is_a_clean_stop(logs, cli, db):
    (logs / "a.log").write_bytes(hits(20) + b"junk\n")
    with cli.start("watch", logs, "--json") as process:
        try:
            expect(db, 20)
            process.send_signal(signal.SIGTERM)
            out, err = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, json.loads(out)["records"]) == (0, 21), err
    assert column(db, "select state from fastclick.run_states") == ["ok_with_rejects"]


def test_a_rollup_and_documents(logs, dsn, db, polls):
    (logs / "a.log").write_bytes(hits(3))
    with watching(logs, dsn, job="crawl"):
        until(lambda: column(db, "select sum(hits) from crawl_stats") == [3])
        append(logs / "a.log", hits(5))
        until(lambda: column(db, "select sum(hits) from crawl_stats") == [8])
    pieces = {
        "a.json": ["[", click(1, TODAY).strip(), ",", click(2, TODAY).strip(), "]"],
        "b.xml": [
            "<?xml version='1.0'?>\n<clicks>\n",
            *[f"<click id='{id}' timestamp='{TODAY}' affiliate_id='a'/>\n" for id in (3, 4)],
            "</clicks>",
        ],
    }
    with watching([logs / name for name in pieces], dsn) as run:
        for name, texts in pieces.items():
            for text in texts:
                append(logs / name, text.encode())
                polls()
        until(lambda: column(db, "select click_id from affiliate_clicks order by 1") == list("1234"), 10)
    assert run.result().rejected == 0


def test_a_bucket_and_another_encoding(logs, dsn, db, bucket, monkeypatch):
    monkeypatch.setattr(watched, "BUCKET_SECONDS", 0.1)
    with watching(["s3://logs/new", logs], dsn, encoding="utf-16-le"):
        for start in 0, 20:
            bucket.put(f"new/{start}.gz", gzip.compress(hits(start, start + 10).decode().encode("utf-16-le")))
            append(logs / "a.log", hits(start + 10, start + 20).decode().encode("utf-16-le"))
            expect(db, start + 20)


def test_what_cannot_be_watched(logs, dsn):
    with pytest.raises(fastclick.UsageError, match="pipe"):
        fastclick.watch("-", dsn)
    with pytest.raises(fastclick.UsageError, match="--reload"):
        fastclick.watch(logs, dsn, reload=True)
    with pytest.raises(fastclick.LoadError, match="connection"):
        fastclick.watch(logs, f"host={logs}")
