"""`fastclick query`, and the questions that it shares with the page."""

import csv
import json
from datetime import date, datetime
from itertools import chain

import pytest
from web_site import BINGBOT, GOOGLEBOT, PERSON, click, hit

import fastclick
from fastclick.errors import UsageError
from fastclick.options import Options
from fastclick.postgres import rollups
from fastclick.web import charts, results


@pytest.fixture
def crawled(dsn, db, tmp_path):
    lines = [
        *4 * [hit(GOOGLEBOT, "/gone", 404, day=5, hour=23)],
        *2 * [hit(BINGBOT, "/it's", 404, day=6, hour=0)],
        hit(GOOGLEBOT, "/gone", 404, day=7),
        *8 * [hit(PERSON, "/", day=6, hour=5)],
    ]
    (log := tmp_path / "access.log").write_text("".join(lines))
    fastclick.load(log, dsn, job="crawl", set={"project": "=SUM(1)"})

    def ask(*by, **question):
        cube = rollups.find_cube(db, Options.of(job="crawl"))
        rows = chain.from_iterable(rollups.ask(db, cube, rollups.Question(by, **question)))
        return [(*(row[name] for name in by), row["hits"]) for row in rows]

    return ask


def test_the_command_prints_bars_csv_and_json(crawled, cli):
    question = "query --job crawl --by bot,url,date --where status=404 --from 2024-03-05 --to 2024-03-07"
    assert [line.split() for line in cli(*question.split()).stdout.splitlines()] == [
        ["bot", "url", "date", "hits", "bytes"],
        ["Googlebot", "/gone", "2024-03-05", "4", "400", "█" * 24],
        ["bingbot", "/it's", "2024-03-06", "2", "200", "█" * 12],
    ]
    assert json.loads(cli(*question.split(), "--json", "--limit", 1).stdout) == [
        {"bot": "Googlebot", "url": "/gone", "date": "2024-03-05", "hits": 4, "bytes": 400}
    ]
    assert list(csv.reader(cli("query", "--job", "crawl", "--by", "project,status", "--csv").stdout.splitlines())) == [
        ["project", "status", "hits", "bytes"],
        ["'=SUM(1)", "200", "8", "800"],
        ["'=SUM(1)", "404", "7", "700"],
    ]
    refused = cli("query", "--job", "crawl", "--by", "bots", "--json", exit=2)
    assert (refused.stdout, "did you mean 'bot'" in refused.stderr) == ("", True)


def test_conditions_windows_and_order(crawled):
    assert crawled() == [(15,)]
    assert crawled(where={"bot": None}) == [(7,)]
    assert crawled(where={"bot": ["", "bingbot"], "url": ["/it's"]}) == [(2,)]
    assert crawled("hour") == [(0, 2), (5, 8), (10, 1), (23, 4)]
    assert crawled("status", sort="status") == [(200, 8), (404, 7)]
    assert crawled(start=datetime(2024, 3, 5, 23), end=datetime.fromisoformat("2024-03-06T06:00+01:00")) == [(6,)]
    assert crawled("bot", start=datetime(2025, 1, 1)) == []
    for mistake, why in [({"where": {"status": ["gone"]}}, "does not fit"), ({"sort": "bot"}, "no column to sort by")]:
        with pytest.raises(UsageError, match=why):
            crawled(**mistake)


def test_days_are_cut_in_the_zone_of_the_job(dsn, db, tmp_path):
    (job := tmp_path / "job.yaml").write_text(
        "zone: Asia/Tokyo\noutputs:\n- {name: hourly, key: at, time: at, rest: drop, columns:"
        " {at: {from: timestamp, apply: {truncate_time: hour}}, n: {combine: count}}}"
    )
    (log := tmp_path / "a.log").write_text(hit(PERSON, "/", hour=14) + 2 * hit(PERSON, "/", hour=15))
    fastclick.load(log, dsn, job=job)
    cube = rollups.find_cube(db, Options.of(job=job))
    assert list(rollups.ask(db, cube, rollups.Question(["date"]))) == [
        [{"date": date(2024, 3, 5), "n": 1}, {"date": date(2024, 3, 6), "n": 2}]
    ]


def test_sums_of_money_stay_exact(dsn, cli, tmp_path):
    (job := tmp_path / "job.yaml").write_text(
        "outputs:\n- {name: paid, key: affiliate_id, rest: drop,"
        " columns: {value: {type: 'numeric(30,8)', combine: sum}}}"
    )
    (log := tmp_path / "a").write_bytes(click(1, value="12345678901234567.1") + click(2, affiliate_id="b", value=0))
    fastclick.load(log, dsn, job=job)
    question = ("query", "--job", job, "--by", "affiliate_id")
    assert cli(*question, "--csv").stdout.splitlines()[1:] == ['"a","12345678901234567.10000000"', '"b","0.00000000"']
    assert cli(*question).stdout.splitlines()[2] == "b" + "0.00000000".rjust(44)


def test_results_open_on_the_latest_days_despite_a_wrong_clock(dsn, db, tmp_path):
    db.execute("create table own (click_id text, timestamp timestamp, affiliate_id int, campaign_id text)")
    (log := tmp_path / "a").write_bytes(click(1, affiliate_id=7) + click(2, affiliate_id=7, timestamp="2999-01-01"))
    fastclick.load(log, dsn, table="own")
    assert results.tables_for(db, "clicks") == ["public.own"]
    part = results.slice_of(db, "clicks", "own", None, None, {"affiliate_id": "7"})
    assert (part.first, part.last) == (date(2024, 2, 5), date(2024, 3, 5))
    assert results.clicks(part)["total"] == {"clicks": 1, "conversions": 0, "value": 0}
    with pytest.raises(UsageError, match="1 to 366 days"):
        results.slice_of(db, "clicks", "own", date(2020, 1, 1), None, {})


def test_a_refund_hangs_below_the_zero_line():
    chart = charts.bar_chart([{"value": 30}, {"value": -10}], ["value"])
    assert chart.ticks == [(-10, 100), (0, 75), (10, 50), (20, 25), (30, 0)]
    assert [bar.blocks for bar in chart.bars] == [[("value", 0, 75)], [("value", 75, 25)]]
