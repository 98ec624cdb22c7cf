"""Each thing that can happen to a file between loads."""

import bz2
import gzip
import json
import os

import psycopg
import pytest
from engine_logs import click, clicks, hit, hits

import fastclick
from fastclick.engine import survey
from fastclick.postgres import ledger
from fastclick.sources import signatures

PATHS = "select count(*), count(distinct path) from access_log"


def statuses(report):
    return [file.status for file in report.files]


def test_the_same_content_is_skipped_under_any_name(load, write, rows):
    content = hits(range(5000))
    copies = [write("a.log", content), write("b.log", content), write("c.bz2", bz2.compress(content))]
    assert statuses(load(*copies)) == ["loaded", "skipped", "skipped"]
    report = load(write("d.gz", gzip.compress(content)))
    assert (report.files[0].status, report.files[0].message) == ("skipped", "already loaded")
    assert rows(PATHS) == [(5000, 5000)]


def test_an_untouched_file_is_not_read(load, write, monkeypatch, tmp_path):
    load(write("a.log", hits(range(3))), write("copy.log", hits(range(3))))
    os.rename(tmp_path / "a.log", tmp_path / "a.log.1")
    monkeypatch.setattr(survey, "Surveyed", None)
    assert statuses(load(tmp_path / "a.log.1", tmp_path / "copy.log")) == ["skipped", "skipped"]


@pytest.mark.parametrize(("whole", "part"), [(100, 40), (9000, 5000)])
def test_an_older_copy_is_skipped(load, write, rows, whole, part):
    load(write("a.log", hits(range(whole))))
    assert statuses(load(write("old.log", hits(range(part))))) == ["skipped"]
    assert rows(PATHS) == [(whole, whole)]


def test_an_older_copy_that_cannot_be_verified_is_refused(load, write, rows):
    for count in (4000, 9000):
        load(path := write("a.log", hits(range(count))))
    path.unlink()
    report = load(write("as_once_loaded.log", hits(range(4000))), write("old.log", hits(range(5000))))
    assert statuses(report) == ["skipped", "failed"] and "cannot be verified" in report.failure
    assert rows(PATHS) == [(9000, 9000)]


def test_changed_rules_are_named(load, write, rows):
    path = write("a.ndjson", clicks(range(3), country="US"))
    load(path)
    assert load(path).files[0].message == "already loaded"
    for _ in range(2):
        assert "--reload" in load(path, map={"device_type": "country"}).files[0].message
    load(path, map={"device_type": "country"}, reload=True)
    assert rows("select distinct device_type from affiliate_clicks") == ["US"]


def test_another_encoding_does_not_make_a_new_file(load, write, rows):
    content = hits(range(3)).replace(b"curl", b"caf\xe9")
    load(write("a.log", content))
    assert statuses(load(write("b.log", content), encoding="cp1252")) == ["skipped"]
    assert "--encoding" in load(write("a.log", content + hit("/x")), encoding="cp1252").failure
    assert rows(PATHS) == [(3, 3)]


def test_history_is_kept_for_each_table_and_set(load, write, db, rows):
    db.execute("create table t (path text, server text); create table u (path text)")
    path = write("a.log", hits(range(2)))
    for _ in range(2):
        load(path, table="t", set={"server": "1"})
        load(path, table="public.t", set={"server": "2"})
        load(path, table="u")
    assert rows("select (select count(*) from t), (select count(*) from u)") == [(4, 2)]


@pytest.mark.parametrize("size", [300, 1 << 20])
def test_grown_then_rotated_and_gzipped(load, write, rows, span_bytes, size, tmp_path):
    span_bytes(size)
    load(write("logs/access.log", hits(range(100))))
    write("logs/access.log.1.gz", gzip.compress(hits(range(150))))
    write("logs/access.log", hits(range(150, 170)))
    report = load(tmp_path / "logs")
    assert [(file.status, file.records) for file in report.files] == [("resumed", 50), ("loaded", 20)]
    assert rows(PATHS) == [(170, 170)]


def test_an_older_copy_of_a_large_json_array(load, write):
    for name, count, status in ("a.json", 15_000, "loaded"), ("old.json", 12_000, "skipped"):
        content = json.dumps([{"n": n, "pad": "x" * 80} for n in range(count)])
        assert statuses(load(write(name, content), table="t")) == [status]


def test_a_json_array_that_grew(load, write, db, rows):
    db.execute("create table t (n int)")
    for count in (2, 5, 3):
        assert not load(write("a.json", json.dumps([{"n": n} for n in range(count)])), table="t").failure
    assert rows("select n from t order by 1") == [0, 1, 2, 3, 4]


