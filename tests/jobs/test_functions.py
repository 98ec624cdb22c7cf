import hashlib
import json
import random
import re
import socket
from urllib.parse import parse_qs

import crawleruseragents
import pyarrow as pa
import pytest

from fastclick import _core
from fastclick.jobs.bots import bot_name
from fastclick.jobs.jobfile import built_in_text

AGENTS = [agent for entry in crawleruseragents.CRAWLER_USER_AGENTS_DATA for agent in entry["instances"]]
GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"


def test_every_example_agent_is_a_bot_named_after_its_own_pattern_or_a_rival():
    for entry in crawleruseragents.CRAWLER_USER_AGENTS_DATA:
        for agent in entry["instances"]:
            name = bot_name(agent)
            assert name and not re.search(r"[\\\[\]|^$()]", name), agent
            own = bot_name(re.search(entry["pattern"], agent)[0])
            assert name == own or len(crawleruseragents.matching_crawlers(agent)) > 1, agent


def test_damaged_agents_are_bots_just_when_the_data_says_so():
    draw = random.Random(1)
    for agent in draw.sample(AGENTS, 500):
        cut = draw.randrange(len(agent))
        damaged = draw.choice([agent[:cut], "x" + agent[cut:], agent.lower()])
        assert bool(bot_name(damaged)) == crawleruseragents.is_crawler(damaged), damaged


@pytest.mark.parametrize(
    ("agent", "name"),
    [
        (GOOGLEBOT, "Googlebot"),
        ("Googlebot-Image/1.0", "Googlebot-Image"),
        (
            "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; GPTBot/1.2; +https://openai.com/gptbot)",
            "GPTBot",
        ),
        ("Mozilla/5.0 (compatible; ClaudeBot/1.0; +claudebot@anthropic.com)", "ClaudeBot"),
        ("Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)", "bingbot"),
        ("Mozilla/5.0 (compatible; YandexBot/3.0; +http://yandex.com/bots)", "YandexBot"),
        ("TelegramBot (like TwitterBot)", "TelegramBot"),
        ("curl/8.5.0", "curl"),
        ("Mozilla/5.0 (X11; Linux x86_64; rv:120.0) Gecko/20100101 Firefox/120.0", ""),
    ],
)
def test_bot_names(agent, name):
    assert bot_name(agent) == name


def test_bot_names_are_frozen():
    """They are stored in keys: a change splits a bot's history in two."""
    names = "\n".join(map(bot_name, AGENTS))
    assert hashlib.sha256(names.encode()).hexdigest()[:16] == "fd4b928107e903dc"


@pytest.mark.parametrize(
    ("url", "cleaned"),
    [
        ("/a?utm_source=x&b=1&gclid=2&c&_ga=3#top", "/a?b=1&c"),
        ("/a?utm_anything=x&fbclid", "/a"),
        ("/a?z=1&&a=%2F&si=2&gclid2=3&xutm_a=4", "/a?z=1&a=%2F&si=2&gclid2=3&xutm_a=4"),
        ("https://user@host.example:443/a/?b=http://c/", "/a/?b=http://c/"),
        ("http://host.example?a=1", "/?a=1"),
        ("//a/b#c?d", "//a/b"),
        ("/go/http://a/b", "/go/http://a/b"),
        ("/a?", "/a"),
        ("*", "*"),
        ("", ""),
        (None, None),
        ("/" + "é" * 2000, "/" + "é" * 1023),
        ("/?" + "a" * 3000, "/?" + "a" * 2046),
    ],
)
def test_clean_url_is_frozen(url, cleaned):
    assert _core.clean_urls(pa.array(["/first", url], pa.utf8())[1:]).to_pylist() == [cleaned]


def test_url_param_agrees_with_the_standard_library():
    draw = random.Random(1)
    queries = ["".join(draw.choices(["q", "q=", "&", "=", "%71", "%", "4", "+", "x"], k=8)) for _ in range(3000)]
    expected = [parse_qs(query, True).get("q", [None])[0] for query in queries]
    assert _core.url_parameter(pa.array([f"/?{query}" for query in queries]), "q").to_pylist() == expected


