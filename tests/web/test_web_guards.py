"""Who may ask, and what may be asked for."""

import os

import httpx
import pytest
from web_site import click

from fastclick.errors import InputError, UsageError
from fastclick.web import api, folders, pages, tus


def test_nothing_answers_without_the_token_or_to_another_site(start_site):
    site = start_site("--allow-host", "logs.example", token="")
    assert site.url.startswith("http://127.0.0.1:") and len(site.token) >= 32
    with httpx.Client(base_url=site.url, trust_env=False) as visitor:
        for route in [*api.router.routes, *tus.router.routes, *pages.router.routes]:
            (method,) = route.methods
            expected = 200 if route.path == "/login" else 401 if route.path.startswith("/api/") else 303
            for headers in {}, {"Authorization": "Bearer wrong"}:
                assert visitor.request(method, route.path, headers=headers).status_code == expected, route.path

        signed_in = visitor.post("/api/session", headers=site.api.headers)
        cookie = signed_in.headers["Set-Cookie"]
        assert "HttpOnly" in cookie and "SameSite=strict" in cookie and site.token not in cookie
        home = visitor.get("/")
        assert home.status_code == 200 and "default-src 'none'" in home.headers["Content-Security-Policy"]
        new = {"name": "a", "source": "a.log"}
        for headers in {}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}:
            assert visitor.post("/api/imports", json=new, headers=headers).status_code == 403
        assert visitor.post("/api/imports", json=new, headers={"Origin": site.url}).status_code == 201
        assert visitor.post("/api/session", headers={"Origin": site.url}).status_code == 401

        ((name, value),) = visitor.cookies.items()
        visitor.cookies.clear()
        assert visitor.get("/api/runs", headers={"Cookie": f"{name}=9{value}"}).status_code == 401

    for host, status in {"other.example": 421, "localhost:x": 421, "LOGS.example:80": 200, "[::1]:80": 200}.items():
        assert site.api.get("/api/runs", headers={"Host": host}).status_code == status, host
    assert site.api.post("/api/imports", content=b" " * 70_000).status_code == 413


def test_the_page_chooses_only_among_what_was_offered(start_site, db, tmp_path):
    (job := tmp_path / "ids.yaml").write_text("outputs: [{name: ids, columns: {id: id}}]")
    site = start_site("--job", job)
    for change, why in [
        ({"dsn": "dbname=other"}, "dsn"),
        ({"job": str(job)}, "not offered"),
        ({"table": "fastclick.tasks"}, "belongs to fastclick"),
        ({"table": "a; b"}, "not a table name"),
        ({"source": str(tmp_path)}, "outside the folders"),
        ({"schedule": "often"}, "crontab"),
        ({"schedule": "0 0 30 2 *"}, "crontab"),
        ({"name": " "}, "name"),
        ({"name": "a\0"}, "name"),
    ]:
        reply = site.api.post("/api/imports", json={"name": "a", "source": "a.log", **change})
        assert (reply.status_code, why in reply.json()["error"]) == (400, True), reply.text
    assert site.begin(b"x", job=str(job)).status_code == 400

    saved = site.save("a", "*.log", job="ids.yaml")
    assert site.api.post("/api/imports", json={"name": "a", "source": "b"}).status_code == 409
    (site.folder / "a.log").write_bytes(click(1))
    assert site.ended(site.run(saved))["status"] == "ok"
    (tmp_path / "private").write_bytes(click(2))
    (site.folder / "b.log").symlink_to(tmp_path / "private")
    assert "a link leads outside" in site.ended(site.run(saved))["message"]
    assert db.execute("select count(*) from ids").fetchone() == (1,)

    for path in "/imports/7", "/api/runs/7", "/api/tasks/7", "/results/clicks?table=ids", "/nowhere":
        assert site.api.get(path).status_code == 404, path
    assert site.api.delete(f"/api/imports/{saved}").status_code == 204
    assert site.api.get("/api/imports").json() == []


@pytest.fixture
def allowed(tmp_path):
    for folder in "logs", "logs-old":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.log").write_text(folder)
    return tmp_path.resolve() / "logs"


@pytest.mark.parametrize(
    "source",
    ["../logs-old/a.log", "{logs}-old", "{logs}*/a.log", "*/../../logs-old/*", "s3://bucket/a", "out", "out/*"],
)
def test_a_source_outside_the_folders_is_refused(allowed, source):
    (allowed / "out").symlink_to(f"{allowed}-old")
    with pytest.raises(UsageError, match="outside the folders"):
        folders.check_source(source.format(logs=allowed), [allowed])


@pytest.mark.parametrize("source", ["*", "*/a.log", "**/*.log"])
def test_a_glob_does_not_follow_a_link_out(allowed, source):
    (allowed / "out").symlink_to(f"{allowed}-old")
    with pytest.raises(InputError, match=r"a link leads outside .*/logs/out$"):
        folders.find(source, [allowed])


def test_a_file_is_judged_again_when_it_is_opened(allowed):
    (allowed / "current").symlink_to("a.log")
    (found,) = folders.find("current", [allowed])
    with found.open() as reader:
        assert bytes(reader.peek(10)) == b"logs"
    (allowed / "current").unlink()
    (allowed / "current").symlink_to("../logs-old/a.log")
    with pytest.raises(InputError, match="a link leads outside"):
        found.open()


def test_a_pipe_is_no_source(allowed):
    os.mkfifo(allowed / "pipe")
    with pytest.raises(UsageError, match="not a regular file"):
        folders.find("pipe", [allowed])


def test_mistakes_at_start_up_are_named(cli, tmp_path):
    flags = ("serve", "--port", 0, "--uploads", tmp_path / "uploads")
    assert "16 or more" in cli(*flags, env={"FASTCLICK_TOKEN": "short"}, exit=2).stderr
    assert "500MB" in cli(*flags, "--max-disk", "plenty", exit=2).stderr
