import json
import random
from contextlib import suppress
from itertools import product

import pytest
from blockwise import WHOLE, pick, read, read_as, read_every_way, select

from fastclick import formats
from fastclick.errors import InputError
from fastclick.options import Reading

KEYS = ["id", "a", "B", "user agent", "é", 'q"\\', "", "k" * 32, "k" * 33, "long" * 20, "\n"]
CHARACTERS = 'ab "\\/{}[],:\n\t\x01\x7fé€😀'


def random_value(rng, depth):
    match rng.randrange(8 if depth else 6):
        case 0:
            return rng.choice([None, True, False])
        case 1:
            return rng.choice([0, -1, 10**25, rng.random() * 10 ** rng.randint(-30, 30)])
        case 2:
            return "x" * rng.choice([0, 31, 32, 56, 57, 64, 200, 2100])
        case 6:
            return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
        case 7:
            return random_record(rng, depth - 1)
    return "".join(rng.choices(CHARACTERS, k=rng.randrange(20)))


def random_record(rng, depth=3):
    return {key: random_value(rng, depth) for key in rng.sample(KEYS, rng.randrange(6))}


LAYOUTS = {
    "lines": lambda records, dump: "".join(dump(record) + "\n" for record in records),
    "saved on Windows": lambda records, dump: "\ufeff" + "\r\n\r\n".join(map(dump, records)),
    "truncated in place": lambda records, dump: "\0" * 99 + "\n\0\0".join(map(dump, records)),
    "concatenated": lambda records, dump: "".join(map(dump, records)),
    "pretty": lambda records, dump: "\n".join(dump(record, indent=2) for record in records),
    "array": lambda records, dump: dump(records),
    "pretty array": lambda records, dump: dump(records, indent="\t"),
    "wrapped": lambda records, dump: dump({"meta": {"n": [1, "]"]}, "data": records, "next": 12}),
    "wrapped twice": lambda records, dump: dump({"took": 1, "hits": {"total": 2, "hits": records}}, indent=1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("seed", range(4))
def test_agrees_with_python(layout, seed):
    rng = random.Random(seed)
    records = [{"id": 0}, *(random_record(rng) for _ in range(30))]
    style = {"ensure_ascii": seed % 2, "separators": (",", ":") if seed < 2 else (" , ", " : ")}
    text = LAYOUTS[layout](records, lambda value, **more: json.dumps(value, **style, **more))
    result = read_every_way(text, select(rest=True), select(pick("a", type="jsonb"), rest=True))
    assert result.objects() == records and not result.malformed
    assert [json.loads(text) for text in result.texts] == records
    for record, (a, rest) in zip(records, result.rows[1], strict=True):
        assert json.loads(a or "null") == record.get("a")
        assert json.loads(rest or "{}") == {key: v for key, v in record.items() if key != "a" and v is not None}


def refuse_constant(name):
    raise ValueError(name)


@pytest.mark.parametrize("entered", [False, True])
def test_accepts_exactly_what_python_does(entered):
    rng = random.Random(5)
    pieces = [*'{}[],:"\\ 0-+.eE', "1", '"a"', '"a":', "true", "null", "fals", "\\u00e9", "\\u12", "NaN", "[1,2]"]
    values = ["".join(rng.choices(pieces, k=rng.randint(1, 5))) for _ in range(6000)]
    lines = [f'{{"v":[{value}]}}' for value in values]
    result = read("\n".join(lines), select("//a" if entered else "x"), format="ndjson")
    accepted = {text.decode() for record, text in enumerate(result.texts) if record not in result.malformed}
    for line in lines:
        try:
            json.loads(line, parse_constant=refuse_constant)
        except ValueError:
            assert line not in accepted
        else:
            assert line in accepted


GOOD = [b'{"id":1,"l":[{"x":1},{"x":2}]}', b'{"id":2}', b'{"id":3,"s":"]"}']
DAMAGED = [
    b'{"id": "x", oops',
    b'{"id":9,"v":tru,"l":[{"x":1},{"x":2}]}',
    b'{"id":9,"l":[{"x":1},{"x":01},{"x":3}]}',
    b'{"id":9,"s":"a"b","l":[{"x":1},{"x":2}]}',
    b'{"id":9,"s":"\\x22"}',
    b'{"id":9,"a":,"b":2}',
    b'{"id":9},"b":2}',
    b'{"id":9',
    b'{"id":9,"l":{"x":1},{"x":2}],"n":1}',
    b'{"id":9,"l":[[{"x":1},{"x":2}],"n":1}',
    b"12",
]


@pytest.mark.parametrize("bad", DAMAGED)
@pytest.mark.parametrize(
    "opening, separator, closing", [(b"", b"\n", b"\n"), (b"[", b",", b"]"), (b"[\n", b",\n", b"\n]")]
)
@pytest.mark.parametrize("position", [1, 3])
def test_a_malformed_record_is_rejected_alone(bad, opening, separator, closing, position):
    records = [*GOOD[:position], bad, *GOOD[position:]]
    result = read_every_way(opening + separator.join(records) + closing, select("id"))
    assert result.rows == [[("1",), ("2",), ("3",)]]
    assert len(result.malformed) == 1 and result.rejected()[0].startswith(bad)


def test_a_line_cut_anywhere_takes_no_other_with_it():
    whole = b'{"id":9,"s":"a\\u00e9","l":[{"x":-1.5e3},null],"o":{"t":true}}'
    for size in range(1, len(whole)):
        result = read(b"\n".join([GOOD[0], whole[:size], *GOOD[1:]]), select("id"), block=5)
        assert (result.rows, result.rejected()) == ([[("1",), ("2",), ("3",)]], [whole[:size]])


@pytest.mark.parametrize("as_array", [False, True])
def test_a_damaged_pretty_record_is_rejected_alone(as_array):
    records = [{"id": id, "v": f"<{id}>", "l": [{"id": 7}, {"id": 8}]} for id in range(3)]
    text = json.dumps(records, indent=2) if as_array else "\n".join(json.dumps(one, indent=2) for one in records)
    result = read_every_way(text.replace('"<1>"', "oops"), select("id"))
    assert (result.rows, list(result.malformed)) == ([[("0",), ("2",)]], [1])


@pytest.mark.parametrize("document", ['[{"id":1}, {"id":2}]', '{"n":12,"data":[{"id":1},{"id":2}],"more":false}'])
def test_a_cut_off_document_is_reported(document):
    record = "data" if "data" in document else "."
    for size in range(1, len(document)):
        result = read_every_way(document[:size], select("id"), format="json", record=record)
        assert len(result.malformed) == 1 and result.open_tail, document[:size]
        assert "cut off" in [*result.malformed.values()][0]
    assert not read(document).open_tail


def test_only_a_last_line_without_its_end_is_open():
    assert read('{"a":1}').open_tail and read('{"a":1}\n{"a').open_tail
    assert not read('{"a":1}\n').open_tail and not read('{"a":1}\njunk\n').open_tail


def test_the_last_duplicate_key_wins():
    text = '{"a":1,"a":2,"b":1,"b":null,"o":{"x":1,"x":2},"c":1,"c":2}'
    result = read_every_way(text, select("a", "o/x", rest=True), select("//x", "b"))
    assert result.rows[0][0][:2] == ("2", "2") and result.objects() == [{"c": 2}]
    assert result.rows[1] == [("2", None)]


def test_bad_bytes_are_scrubbed_and_control_bytes_kept():
    text = b'{"s":"a\xffb\\u0000\\ud83d","t":"a\tb\0","k\xff":1,"o":{"x":"\x01\\\\\xe2\x82"}}'
    result = read_every_way(text, select("s", "t", rest=True))
    assert result.rows[0][0][:2] == ("a\ufffdb\ufffd", "a\tb")
    assert result.objects() == [{"k\ufffd": 1, "o": {"x": "\x01\\\ufffd"}}] and result.scrubbed == 4


@pytest.mark.parametrize("path", ["x", "//x"])
def test_nesting_is_limited(path):
    def nested(levels):
        return '{"a":' + "[" * (levels - 1) + "]" * (levels - 1) + "}\n"

    result = read(nested(512) + nested(513) + nested(100_000) + '{"x":1}', select(path))
    assert result.rows == [[(None,), ("1",)]] and all("512" in reason for reason in result.malformed.values())


@pytest.mark.parametrize("ending, final", [(b"", False), (b'"}\n', True)])
def test_a_record_is_limited(ending, final):
    parser = formats.detect(b'{"a":1}', True, Reading()).parser(WHOLE)
    with pytest.raises(InputError, match="64 MiB"):
        parser.parse(b'{"a":"' + b"x" * (65 << 20) + ending, final)


def test_keys_that_are_data_are_forgotten_safely():
    records = [{"id": n, f"key{n}": n, f"other{n}": {f"k{n}": 1}} for n in range(12_000)]
    result = read("\n".join(map(json.dumps, records)), select(rest=True), select("//id"))
    assert result.objects() == records
    assert 1000 < len(read("\n".join(map(json.dumps, records)), select("id")).unused) < 5000


def test_a_record_can_be_read_again_alone():
    text = b'{"data":[{"id":1,"data":[{"id":5}]},{"id":2}]}'
    format = formats.detect(text, True, Reading())
    whole = read_as(format, text, WHOLE)
    for context, record, expected in zip(whole.contexts, whole.texts, whole.objects(), strict=True):
        alone = read_as(formats.detect(context + record, True, format.reading), context + record, WHOLE)
        assert (alone.objects(), alone.malformed) == ([expected], {})


def test_record_paths():
    pages = '{"Page":{"items":[{"id":1}]}}\n{"page":[{"items":{"id":2}},{"items":null}]}'
    assert read_every_way(pages, select("id"), record="page/items").rows == [[("1",), ("2",)]]
    with pytest.raises(InputError, match="nothing at the path 'page/item'"):
        read(pages, record="page/item")
    with pytest.raises(InputError, match="outside the records"):
        read('{"n": oops, "data": [{"id":1}]}', record="data")


def test_a_document_without_the_path_is_reported():
    result = read_every_way('{"data":[{"id":1}]}\n{"error":"slow down"}\n{"data":[{"id":2}]}', select("id"))
    assert (result.rows, list(result.malformed)) == ([[("1",), ("2",)]], [1])


@pytest.mark.parametrize(
    "text, cause",
    [
        ('{"a":NaN}', "NaN"),
        ('{"a":-Infinity}', "NaN"),
        ('{"a":[1,]}', "a comma before"),
        ('{"a":1,}', "a comma before"),
        ('{"a":"\\x22"}', "escape=json"),
        ("{'a': 1, 'b': 2}", "double quotes"),
    ],
)
def test_usual_mistakes_are_named(text, cause):
    assert cause in read(text + "\n").malformed[0]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("layout", ["[{}]", '{{"data":[{}],"n":1}}'])
def test_one_lost_byte_costs_no_other_record_and_invents_none(layout, indent):
    records = [{"id": id, "l": [{"id": 100}, {"id": 101}], "o": {"id": 102}, "n": 1} for id in range(4)]
    first, damaged, *others = (json.dumps(record, indent=indent) for record in records)
    for at in range(1, len(damaged)):
        text = layout.format(",".join([first, damaged[:at] + damaged[at + 1 :], *others]))
        result = read(text, select("id"), block=50, format="json", record="data" if "data" in layout else ".")
        assert [id for (id,) in result.rows[0] if id not in ("1", None)] == ["0", "2", "3"], text


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_a_cut_off_document_invents_no_record(indent):
    text = json.dumps([{"id": id, "l": [{"id": 100}, {"id": 101}], "o": {"id": 102}} for id in range(2)], indent=indent)
    for size in range(1, len(text)):
        result = read(text[:size], select("id"), format="json")
        assert {id for (id,) in result.rows[0]} <= {"0", "1"} and len(result.malformed) == 1, text[:size]


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_a_stray_bracket_makes_no_record_of_a_part(indent):
    records = [{"id": id, "l": [{"id": 100}, {"id": 101}], "o": {"id": 102}, "n": 1} for id in range(3)]
    first, damaged, last = (json.dumps(record, indent=indent) for record in records)
    for at, stray in product(range(1, len(damaged)), "{}[]"):
        text = f"[{first},{damaged[:at]}{stray}{damaged[at:]},{last}]"
        with suppress(InputError):
            objects = read(text, format="json").objects()
            assert all(len(each) == 4 for each in objects) and records[2] in objects, text


@pytest.mark.parametrize("opening, item", [("", '{"x":1}'), ("[", '{"x":NaN}')])
def test_the_items_of_a_long_list_in_a_damaged_record_are_no_records(opening, item):
    text = f'[{{"id":1}},{{"id":9,"l":{opening}{",".join([item] * 20_000)}],"n":1}},{{"id":2}}]'
    result = read(text, select("id"), block=4096)
    assert (result.rows, len(result.malformed)) == ([[("1",), ("2",)]], 1)


def test_records_that_are_cut_short_are_told_apart_only_where_no_object_is_listed():
    def document(first):
        return f'[{first},{{"id":8,"s":"cu,{{"id":2}},{{"id":9,"s":"cu,{{"id":3}}]'

    assert read_every_way(document('{"id":1,"o":{"x":1}}'), select("id")).rows == [[("1",), ("2",), ("3",)]]
    with pytest.raises(InputError, match="the record at byte 24 is damaged"):
        read(document('{"id":1,"l":[{"x":1}]}'), block=7)
