import json
import random
from contextlib import suppress
from itertools import product
from xml.etree import ElementTree

import pytest
from blockwise import WHOLE, pick, read, read_as, read_every_way, select

from fastclick import formats
from fastclick.errors import InputError
from fastclick.options import Reading

NAMES = ["a", "b", "r", "é", "n" * 32, "n" * 33, "x.y-z"]
TEXTS = ["x", " ", "\n", "\r\n", "\r", "\t", ">", "é😀", "&amp;", "&lt;", "&gt;", "&quot;", "&apos;", "&#13;", "&#xE9;"]
ASIDES = ["<!-- <r> & -->", "<?pi <r/> ?>", "<![CDATA[<r>&amp;\r\n]]]>"]


def random_text(rng, more):
    return "".join(rng.choices([*TEXTS, "y" * 70, *more], k=rng.randrange(6)))


def random_element(rng, name, depth):
    tag = name
    for attribute in rng.sample(["id", "at", "ü"], rng.randrange(4)):
        quote, other = rng.sample("\"'", 2)
        tag += (
            rng.choice([" ", "\n  "]) + attribute + rng.choice(["=", " = "]) + quote + random_text(rng, other) + quote
        )
    if depth and rng.random() < 0.6:
        children = [random_element(rng, rng.choice(NAMES), depth - 1) for _ in range(rng.randint(1, 4))]
        content = rng.choice(["", "\n  ", ASIDES[0]]).join(["", *children, ""])
    else:
        content = "z" + random_text(rng, [*ASIDES, '"', "'"]) if rng.random() < 0.8 else ""
    space = rng.choice(["", " "])
    return f"<{tag}{space}>{content}</{name}{space}>" if content or rng.random() < 0.5 else f"<{tag}{space}/>"


def as_json(element, is_record=False):
    if not (len(element) or element.attrib or is_record):
        return element.text
    members = dict(element.attrib)
    for name in {child.tag for child in element}:
        values = [as_json(child) for child in element if child.tag == name]
        members[name] = values if len(values) > 1 else values[0]
    if element.text and not len(element):
        members["#text"] = element.text
    return members


@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_python(seed):
    rng = random.Random(seed)
    records = [random_element(rng, "r", 3) for _ in range(25)]
    text = '<?xml version="1.0"?>\n<dump>' + rng.choice(["", "\r\n", ASIDES[0]]).join(records) + "</dump>\n"
    result = read_every_way(text, select(rest=True), select("id", each="//a"), record="/dump/r")
    root = ElementTree.fromstring(text)
    assert result.objects() == [as_json(record, True) for record in root] and not result.malformed
    assert result.rows[1] == [(element.get("id"),) for element in root.iter("a")]
    assert result.texts == [record.encode() for record in records]


def test_doctype_is_skipped_and_its_entities_are_never_expanded(tmp_path):
    (tmp_path / "secret").write_text("secret")
    text = f"""<!DOCTYPE d SYSTEM "d>[.dtd" [ <!-- it's ] --> <!ENTITY own "<r>]"> %p;
        <!ENTITY file SYSTEM "file://{tmp_path}/secret"> ]>
        <d><r><t>&eacute;&nGt;</t></r><r><t>&file;</t></r><r><t>&own;</t></r></d>"""
    result = read_every_way(text, select("t"), record="r")
    assert result.rows == [[("é≫⃒",)]]
    assert list(result.malformed) == [1, 2] and "DTD" in result.malformed[1]


def test_namespaces():
    text = """<a:d xmlns:a="u"><a:r xmlns="v" xmlns:b="w" b:id="1"><b:t>B</b:t><t>plain</t><a:n xsi:nil="true"/>
        <a:more>m</a:more></a:r></a:d>"""
    result = read_every_way(text, select("id", "t", "b:t", "n", "$record", rest=True))
    assert result.rows == [[("1", "plain", "B", None, "r", '{"more":"m"}')]]


