"""Making a window of time again from raw logs."""

import gzip
import json

import pytest
from engine_logs import hit

FIFTH = ("--from", "2024-03-05", "--to", "2024-03-06")
JOBS = {
    "access": (
        "access_log",
        "select extract(day from timestamp)::int, sum(bytes)::int from access_log group by 1 order by 1",
    ),
    "crawl": (
        "crawl_stats",
        "select extract(day from date)::int, sum(bytes)::int from crawl_stats group by 1 order by 1",
    ),
}


def on(day, size, hour=10):
    return hit("/", size, time=f"{day:02}/Mar/2024:{hour:02}:00:00 +0000")


@pytest.fixture(params=JOBS)
def job(request):
    return request.param


@pytest.fixture
def days(rows, job):
    return lambda: dict(rows(JOBS[job][1]))


def test_the_window_is_replaced_and_nothing_else(cli, load, write, db, days, job):
    one, two, three = write("1", on(4, 1) + on(5, 2)), write("2", on(5, 4) + on(6, 8)), write("3", on(6, 16, 12))
    load(one, two, three, job=job)
    db.execute(f"update {JOBS[job][0]} set bytes = 100 * bytes")
    before = days()
    assert str(two) in cli("rebuild", one, "--job", job, *FIFTH, exit=1).stderr and days() == before
    cli("rebuild", one, two, "--job", job, *FIFTH, "--dry-run")
    assert days() == before
    archived = write("archive/2.gz", gzip.compress(two.read_bytes()))
    report = json.loads(cli("rebuild", one, archived, two, "--job", job, *FIFTH, "--json").stdout)
    assert (report["records"], report["filtered"]) == (4, 2)
    load(one, two, three, job=job)
    assert days() == {4: 100, 5: 6, 6: 2400}


def test_records_that_were_never_loaded_are_loaded_once(cli, load, write, days, job):
    load(write("1", on(5, 1)), job=job)
    grown, new = write("1", on(5, 1) + on(5, 2) + on(6, 4)), write("2", on(5, 8) + on(7, 16))
    for _ in range(2):
        cli("rebuild", grown, new, "--job", job, *FIFTH)
        assert load(grown, new, job=job).records == 0 and days() == {5: 11, 6: 4, 7: 16}


@pytest.mark.parametrize("first", [1, 64])
def test_a_corrected_file_counts_for_the_one_at_its_path(cli, load, write, days, job, first):
    load(write("1", on(5, 1) + on(5, 2) + on(6, 4)), job=job)
    corrected = write("1", on(5, first) + on(5, 8) + on(6, 16))
    cli("rebuild", corrected, "--job", job, *FIFTH)
    assert load(corrected, job=job).status == "ok" and days() == {5: first + 8, 6: 4}
    cli("rebuild", corrected, "--job", job, "--from", "2024-03-06", "--to", "2024-03-07")
    assert days() == {5: first + 8, 6: 16}


def test_the_next_log_at_a_path_is_no_correction(cli, load, write, days, job):
    load(write("access.log", on(5, 1, 1) + on(5, 2, 11)), job=job)
    cli("rebuild", write("access.log", on(5, 4, 11) + on(6, 8)), "--job", job, *FIFTH, exit=1)
    assert days() == {5: 3}


def test_rows_from_a_pipe_are_not_given_up_unasked(cli, write, db, days, job):
    cli("load", "-", "--job", job, input=on(5, 1))
    assert "--drop-missing" in cli("rebuild", write("1", on(5, 2)), "--job", job, *FIFTH, exit=1).stderr
    cli("rebuild", "1", "--job", job, *FIFTH, "--drop-missing")
    cli("rebuild", "1", "--job", job, *FIFTH)
    assert days() == {5: 2}


def test_other_set_values_keep_their_rows(cli, load, write, db, rows):
    for project, size in [(None, 1), ("a", 2), ("b", 4)]:
        load(write(f"{project}.log", on(5, size)), job="crawl", set=project and {"project": project})
    db.execute("update crawl_stats set bytes = 0")
    cli("rebuild", "a.log", "--job", "crawl", "--set", "project=a", *FIFTH)
    cli("rebuild", "None.log", "--job", "crawl", *FIFTH)
    assert rows("select project, bytes from crawl_stats order by 1") == [("", 1), ("a", 2), ("b", 0)]


def test_a_reject_that_the_rebuild_loads_cannot_be_retried_too(cli, load, write, db, rows):
    db.execute("create table access_log (timestamp timestamptz, bytes int constraint small check (bytes < 5))")
    load(write("1", on(5, 1) + on(5, 8) + on(6, 16)))
    db.execute("alter table access_log drop constraint small")
    cli("rebuild", "1", *FIFTH)
    cli("rejects", "--retry")
    assert rows("select bytes from access_log order by 1") == [1, 8, 16]


def test_days_are_cut_in_the_jobs_zone(cli, load, write, rows, db):
    job = write("job.yaml", cli("job", "crawl").stdout.replace("zone: UTC", "zone: Asia/Tehran"))
    load(write("late", on(5, 1, 21)), write("noon", on(5, 2)), job=job)
    db.execute("update crawl_stats set bytes = 0")
    cli("rebuild", "noon", "--job", job, *FIFTH)
    assert rows("select bytes from crawl_stats order by date") == [2, 0]


def test_a_merging_table_is_not_rebuilt(cli, write, db):
    write("a", '{"id": 1, "timestamp": "2024-03-05T10:00:00Z", "affiliate_id": "a"}\n')
    assert "--reload" in cli("rebuild", "a", *FIFTH, exit=2).stderr


def test_an_older_copy_among_the_sources_hides_nothing_of_the_grown_file(cli, load, write, days, job):
    load(old := write("old", on(5, 1)), job=job)
    cli("rebuild", old, write("grown", on(5, 1) + on(5, 2)), "--job", job, *FIFTH)
    assert days() == {5: 3}
