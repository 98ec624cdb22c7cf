"""Text, JSON, and the types that are written as words."""

import ipaddress
import json
import random
from dataclasses import replace

import pyarrow as pa
import pytest
from value_helpers import REFUSED, converted, differences, mutations, one, ours

from fastclick.types import ColumnType, array_of

PIECES = [
    bytes([byte]) for byte in b'\0a"\\\n\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5\xff'
]
PIECES += ["é".encode(), "€".encode(), "😀".encode(), b"plain text here"]


def dirty_texts(count=20_000):
    rng = random.Random(1)
    return [b"".join(rng.choices(PIECES, k=rng.randint(0, 8))) for _ in range(count)]


def scrub(data):
    return data.decode(errors="replace").replace("\0", "")


def test_scrubbing_matches_python():
    texts = dirty_texts()
    result = converted(pa.array(texts), "text")
    assert result.columns[0].to_pylist() == [scrub(text) for text in texts]
    assert result.scrubbed == sum(scrub(text).encode() != text for text in texts)


def test_text_within_json_is_scrubbed_alike():
    texts = dirty_texts(5000)
    lists = pa.ListArray.from_arrays(list(range(len(texts) + 1)), pa.array(texts).view(pa.utf8()))
    result = converted(lists, "jsonb")
    assert [json.loads(text) for text in result.columns[0].to_pylist()] == [[scrub(text)] for text in texts]
    assert result.scrubbed == sum(scrub(text).encode() != text for text in texts)


def test_a_key_is_never_scrubbed():
    result = converted(["a\0", "é\ufffd", "\ud800"], "text", exact=True)
    assert result.columns[0].to_pylist() == [None, "é\ufffd", None]
    assert ([fault.row for fault in result.faults], result.scrubbed) == ([0, 2], 0)


def test_a_rescued_value_is_no_fault():
    result = converted(["unknown", "10.0.0.1", None], "inet", rescue=True)
    assert (result.columns[0].to_pylist(), result.faults, result.rescued) == ([None, "10.0.0.1", None], [], 1)


def test_a_reason_holds_no_input():
    [fault] = converted(["1", "secret" * 100], "integer").faults
    assert fault[:3] == (1, "value", "not a valid integer")
    assert fault.excerpt.startswith("secret") and len(fault.excerpt) <= 80


@pytest.mark.parametrize("sql", ["text", "varchar", "varchar(3)", "char(3)", "char", "bpchar"])
def test_lengths_match_the_server(db, sql):
    rng = random.Random(2)
    texts = ["".join(rng.choices("a é😀\t ", k=rng.randint(0, 6))) for _ in range(500)]
    assert differences(db, [*texts, "x" * 1_000_000], sql) == []


def test_padding_does_not_tell_keys_apart():
    assert converted(["a", "a  ", "a     "], "char(3)").columns[0].to_pylist() == ["a"] * 3


