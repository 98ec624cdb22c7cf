"""Paths, `each` and the rest mean the same in JSON and XML."""

import json

import pytest
from blockwise import pick, read, read_every_way, select

from fastclick import formats

JSON = json.dumps(
    {
        "id": "1",
        "Label Info": {"name": "Svek", "catno": "SK1"},
        "genre": ["House", "Dub"],
        "tracklist": {
            "track": [
                {"title": "A", "artist": {"id": "7"}},
                {"title": "B", "sub": {"track": [{"title": "B1", "artist": {"id": "8"}}]}},
            ]
        },
    }
)
XML = """<release id="1"><label-info name="Svek"><catno>SK1</catno></label-info><genre>House</genre><genre>Dub</genre>
<tracklist><track><title>A</title><artist id="7"/></track>
<track><title>B</title><sub><track><title>B1</title><artist><id>8</id></artist></track></sub></track></tracklist>
</release>"""
both = pytest.mark.parametrize("text", [JSON, XML], ids=["json", "xml"])


@both
@pytest.mark.parametrize(
    "path, value",
    [
        ("ID", "1"),
        ("/id", "1"),
        ("./id", "1"),
        ("label_info/name", "Svek"),
        ("genre/2", "Dub"),
        ("genre/3", None),
        ("id/1", "1"),
        ("tracklist/track/2/title", "B"),
        ("tracklist/track/title", "A"),
        ("//catno", "SK1"),
        ("tracklist//sub//id", "8"),
        ("label_info/missing", None),
        ("id/deeper", None),
    ],
)
def test_path(text, path, value):
    assert read(text, select(path)).rows == [[(value,)]]


@both
def test_many_selections_in_one_pass(text):
    result = read_every_way(
        text + "\n" + text,
        select("/id", "$index", "title", each="tracklist/track"),
        select("id", each="//artist"),
        select(".", "$index", each="genre"),
        select("title", each="nothing"),
        select(pick("tracklist/track/title", type="text[]"), pick("genre", type="text[]")),
    )
    assert result.rows == [
        [("1", "1", "A"), ("1", "2", "B")] * 2,
        [("7",), ("8",)] * 2,
        [("House", "1"), ("Dub", "2")] * 2,
        [],
        [(["A", "B"], ["House", "Dub"])] * 2,
    ]
    assert {formats.field_key(name) for name in result.unused} == {"labelinfo"}


@both
def test_each_at_any_depth(text):
    assert read(text, select("title", each="tracklist//track")).rows == [[("A",), ("B",), ("B1",)]]


@both
def test_the_rest_keeps_what_is_left_of_an_object(text):
    kept = pick("id", consumes=False)
    (rest,) = read(text, select(kept, "label_info/name", "genre/1", "genre/2", "tracklist", rest=True)).objects()
    assert list(rest.values()) == ["1", {"catno": "SK1"}]


@both
def test_the_rest_of_an_item(text):
    result = read(text, select("title", "sub", each="tracklist/track", rest=True))
    assert result.objects() == [{"artist": {"id": "7"}}, None]


def test_the_first_path_with_a_value_wins_and_the_other_stays():
    text = '{"a":"","b":"2"}\n{"a":"1","b":"2"}\n{"a":null}\n{"a":"","b":""}'
    result = read(text, select(pick("a", "b"), rest=True), select("a"))
    assert result.rows[0] == [("2", None), ("1", '{"b":"2"}'), (None, None), (None, None)]
    assert result.rows[1] == [("",), ("1",), (None,), ("",)]


def test_names_that_differ_only_in_spelling_lose_nothing():
    result = read('{"userId":1,"user_id":2,"ГОРОД":3,"km/h":4}', select("userId", "город", "km/h", rest=True))
    assert result.rows == [[("1", "3", "4", '{"user_id":2}')]]
    assert formats.field_key("Affiliate - I_D É") == "affiliateidé"


def test_faults_and_rescues():
    picks = pick("n", type="int"), pick("ip", type="inet", rescue=True), pick("k", exact=True)
    result = read_every_way('{"n":1}\n{"n":"x","ip":"unknown","z":1}\n{"k":"\\u0000"}', select(*picks, rest=True))
    assert {fault[:2] for fault in result.faults} == {(1, "n"), (2, "k")}
    assert result.objects() == [None, {"ip": "unknown", "z": 1}, None] and result.rescued == 1
