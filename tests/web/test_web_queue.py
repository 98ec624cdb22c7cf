"""The queue under crashes, schedules and long imports. A lock on a table stands in for a large import."""

import os
import signal
from contextlib import contextmanager

import psycopg
from web_site import GOOGLEBOT, click, eventually, hit

import fastclick
from fastclick.web import imports, queue, store
from fastclick.web.dispatcher import Dispatcher
from fastclick.web.settings import Settings


@contextmanager
def locked(dsn, table):
    with psycopg.connect(dsn) as holder:
        holder.execute(f"lock {table} in share mode")
        yield


def live_pid(db, other_than=()):
    """The process of a run that is going on."""
    query = "select pid from fastclick.run_states where state = 'running' and pid <> all (%s::int[])"
    return eventually(lambda: db.execute(query, [list(other_than)]).fetchone())[0]


def test_an_import_resumes_after_its_process_or_the_server_is_killed(start_site, cli, dsn, db):
    site = start_site()
    (log := site.folder / "access.log").write_text(hit(GOOGLEBOT, "/first"))
    fastclick.load(log, dsn)
    log.write_text(hit(GOOGLEBOT, "/first") + 500 * hit(GOOGLEBOT, "/more"))
    saved = site.save("access", "access.log")
    with locked(dsn, "access_log"):
        task = site.run(saved)
        assert site.run(saved) == task
        os.kill(first := live_pid(db), signal.SIGKILL)
        second = live_pid(db, [first])
        site.process.kill()
        eventually(lambda: not db.execute("select from fastclick.run_states where state = 'running'").rowcount)
        site = start_site()
        live_pid(db, [first, second])
        assert site.task(task)["status"] == "running"
        assert [run["status"] for run in site.api.get("/api/runs").json()] == ["running", *2 * ["interrupted"], "ok"]
        assert "already running" in cli("serve", "--port", 0, "--uploads", site.uploads, exit=1).stderr
    assert (site.ended(task)["status"], site.task(task)["records"]) == ("ok", 500)
    assert db.execute("select count(*) from access_log").fetchone() == (501,)


def test_a_schedule_runs_once_however_late_and_outlives_lost_connections(site, db):
    (site.folder / "a.ndjson").write_bytes(click(1))
    site.save("yearly", "a.ndjson", schedule="0 0 1 1 *")
    db.execute(
        "select pg_terminate_backend(pid) from pg_stat_activity"
        " where datname = current_database() and pid <> pg_backend_pid()"
    )
    db.execute("update fastclick.imports set next_at = now() - interval '3 years'")
    (task,) = eventually(lambda: site.api.get("/api/tasks").json())
    assert site.ended(task["id"])["records"] == 1
    assert db.execute(
        "select next_at > now(), (select count(*) from fastclick.tasks) from fastclick.imports"
    ).fetchone() == (True, 1)


def test_long_imports_make_way_and_can_be_stopped(dsn, db, tmp_path):
    settings = Settings(dsn, "", [], [tmp_path.resolve()], {}, tmp_path, 0, 0, slots=2)
    store.prepare(db)
    db.execute("create table held (click_id text primary key, timestamp timestamptz)")

    def run(name, table):
        (tmp_path / name).write_bytes(click(name))
        saved = imports.save(db, settings, imports.Import(name=name, source=name, table=table), None)
        return imports.run(db, saved["id"])["id"]

    def ended(task):
        return eventually(lambda: queue.get(db, task)["ended_at"]) and queue.get(db, task)["status"]

    with Dispatcher(settings, long_seconds=0.5):
        with locked(dsn, "held"):
            first, second = run("first", "held"), run("second", "held")
            live_pid(db, [live_pid(db)])
            assert ended(run("small", "free")) == "ok"
            assert [queue.get(db, task)["status"] for task in (first, second)] == ["running", "waiting"]
            queue.stop(db, "id", first)
            eventually(lambda: queue.get(db, second)["status"] == "running")
            interrupted = "select from fastclick.run_states where state = 'interrupted'"
            eventually(lambda: db.execute(interrupted).rowcount == 2)
        assert (ended(first), ended(second)) == ("stopped", "ok")
    assert db.execute("select click_id from held").fetchall() == [("second",)]


def test_a_task_that_keeps_crashing_fails(db):
    store.prepare(db)
    task = queue.add(db, "retry", "a", {"table": "a"})["id"]
    statuses = []
    for _ in range(queue.MOST_CRASHES):
        queue.note_crash(db, task, "by signal 9")
        statuses.append(queue.get(db, task)["status"])
    assert statuses == ["waiting", "waiting", "failed"]