WORDS = {
    "boolean": (["true", "FALSE", "t", "n", "yes", "on", "off", "of", "o", "1", "0", " y "], "tfyno01 e"),
    "uuid": (["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "{A0EEBC999C0B4EF8BB6D6BB9BD380A11}"], "-{}0aFg"),
    "bytea": (["\\x00ff 1A", "\\x", "a\\\\b\\000\\377é"], "\\x07 8g"),
    "json": (['{"a": [1, -0.5e+3, true, null], "b": {"c": "\\n\\u00e9"}}', '"x"', " 10 ", "[]"], '{}[]",:\\0e.- \n'),
    "jsonb": (['{"a": [1, false, "\\"\\/"], "a ": {}}', "null", "[[1.0],[]]"], '{}[]",:\\0e.- \t'),
    "text[]": (['{a,"b c",NULL,"null", d e ,"\\"",\\,}', "{}", '{""}'], '",\\ aN'),
    "numeric(4,1)[]": (['{1.25,"-3",NULL}', "{ 999.9 }"], "09.- "),
}


@pytest.mark.parametrize("sql", WORDS)
def test_words_match_the_server(db, sql):
    samples, alphabet = WORDS[sql]
    assert differences(db, samples + list(mutations(random.Random(3), samples, alphabet, 2000)), sql) == []


def test_escapes_that_jsonb_refuses_are_scrubbed(db):
    texts = ['{"a\\u0000": "\\ud800x\\udc00"}', '"\\ud83d\\ude00 \\\\u0000"', '"\\ud83d\\u0000\\ude00"']
    assert ours(db, texts, "jsonb") == ['{"a": "\ufffdx\ufffd"}', '"😀 \\\\u0000"', '"\ufffd\ufffd"']
    assert converted(texts, "jsonb").scrubbed == 2


def test_json_nests_to_a_limit():
    assert [fault.row for fault in converted(["[" * n + "]" * n for n in (512, 513, 10**6)], "json").faults] == [1, 2]


def random_addresses(rng):
    for _ in range(1500):
        yield ".".join(str(rng.choice([0, 9, 10, 99, 100, 199, 249, 255, 256, 260, 300, 999])) for _ in range(4))
        groups = b"".join(rng.choice([b"\0\0", b"\0\0", b"\xff\xff", b"\0\1", rng.randbytes(2)]) for _ in range(8))
        address = ipaddress.IPv6Address(groups)
        yield rng.choice([str(address), address.exploded.upper(), f"{address}/{rng.randint(0, 129)}"])


@pytest.mark.parametrize("sql", ["inet", "cidr"])
def test_addresses_match_the_server(db, sql):
    samples = ["192.0.2.1", "10.0.0.0/8", "1.2.3.4/32", "010.1.1.1", "::", "::1", "1::", "::ffff:1.2.3.4", "::1.2.3.4"]
    texts = [*samples, "1.2.3.4/33", "fe80::1%eth0", "1.2.3.4:80", "unknown", *random_addresses(random.Random(4))]
    assert differences(db, texts, sql) == []
    held = converted(texts, sql).columns[0].to_pylist()
    assert [text or REFUSED for text in held] == ours(db, texts, sql), "keys need the server's own spelling"


def test_damaged_addresses_are_refused_or_equal_the_servers(db):
    samples = ["192.0.2.1", "1.22.133.4/24", "2001:db8::7/64", "1:2:3:4:5:6:7:8", "::ffff:1.2.3.4"]
    texts = list(mutations(random.Random(5), samples, "019f:./é", 5000))
    assert [case for case in differences(db, texts, "inet") if REFUSED not in case] == []


def test_enums_and_their_arrays(db):
    db.execute("create type state as enum ('new', 'née', 'new one')")
    [oid] = db.execute("select 'state'::regtype::oid").fetchone()
    state = ColumnType("enum", "state", labels=("new", "née", "new one"), oid=oid)
    assert differences(db, ["new", "née", "new one", "New", "ne", "new "], state) == []
    assert differences(db, ['{new,"new one",NULL}', "{old}"], array_of(state)) == []
    assert one("new", replace(state, labels=())) == "not a label of state"


def test_json_arrays_become_arrays(db):
    texts = ['["a\\n", 1.50, true, null, {"b": 2}]', "[]", '["\\ud800"]', "[1,", "[[1]]", "{{a}}", "a"]
    expected = ['{"a\n",1.50,true,NULL,"{\\"b\\": 2}"}', "{}", "{\ufffd}", *[REFUSED] * 4]
    assert ours(db, texts, "text[]") == expected
    assert ours(db, ['[1, "2"]', '[null, 3, "x"]', "[4]"], "integer[]") == ["{1,2}", REFUSED, "{4}"]
    assert one('["a", [1]]', "jsonb[]") == ['"a"', "[1]"]


def test_other_types_travel_as_text():
    assert converted(["1 day\0", ""], "interval").columns[0].to_pylist() == ["1 day", None]
