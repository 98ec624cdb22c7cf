import gzip
import json
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import pytest
from buckets import serving
from prometheus_client.parser import text_string_to_metric_families
from unattended import hits, until
from werkzeug.wrappers import Request, Response

SECRET = "hunter" + "2"


def samples(text):
    families = text_string_to_metric_families(text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


@pytest.fixture
def sentry():
    """The DSN of a server on loopback, and the bodies that it has received."""
    bodies = []

    @Request.application
    def receive(request):
        bodies.append(request.get_data())
        if request.content_encoding:
            bodies[-1] = gzip.decompress(bodies[-1])
        return Response("{}")

    pytest.importorskip("sentry_sdk")
    with serving(receive) as url:
        yield url.replace("://", "://key@") + "/1", bodies


def test_json_lines_and_the_metrics_file(logs, tmp_path, cli, dsn):
    (logs / "a.log").write_bytes(hits(20) + b"junk\n")
    prom = tmp_path / "web.prom"
    flags = "--log-json", "--metrics-file", prom
    file, end = map(json.loads, cli("load", logs, *flags, exit=3).stderr.splitlines())
    assert (file["event"], file["path"], file["status"]) == ("file", f"{logs}/a.log", "loaded")
    assert (end["event"], end["level"], end["records"], end["rejected"]) == ("finished", "info", 21, 1)
    good = samples(prom.read_text())
    assert good["fastclick_last_run_records", "web", "written"] == 20
    assert good["fastclick_last_run_success", "web"] == 1

    for wrong, code in (["--dsn", f"host={logs}"], 1), (["--job", "nothing"], 2):
        (end,) = map(json.loads, cli("load", logs, *flags, *wrong, exit=code).stderr.splitlines())
        assert (end["event"], end["level"]) == ("run_failed", "error")
        bad, success = samples(prom.read_text()), ("fastclick_last_success_timestamp_seconds", "web")
        assert (bad["fastclick_last_run_success", "web"], bad[success]) == (0, good[success])


def test_the_endpoint_of_watch(logs, cli, dsn):
    (logs / "a.log").write_bytes(hits(20))
    with cli.start("watch", logs, "--metrics", "0", "--log-json") as process:
        try:
            url = json.loads(process.stderr.readline())["url"]
            assert url.startswith("http://127.0.0.1:")

            def scrape():
                with build_opener(ProxyHandler({})).open(url) as response:
                    return samples(response.read().decode())

            until(lambda: scrape()["fastclick_records_total", "written"] == 20)
            assert scrape()["fastclick_watched_files",] == 1
            process.terminate()
            events = [json.loads(line)["event"] for line in process.stderr]
        finally:
            process.kill()
    assert (events[0], events[-1]) == ("watching", "finished")


def test_sentry_learns_of_a_failure_but_not_what_was_read(logs, cli, dsn, sentry):
    url, bodies = sentry
    (logs / "a.log").write_bytes(f"{SECRET} {SECRET}\n".encode() * 20)
    flags = "--format", "combined", "--dsn", f"{dsn} password={SECRET}"
    assert SECRET in cli("load", logs, *flags, exit=1, env={"FASTCLICK_SENTRY_DSN": url}).stderr
    (body,) = bodies
    assert b"fastclick load: run failed" in body and b"a.log" in body and SECRET.encode() not in body


def test_sentry_gets_a_crash_without_variables_or_message(sentry):
    url, bodies = sentry
    program = """if True:
        import sys
        from fastclick.monitoring.sentry import reporting
        def crash(line):
            int(line)
        with reporting(sys.argv[1], "load"):
            crash(sys.stdin.read())
    """
    subprocess.run([sys.executable, "-c", program, url], input=SECRET, text=True, capture_output=True, timeout=60)
    (body,) = bodies
    assert b"ValueError" in body and b'"crash"' in body and SECRET.encode() not in body
