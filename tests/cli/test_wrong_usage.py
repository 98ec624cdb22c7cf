"""Mistakes get a message that names them and the right exit code; so do closed pipes, full disks and Ctrl-C."""

import io
import json
import os
import pickle
import signal
from datetime import UTC

import pytest

import fastclick
from fastclick.generate import clicks

NOWHERE = "host=/nonexistent"


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "clicks.ndjson"
    path.write_bytes(b"".join(clicks(3000)))
    return path


@pytest.mark.parametrize(
    "option",
    [
        {"table": ""},
        {"cluster": ""},
        {"timezone": UTC},
        {"map": "a=b"},
        {"map": {"country": ""}},
        {"set": {"a": 1}},
        {"where": {"country": "NO"}},
        {"key": "a,"},
        {"on_conflict": "merge"},
        {"partition_by": "year"},
        {"workers": "2"},
        {"workers": 0},
        {"max_rate": float("inf")},
        {"max_rejects": 0.5},
        {"dry_run": "no"},
        {"allow_duplicates": True},
        {"closed_after": "5m"},
    ],
    ids=str,
)
def test_a_wrong_option_is_named_before_any_connection(log, option):
    with pytest.raises(fastclick.UsageError, match="--" + next(iter(option)).replace("_", "-")):
        fastclick.load(log, NOWHERE, **option)


@pytest.mark.parametrize("function", ["load", "read", "watch"])
def test_what_is_no_source(function):
    for source in (None, 5, b"a.log", io.StringIO("a.log"), [{"id": 1}]):
        with pytest.raises(fastclick.UsageError, match="a source is a path"):
            getattr(fastclick, function)(source)
    with pytest.raises(fastclick.FastclickError, match="empty"):
        getattr(fastclick, function)([])


@pytest.mark.parametrize("function", ["load", "watch"])
def test_what_is_no_server(log, function):
    for server in ({"dsn": 5}, {"dsn": NOWHERE, "local": True}):
        with pytest.raises(fastclick.UsageError, match="--dsn"):
            getattr(fastclick, function)(log, **server)


@pytest.mark.parametrize("variable", ["FASTCLICK_SPAN_BYTES", "FASTCLICK_RETRY_SECONDS"])
def test_a_setting_that_is_no_number(log, dsn, monkeypatch, variable):
    monkeypatch.setenv(variable, "5m")
    with pytest.raises(fastclick.UsageError, match=variable):
        fastclick.load(log, dsn)


def test_read_refuses_what_it_would_ignore(log):
    with pytest.raises(fastclick.UsageError, match="--workers is not an option of read"):
        fastclick.read(log, workers=2)


def test_a_name_that_no_file_can_have():
    with pytest.raises(fastclick.UsageError, match="NUL"):
        fastclick.read("a\0")


def test_a_failure_keeps_its_report_between_processes(log):
    with pytest.raises(fastclick.LoadError) as raised:
        fastclick.load(log, NOWHERE)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (str(copy), copy.report) == (str(raised.value), raised.value.report)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("load a --set a=1 --set a=2", "two values"),
        ("query --job crawl --from 0001-01-01T00:00+10:00", "offset"),
        ("rejects --overwrite", "--retry"),
        (f"rejects --limit {2**70}", "--limit"),
    ],
)
def test_wrong_flags(cli, command, message):
    assert message in cli(*command.split(), exit=2).stderr


def test_no_server_is_one_line_with_no_password(cli, log, tmp_path):
    (line,) = cli("load", log, "--dsn", f"host={tmp_path} password=hunter2", exit=1).stderr.splitlines()
    assert line.startswith("error: ") and "hunter2" not in line


def test_a_conversion_that_cannot_start_reports_and_leaves_nothing(cli, tmp_path):
    result = cli("convert", "missing", "-o", "a.csv", "--rejects", "bad.ndjson", "--json", exit=1)
    assert json.loads(result.stdout)["error"] == "no file matches missing"
    assert not list(tmp_path.iterdir())


def ended(process):
    error = process.communicate(timeout=60)[1] or b""
    return process.returncode, error.decode()


@pytest.fixture
def unread_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.parametrize("command", ["generate -o -", "convert clicks.ndjson -o -", "job crawl"])
def test_a_closed_pipe_is_no_error(cli, log, unread_pipe, command):
    assert ended(cli.start(*command.split(), stdout=unread_pipe)) == (0, "")


def test_closed_pipes_change_neither_a_load_nor_its_exit_code(cli, db, log, unread_pipe):
    log.write_bytes(log.read_bytes() + b"{oops}\n")
    assert ended(cli.start("load", log, "--json", stdout=unread_pipe, stderr=unread_pipe))[0] == 3
    assert db.execute("SELECT count(*) FROM affiliate_clicks").fetchone() == (3000,)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("command", ["generate", "job crawl"])
def test_a_full_disk(cli, command):
    with open("/dev/full", "wb") as full:
        code, error = ended(cli.start(*command.split(), stdout=full))
    assert code == 1 and error.startswith("error: ") and error.endswith("No space left on device\n")


def test_an_interrupted_conversion_reports_and_leaves_nothing(cli, log, tmp_path):
    process = cli.start("convert", "-", "-o", "a.csv", "--json")
    process.stdin.write(log.read_bytes())  # more than a pipe holds, so it is reading by now
    process.stdin.flush()
    process.send_signal(signal.SIGINT)
    report = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, report["status"], report["error"]) == (1, "failed", "interrupted")
    assert list(tmp_path.iterdir()) == [log]