def test_files_that_start_alike_are_different_files(load, write, db, rows):
    load(write("1.log", hit("/health") + hits(range(5))), write("2.log", hit("/health") + hits(range(5, 7))))
    assert rows(PATHS) == [(9, 8)]
    db.execute("create table t (a int, b int)")
    for row in ("1,2\n3,4\n", "5,6\n"):
        load(write("export.csv", "a,b\n" + row), table="t")
    assert rows("select a from t order by 1") == [1, 3, 5]


@pytest.mark.parametrize(("name", "count", "edit"), [("a.log", 9, 5), ("b.log", 3000, 2000)])
@pytest.mark.parametrize("replacement", [b"", hit("/edited"), hit("/edited") * 2])
def test_an_edited_file_is_refused_where_rows_would_double(load, write, rows, name, count, edit, replacement):
    load(write("a.log", hits(range(count))))
    report = load(write(name, hits(range(edit)) + replacement + hits(range(edit + 1, count))))
    assert "edited" in report.failure and "--allow-duplicates" in report.failure and "rebuild" in report.failure
    assert rows(PATHS) == [(count, count)]


def test_an_edited_file_merges_again(load, write, rows):
    load(write("a.ndjson", clicks(range(5))))
    assert statuses(load(write("a.ndjson", click(0) + click(1, country="US")))) == ["loaded"]
    assert rows("select count(*), count(country) from affiliate_clicks") == [(5, 1)]


def test_reload(load, write, rows):
    path = write("a.log", hits(range(3)))
    load(path)
    load(path, job="crawl")
    with pytest.raises(fastclick.UsageError, match="--allow-duplicates"):
        load(path, reload=True)
    with pytest.raises(fastclick.UsageError, match="rebuild"):
        load(path, job="crawl", reload=True, allow_duplicates=True)
    for times in (2, 3):
        load(path, write("copy.log", hits(range(3))), reload=True, allow_duplicates=True)
        assert statuses(load(path)) == ["skipped"] and rows(PATHS) == [(3 * times, 3)]


@pytest.mark.parametrize("job", ["access", "crawl"])
def test_a_last_line_cut_anywhere_is_read_again_whole(load, write, rows, db, job):
    def line(number):
        return f'192.0.2.1 - - [05/Mar/2024:10:00:00 +0000] "GET /{number} HTTP/1.1" 200 12345\n'.encode()

    table = "access_log" if job == "access" else "crawl_stats"
    for cut in (1, 3, 8, 30, 60):
        db.execute(f"drop table if exists {table}")
        load(write("a.log", (line(1) + line(2) + line(3))[:-cut]), job=job)
        report = load(write("a.log", line(1) + line(2) + line(3) + line(4)), job=job)
        assert (report.status, rows(f"select bytes from {table}")) == ("ok", [12345] * 4)
        assert rows("select count(*) from fastclick.rejects") == [0]


def test_the_last_record_waits_for_a_writer(load, rows, tmp_path, cli):
    with open(tmp_path / "a.log", "wb", buffering=0) as writer:
        writer.write(hits(range(3))[:-1])
        cli("load", "a.log")
        assert rows(PATHS) == [(2, 2)]
    cli("load", "a.log")
    assert rows(PATHS) == [(3, 3)]


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-6] + b"\0\0" + data[-4:]])
def test_nothing_of_a_damaged_archive_loads(load, write, rows, span_bytes, damage):
    span_bytes(50_000)
    whole = gzip.compress(hits(range(30_000)))
    report = load(write("a.gz", damage(whole)), write("b.log", hit("/b")))
    assert (report.status, statuses(report), rows(PATHS)) == ("failed", ["failed", "loaded"], [(1, 1)])
    load(write("a.gz", whole))
    assert rows(PATHS) == [(30_001, 30_001)]


def test_a_file_that_shrinks_during_the_load_is_an_error(load, write, span_bytes, rows):
    span_bytes(1 << 20)
    path = write("a.log", hits(range(200_000)))
    report = load(path, progress=lambda _: os.truncate(path, 100))
    assert statuses(report) == ["failed"]
    assert rows(PATHS) == [(report.records, report.records)] and report.rejected == 0


def test_identical_lines_are_separate_events(load, write, rows):
    load(write("a.log", hit("/") * 3))
    load(write("a.log", hit("/") * 5))
    assert rows(PATHS) == [(5, 1)]


@pytest.mark.parametrize(
    ("statement", "left"),
    [
        ("truncate access_log", 4),
        ("drop table access_log", 4),
        ("alter table access_log rename to old", 4),
        ("vacuum full access_log", 4),
        ("delete from access_log", 0),
        ("delete from access_log where path = '/p1'", 3),
        ("create table new as table access_log; drop table access_log; alter table new rename to access_log", 4),
    ],
)
def test_history_is_void_only_once_the_table_was_emptied_whole(load, write, db, rows, statement, left):
    path = write("a.log", hits(range(4)))
    load(path)
    db.execute(statement)
    load(path)
    assert rows(PATHS) == [(left, left)]


