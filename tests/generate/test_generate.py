import csv
import io
import ipaddress
import json
import re
from datetime import datetime
from xml.etree import ElementTree

import pytest

from fastclick.generate import access_log, clicks
from fastclick.generate.draw import CHUNK_ROWS

COMBINED = re.compile(r'(\S+) - - \[(.+?)\] "\w+ ([^?\s]+)\S* HTTP/\d\.\d" \d{3} (?:\d+|-) "[^"]+" "([^"]+)"')


def records(rows, **options):
    return [json.loads(line, parse_float=str, parse_int=str) for line in b"".join(clicks(rows, **options)).splitlines()]


def ids(rows, **options):
    return [record["id"] for record in records(rows, **options)]


def hits(rows, **options):
    return [COMBINED.fullmatch(line).groups() for line in b"".join(access_log(rows, **options)).decode().splitlines()]


@pytest.mark.parametrize("rows", [0, 1, CHUNK_ROWS + 1])
def test_every_format_holds_the_same_clicks(rows):
    expected = records(rows)
    text = {format: b"".join(clicks(rows, format)).decode() for format in ("json", "csv", "xml")}
    assert len(expected) == rows
    assert json.loads(text["json"], parse_float=str, parse_int=str) == expected
    assert list(csv.DictReader(io.StringIO(text["csv"]))) == expected
    assert [element.attrib for element in ElementTree.fromstring(text["xml"])] == expected


def test_the_seed_decides_all_but_the_ids():
    assert records(50, seed=1) == records(50, seed=1) != records(50, seed=2)
    assert ids(50, seed=1) == ids(50, seed=2)


@pytest.mark.parametrize("random_ids", [False, True])
def test_ids_are_distinct_and_go_on_from_start(random_ids):
    whole = ids(2000, random_ids=random_ids)
    assert len(set(whole)) == 2000 and {len(id) for id in whole} == {32}
    assert (whole == sorted(whole)) != random_ids
    assert ids(500, start=1500, random_ids=random_ids) == whole[1500:]


def test_repeats_reach_earlier_files_too():
    stored, later = set(ids(4000)), ids(4000, start=4000, repeats=0.25)
    assert 2850 < len(set(later) - stored) < 3150
    assert set(later) & stored
    assert len(set(ids(10, repeats=1))) == 1


def test_access_logs_are_in_time_order_with_the_chosen_variety():
    clients, times, paths, agents = zip(*hits(CHUNK_ROWS + 500, paths=40, agents=30), strict=True)
    moments = [datetime.strptime(time, "%d/%b/%Y:%H:%M:%S %z") for time in dict.fromkeys(times)]
    assert moments == sorted(moments) and list(times) == sorted(times)
    assert (len(set(paths)), len(set(agents))) == (40, 30)
    assert {ipaddress.ip_address(client).version for client in clients} == {4, 6}


def test_distinct_urls():
    assert len({path for _, _, path, _ in hits(3000, distinct_urls=True)}) == 3000


def test_the_command_takes_the_format_from_the_name(cli, tmp_path):
    cli("generate", "-n", 3, "-o", "a.xml")
    assert len(ElementTree.parse(tmp_path / "a.xml").getroot()) == 3
    assert "--format" in cli("generate", "-o", "a.txt", exit=2).stderr
    assert "cannot write" in cli("generate", "-o", "missing/a.csv", exit=1).stderr


def test_a_closed_pipe_ends_the_command_quietly(cli):
    with cli.start("generate") as process:
        assert json.loads(process.stdout.readline())["id"]
        process.stdout.close()
        assert process.stderr.read() == b""