def test_the_memo_calls_once_per_value_and_survives_overflowing():
    calls = []
    memo = _core.Memo(lambda value: calls.append(value) or value[::-1] or None, pa.utf8())
    assert memo.map(pa.array(["ab", None, "", "ab"])).to_pylist() == ["ba", None, None, "ba"]
    assert calls == [b"ab", b""]
    many = [str(number) for number in range(150_000)]
    assert memo.map(pa.array(many)).to_pylist() == [text[::-1] for text in many]


@pytest.mark.parametrize(
    ("url", "events"),
    [
        ("lg.php?bannerid=12|13&zoneid=5%7C6&cb=1", [("12", "5", 0), ("13", "6", 0)]),
        ("lg.php?bannerid=12&amp;zoneid=5&loc=http://a/?b=1", [("12", "5", 0)]),
        ("lg.php?bannerid=12", [("12", None, 0)]),
        ("ck.php?oaparams=2__bannerid=12__zoneid=5__oadest=http://a/?x__bannerid=9&zoneid=9", [("12", "5", 1)]),
        ("ck.php?oaparams=3%2D%2D%2Dbannerid%3D12---zoneid=5", [("12", "5", 1)]),
        ("ck.php?oaparams=;bannerid=12;zoneid=5;maxdest=x", [("12", "5", 1)]),
        ("cl.php?bannerid=12&zoneid=5&sig=ab&dest=http://a/?x&bannerid=9&log=no", [("12", "5", 1)]),
        ("ck.php?ct=1&oaparams=2__bannerid=12__zoneid=5", []),
        ("ck.php?oaparams=2__bannerid=12__log=no", []),
        ("ck.php?oaparams=9_", []),
        ("ck.php?n=a1b2c3&cb=1", []),
        ("ajs.php?bannerid=12", []),
        ("blg.php?bannerid=12", []),
    ],
)
def test_ad_events(url, events):
    (found,) = _core.ad_events(pa.array([f"/www/delivery/{url}"])).to_pylist()
    assert [(event["banner_id"], event["zone_id"], event["clicks"]) for event in found] == events
    assert all(event["impressions"] == 1 - event["clicks"] for event in found)


def test_verified_bots_are_counted_apart_from_impostors(run, write, monkeypatch):
    hosts = {"192.0.2.1": "a.googlebot.com", "192.0.2.2": "a.googlebot.com", "192.0.2.3": "evilgooglebot.com"}
    asked = []

    def reverse(address):
        asked.append(address)
        if address not in hosts:
            raise socket.herror(2 if address == "192.0.2.5" else 1, "no answer")
        return hosts[address], [], [address]

    monkeypatch.setattr(socket, "gethostbyaddr", reverse)
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, port: [(0, 0, 0, "", ("192.0.2.1", 0))])
    ranges = write(
        "ranges.json", json.dumps({"at": "2024-03-05T10:00:00", "prefixes": [{"ipv4Prefix": "192.0.2.0/31"}]})
    )
    job = built_in_text("crawl").replace("apply: bot_name,", "apply: [bot_name, {verify_bot: client_ip}],")
    visits = [(n, GOOGLEBOT) for n in (1, 1, 2, 3, 4, 5)] + [
        (1, "GPTBot"),
        (9, "GPTBot"),
        (9, "curl/8"),
        (9, "Firefox"),
    ]
    text = "".join(
        f'192.0.2.{n} - - [05/Mar/2024:10:00:00 +0000] "GET / HTTP/1.1" 200 1 "-" "{a}"\n' for n, a in visits
    )
    table = run(text, f"{job}bots:\n  GPTBot: {{ranges: {ranges}}}\n").table
    assert dict(zip(table["bot"].to_pylist(), table["hits"].to_pylist(), strict=True)) == {
        "Googlebot": 2, "Googlebot (false)": 3, "Googlebot (unverified)": 1,
        "GPTBot": 1, "GPTBot (false)": 1, "curl": 1, "": 1,
    }  # fmt: skip
    assert len(asked) == 5