def test_control_bytes_and_bad_text():
    result = read_every_way(b'<d><r a="\0x\x07">\xff&#0;&#xD800;<!---->\x01</r></d>', select("a", "."), record="r")
    assert result.rows == [[("x\x07", "\ufffd\ufffd\x01")]] and result.scrubbed == 2


def test_mixed_content_is_text_unless_that_loses_attributes():
    text = '<r><t>H<sub>2</sub>O &amp; <i>x</i></t><u>see <a href="h">this</a></u></r>'
    result = read_every_way(text, select("t", pick("t", type="jsonb"), rest=True), record="r")
    assert result.rows[0][0][:2] == ("H2O & x", '"H2O & x"')
    assert result.objects() == [{"u": {"a": {"href": "h", "#text": "this"}, "#text": "see this"}}]


def test_repeats_and_attributes_beside_text():
    text = '<r><g>a</g><g>b</g><one>c</one><price unit="EUR">2</price><o><x>1</x></o></r>'
    arrays = select(
        pick("g", type="text[]"), pick("one", type="text[]"), pick("g", type="jsonb"), pick("no", type="text[]")
    )
    result = read_every_way(
        text, arrays, select("g", "g/2", "o"), select("g", pick("price", type="int"), rest=True), record="r"
    )
    assert result.rows[0] == [(["a", "b"], ["c"], '["a","b"]', None)]
    assert result.rows[1] == [("a", "b", '{"x":"1"}')]
    assert result.rows[2][0][:2] == ("a", 2)
    assert result.objects(2) == [{"g": [None, "b"], "one": "c", "price": {"unit": "EUR"}, "o": {"x": "1"}}]


FLAT = ['<r id="1"><s><t id="7"/></s></r>', '<r id="2"/>', "<r><id>3</id></r>"]
NESTING = ['<r id="1"><s><r id="7"/></s></r>', *FLAT[1:]]
PAIRED = [
    '<r id="9" oops/>',
    '<r id="9" u="?a=1&b=2"/>',
    "<r id=9/>",
    '<r id="9"u="1"/>',
    '<r id="9"><t>a & b</t><s><r id="8"/><r id="8">x</r></s></r>',
    '<r id="9"><t>1 < 2</t></r>',
    '<r id="9"><t>&#xZ;</t></r>',
]
UNPAIRED = [
    '<r id="9" u="<b>"></r>',
    '<r id="9"><t>x</u></r>',
    '<r id="9"><t>x</r>',
    '<r id="9"><t>x</t>',
    '<r id="9" u="cut',
    'id="9"/>',
    "9</id><t>x</t></r>",
    "</r>",
]


@pytest.mark.parametrize("good, bad", [*product([FLAT], PAIRED + UNPAIRED), *product([NESTING], PAIRED)])
@pytest.mark.parametrize("root, record", [(("<d>", "</d>"), "r"), (("<d>", "</d>"), "/d/*"), (("", ""), "r")])
@pytest.mark.parametrize("position", [1, 3])
def test_a_malformed_record_is_rejected_alone(good, bad, root, record, position):
    text = "\n".join([root[0], *good[:position], bad, *good[position:], root[1]])
    result = read_every_way(text, select("id"), record=record)
    assert (result.rows, result.rejected()) == ([[("1",), ("2",), ("3",)]], [bad.encode()])


@pytest.mark.parametrize("good, bad", [*product([NESTING], UNPAIRED), (FLAT, '<r id="9"><s><r id="8"/></s><t>cut')])
def test_damage_among_nested_elements_of_the_records_name_is_not_guessed_at(good, bad):
    with pytest.raises(InputError, match=f"the record at byte {len(good[0]) + 3} is damaged"):
        read("".join(["<d>", good[0], bad, *good[1:], "</d>"]), record="r", block=9)


