import stat

import psycopg
import pytest

from fastclick.errors import DatabaseError
from fastclick.postgres.private import PrivateServer


def test_it_is_private_durable_and_utf8(server, db):
    names = ["listen_addresses", "fsync", "synchronous_commit", "full_page_writes", "server_encoding"]
    assert [db.execute(f"show {name}").fetchone()[0] for name in names] == ["", "on", "on", "on", "UTF8"]
    assert stat.S_IMODE(server.folder.stat().st_mode) == 0o700
    assert server.folder.stat().st_uid != 0


def test_rows_outlive_a_crash(own_server):
    assert not own_server.running
    with psycopg.connect(own_server.start()) as db:
        db.execute("create table kept as select 7 as n")
    assert own_server.start() == own_server.dsn
    own_server.stop("immediate")
    assert not own_server.running
    with psycopg.connect(PrivateServer(own_server.folder).start()) as db:
        assert db.execute("select n from kept").fetchall() == [(7,)]


def test_missing_programs_are_named(own_server):
    with pytest.raises(DatabaseError, match="/no/such/bin/initdb"):
        PrivateServer(own_server.folder, "/no/such/bin").start()
    assert own_server.version is None


def test_a_path_too_long_for_a_socket_is_refused(tmp_path):
    with pytest.raises(DatabaseError, match="FASTCLICK_HOME"):
        PrivateServer(tmp_path / ("x" * 100)).start()


def test_the_db_commands(own_server, cli):
    env = {"FASTCLICK_HOME": str(own_server.folder.parent)}
    assert cli("db", "status", exit=1, env=env).stdout == "not created\n"
    assert cli("db", "start", env=env).stdout.strip() == own_server.dsn
    assert own_server.dsn in cli("db", "status", env=env).stdout
    assert cli("db", "psql", "-XAt", "-c", "select 6 * 7", env=env).stdout == "42\n"
    cli("db", "stop", env=env)
    assert cli("db", "status", exit=1, env=env).stdout.startswith("stopped")


def test_the_demo_can_be_run_again(own_server, cli):
    for _ in range(2):
        result = cli("demo", "-n", 2000, env={"FASTCLICK_HOME": str(own_server.folder.parent)})
        assert "2,000 inserted" in result.stderr and result.stdout.count("aff_") == 5
