"""The README and the manual are true: their examples run, their flags exist and their links lead somewhere."""

import gzip
import json
import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from fastclick import Report
from fastclick.cli import build_app
from fastclick.generate import access_log, clicks
from fastclick.monitoring.events import log

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These do not end, or need servers of their own. Other tests run them; here they are only parsed.
NOT_RUN = {"watch", "serve", "db", "--cluster"}

CLICKS, ACCESS = b"".join(clicks(20)), b"".join(access_log(20))
RELEASES = b"<releases><release id='1'><tracklist><track><title>A</title></track></tracklist></release></releases>"
REQUEST = '192.0.2.1 - - [{}/Mar/2024:10:00:00 +0000] "GET {} HTTP/1.1" 404 100 "-" "{}"\n'
CRAWL = 4 * REQUEST.format("05", "/gone", "Googlebot/2.1") + 2 * REQUEST.format("06", "/old", "bingbot/2.0")
FILES = {
    "clicks.ndjson": CLICKS,
    "clicks.ndjson.gz": gzip.compress(CLICKS),
    "clicks.csv": b"id,timestamp,affiliate_id\na,03/04/2024 10:00,7\n",
    "postbacks.csv": b"id,conversion_value\n%s,2.50\n" % json.loads(CLICKS.splitlines()[0])["id"].encode(),
    "mixed.csv": b"id,timestamp,affiliate_id\na,2024-04-03,7\nb,03.04.2024 10:00,7\n",
    "orders.csv": b"Order,Total\n1,2.50\n",
    "releases.xml.gz": gzip.compress(RELEASES),
    "dumps/releases.xml": RELEASES,
    "logs/clicks.ndjson": CLICKS,
    "access.log": ACCESS,
    "var/log/clicks/a.ndjson": CLICKS,
    "var/log/shop/a.ndjson": CLICKS,
    "var/log/nginx/access.log": CRAWL.encode(),
    "var/log/nginx/access.log.1": ACCESS,
    "archive/nginx/access.log.gz": gzip.compress(ACCESS),
    "s3/logs/2024/access.log": ACCESS,
    "s3/my-logs/AWSLogs/1/2024/03/05/a.log.gz": gzip.compress(ACCESS),
}
# What access.log holds, for each kind of format string.
LOG_LINES = {
    "apache": 'shop 192.0.2.1 - - [05/Mar/2024:10:00:00 +0000] "GET / HTTP/1.1" 200 5 120\n',
    "nginx": '2024-03-05T10:00:00+00:00|192.0.2.1|200|"GET / HTTP/1.1"|10.0.0.1:80\n',
    "goaccess": '05.03.2024 10:00:00 192.0.2.1 "GET / HTTP/1.1" 200 5\n',
}
# What a page takes as done already.
BEFORE = {
    **dict.fromkeys(("query.md", "retention.md"), "load var/log/nginx/access.log --job crawl"),
    "rebuild.md": "load var/log/nginx --job crawl --set project=shop",
    "rejects.md": "load mixed.csv --max-rejects 1",
}


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [text for language, text in found if language in languages]


def commands(page):
    lines = "".join(blocks(page, "sh", "console"))
    return [shlex.split(line, comments=True) for line in re.findall(r"^(?:\$ )?fastclick (.*)", lines, re.MULTILINE)]


def parse(words):
    group = get_command(build_app(words))
    group.commands[words[0]].make_context(words[0], words[1:])


@pytest.fixture
def run(dsn, tmp_path, monkeypatch, capfd):
    """Runs a command in this process, which spares its start, in a folder that stands in for / and for S3."""
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FASTCLICK_DSN", dsn)

    def run(words):
        words = [re.sub(r"^postgresql://.*", dsn, word).replace("s3://", "s3/").lstrip("/") for word in words]
        words = [word for word in words if word != "--local"]
        if NOT_RUN & set(words):
            return parse(words)
        saved = words[-1] if words[-2:-1] == [">"] else None
        for kind in LOG_LINES.keys() & {word.partition(":")[0] for word in words}:
            Path("access.log").write_text(LOG_LINES[kind])
        monkeypatch.setattr(log, "handlers", [])
        code = build_app(words)(words[:-2] if saved else words, standalone_mode=False)
        out, error = capfd.readouterr()
        assert code in (None, 3 if "--retry" in words else None), (words, error)  # a retry may fail again
        if saved:
            Path(saved).write_text(out)
        return out

    return run


# The examples of the built-in jobs bring their own input and results: see test_job_examples.py.
@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page) and page.name != "built-in-jobs.md"], ids=lambda page: page.name
)
def test_the_examples_run(page, run, dsn):
    if page.name in BEFORE:
        run(BEFORE[page.name].split())
    printed = [run(words) for words in commands(page)]
    for shown in blocks(page, "console"):
        assert shown.partition("\n")[2] in printed
    for code in blocks(page, "python"):
        exec(code.replace("dbname=shop", dsn), {})


def test_the_report_has_the_fields_shown():
    assert list(json.loads(blocks(ROOT / "docs/loading.md", "json")[0])) == list(Report().to_dict())


def test_the_manual_and_the_commands_have_the_same_flags():
    group = get_command(build_app([]))
    real = {tuple(each.opts) for command in group.commands.values() for each in command.params if "-" in each.opts[0]}
    written = {flag for page in PAGES for flag in re.findall(r"(?<![\w-])--?[a-z][a-z-]*", page.read_text())}
    assert [spellings for spellings in real if not written & set(spellings)] == []
    of_other_programs = {"--long", "--no-check", "--nworkers", "--nthreads", "--rm", "--user", "--rounds", "--seconds"}
    unknown = {flag for flag in written if flag.startswith("--")}.difference(*real) - of_other_programs
    assert unknown <= {"--help", "--only"}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    linked = set()
    for page in [*PAGES, ROOT / "bench/README.md"]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = (page.parent / path).resolve() if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {path}#{anchor}"
            if page == PAGES[0]:
                linked.add(target)
    assert linked >= set(PAGES[1:]), "the README lists every page"