def test_no_lost_stretch_makes_a_nested_element_a_record():
    records = [f"<r><id>{id}</id><l><r><id>7</id></r><r><id>8</id></r></l><t>x</t></r>" for id in range(4)]
    first, damaged, *others = records
    for start, size in product(range(1, len(damaged)), [1, 2, 5, 11, 99]):
        text = "".join(["<d>", first, damaged[:start] + damaged[start + size :], *others, "</d>"])
        with suppress(InputError):
            assert not {("7",), ("8",)} & set(read(text, select("id"), record="r").rows[0]), text


def test_a_record_without_its_end_tag_does_not_swallow_a_large_file():
    count = 150_000
    text = "<d><r><id>x</id>" + "<r><id>1</id></r>" * count + "</d>"
    parser = formats.detect(b"<d/>", True, Reading(record="r")).parser(WHOLE)
    parsed = parser.parse(text.encode()[:-10], False)
    assert (len(parsed.starts), len(parsed.malformed)) == (count, 1)


def test_a_cut_off_document_is_reported():
    document = '<d><!-- c --><r id="1"/><r><id>2&amp;</id><![CDATA[x]]><s><r id="7"/><r id="8"/></s></r></d>'
    for size in range(1, len(document)):
        result = read_every_way(document[:size], select("id"), format="xml", record="/d/*")
        assert len(result.malformed) == 1 and result.open_tail, document[:size]
        assert {id for (id,) in result.rows[0]} <= {"1", "2&"}
    assert not read(document).open_tail


def test_nesting_is_limited():
    def nested(levels):
        return "<r>" + "<a>" * (levels - 1) + "</a>" * (levels - 1) + "</r>"

    result = read(nested(512) + nested(513) + nested(100_000) + '<r x="1"/>', select("x"), record="r")
    assert result.rows == [[(None,), ("1",)]] and all("512" in reason for reason in result.malformed.values())


@pytest.mark.parametrize(
    "record, ids", [("r", "124"), ("g/r", "12"), ("/d/r", "4"), ("/d/*/*", "123"), ("r|q", "1234"), ("//G/R", "12")]
)
def test_record_paths(record, ids):
    text = '<d><g><r id="1"><r id="0"/></r></g><g><r id="2"/><q id="3"/></g><r id="4"/></d>'
    assert read_every_way(text, select("id"), record=record).rows == [[(id,) for id in ids]]


def test_a_path_that_matches_nothing_is_an_error_unless_the_document_is_empty():
    with pytest.raises(InputError, match="no element at the path 'row'"):
        read('<d><r id="1"/></d>', record="row")
    assert read("<releases>\n</releases>", record="releases/release").texts == []
    assert len(read('<release id="1"/><release id="2"/>', record="releases/release").texts) == 2


def test_a_record_can_be_read_again_alone():
    text = b'<items><item id="1"><item id="5"/></item><other id="2"/></items>'
    format = formats.detect(text, True, Reading())
    whole = read_as(format, text, WHOLE)
    assert len(whole.texts) == 2
    for context, record, (expected,) in zip(whole.contexts, whole.texts, whole.rows[0], strict=True):
        alone = read_as(formats.detect(context + record, True, format.reading), context + record, WHOLE)
        assert (alone.objects(), alone.malformed) == ([json.loads(expected)], {})


def test_nothing_after_the_root_is_passed_over_in_silence():
    result = read_every_way(
        '<rs><r id="1"/></rs><r id="2"/><other><r id="3"/></other><rs><r id="4"/></rs>', select("id")
    )
    assert (result.rows, result.rejected()) == ([[("1",), ("2",), ("4",)]], [b"<other>"])


@pytest.mark.parametrize("text, stored", [("x", '"x"'), ("1", '"1"'), ("[x", '"[x"'), ('{"a":1}', '{"a":1}')])
def test_text_in_a_json_column_is_a_string_unless_it_is_an_object_or_array(text, stored):
    assert read(f"<r><a>{text}</a></r>", select(pick("a", type="jsonb")), record="r").rows == [[(stored,)]]