def test_an_empty_unlogged_table_keeps_its_history_until_a_crash(load, write, own_server):
    dsn, path = own_server.start(), write("a.log", hits(range(4)))
    with psycopg.connect(dsn) as db:
        db.execute("create unlogged table t (path text)")
    # Were it void whenever the table is empty, a load of several formats could start over for ever.
    filtered = write("filtered.log", hits([9]))
    for status in "loaded", "skipped":
        assert statuses(load(filtered, dsn=dsn, table="t", where="path=/none")) == [status]
    assert load(path, dsn=dsn, table="t").records == 4
    own_server.stop("immediate")
    assert load(path, dsn=own_server.start(), table="t").records == 4


def test_history_follows_a_renamed_table(load, write, db):
    path = write("a.log", hits(range(4)))
    load(path)
    db.execute("alter table access_log rename to first")
    assert statuses(load(path, table="first")) == ["skipped"]


def test_a_truncation_during_the_load_loses_nothing(load, write, db, rows, span_bytes):
    span_bytes(2000)
    done = []

    def truncate_once(progress):
        if progress.records > 100 and not done:
            done.append(db.execute("truncate access_log"))

    load(write("a.log", hits(range(1000))), progress=truncate_once)
    assert done and rows(PATHS) == [(1000, 1000)]


def test_each_table_of_a_job_has_its_own_history(load, write, db, rows):
    job = write("job.yaml", "outputs:\n- {name: one, columns: {path: path}}\n- {name: two, columns: {path: path}}\n")
    load(write("a.log", hits(range(3))), job=job)
    db.execute("truncate two")
    load(write("a.log", hits(range(5))), job=job)
    assert rows("select (select count(*) from one), (select count(*) from two)") == [(5, 5)]


def test_pipes_have_no_history(cli, db, rows):
    for _ in range(2):
        cli("load", "-", input=hits(range(3)))
    assert rows(PATHS) == [(6, 3)]


def test_a_pipe_that_appends_is_atomic(cli, db, rows):
    cli("load", "-", input=hit("/"))
    cli("load", "-", input=gzip.compress(hits(range(50_000)))[:-20], exit=1, env={"FASTCLICK_SPAN_BYTES": "50000"})
    assert rows(PATHS) == [(1, 1)]


def test_empty_files_are_no_error_and_make_no_table(load, write, rows):
    report = load(write("a.log", ""), write("b.csv", "id,timestamp,affiliate_id\n"))
    assert (report.status, report.records, rows("select count(*) from fastclick.targets")) == ("ok", 0, [0])


@pytest.mark.parametrize("birth_times", [True, False])
def test_another_file_with_the_size_time_and_inode_of_a_deleted_one(load, write, rows, monkeypatch, birth_times):
    if not birth_times:
        monkeypatch.setattr(signatures, "_birth_time", lambda status, file: "")
    # Whether an inode is used again is up to the file system.
    monkeypatch.setattr(signatures, "version_of", lambda status: "alike:")
    for number in range(3):
        load(path := write("a.log", hits([number])))
        path.unlink()
    assert rows(PATHS) == [(3, 3)]


def stopped_reload(load, monkeypatch, path):
    """Stops it when all its rows are in, and before it has said so."""
    with monkeypatch.context() as patch:
        patch.setattr(ledger, "end_reload", lambda *_: None)
        load(path, reload=True)


def test_a_stopped_reload_is_finished_once(load, write, monkeypatch):
    load(path := write("a.ndjson", clicks(range(3))))
    stopped_reload(load, monkeypatch, path)
    assert [load(path, reload=True).records for _ in range(2)] == [0, 3]


def test_a_stopped_reload_starts_again_under_other_rules(load, write, rows, monkeypatch):
    load(path := write("a.ndjson", clicks(range(3), country="US")))
    stopped_reload(load, monkeypatch, path)
    load(path, map={"device_type": "country"}, reload=True)
    assert rows("select distinct device_type from affiliate_clicks") == ["US"]


def test_files_with_one_first_record_are_not_all_compared(load, write, rows, monkeypatch):
    contents = [hit(0) + hits(range(100 * n + 1, 100 * n + 51)) for n in range(8)]
    load(*(write(f"{n}.log", content) for n, content in enumerate(contents)))
    found, find_entries = [], ledger.find_entries
    monkeypatch.setattr(ledger, "find_entries", lambda *given: found.append(find_entries(*given)) or found[-1])
    again = {
        "skipped": [contents[1], hit(0) + hits(range(201, 241)), hit(0) + hits(range(301, 303))],
        "resumed": [contents[2] + hit(999)],
        "loaded": [hit(0) + hits(range(1000, 1050))],
    }
    for status, copies in again.items():
        for number, content in enumerate(copies):
            assert statuses(load(write(f"{status}{number}.log", content))) == [status]
    assert len(found[-1]) == 1 and rows(PATHS) == [(9 * 51 + 1, 9 * 50 + 2)]
