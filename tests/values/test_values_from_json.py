"""What depends on a value's kind in JSON: strings, numbers, booleans and containers."""

from decimal import Decimal

import pytest

from fastclick import _core
from fastclick.plan import Pick, Plan, Selection, Spelling
from fastclick.types import parse_type


def read(written, sql, **spelling):
    plan = Plan((Selection((Pick("a", ("a",), parse_type(sql)),)),), Spelling(**spelling))
    lines = f'{{"a": {written}}}\n'.encode() * 50  # the first have padding after them, and the last has none
    [selected] = _core.JsonParser(plan).parse(lines, True).selections
    values = selected.columns[0].to_pylist()
    assert values == values[:1] * 50
    return selected.faults[0].reason if selected.faults else values[0], selected.scrubbed // 50


@pytest.mark.parametrize(
    ("written", "sql", "expected", "scrubbed"),
    [
        ('"{}"', "jsonb", '"{}"', 0),
        ('""', "jsonb", '""', 0),
        ("null", "jsonb", None, 0),
        ('"a\\u0000\\ud800\\t\\u0001 and \\"more\\" é"', "json", '"a\ufffd\\t\\u0001 and \\"more\\" é"', 1),
        ('"\\udc00\\ud83d\\ude00"', "text", "\ufffd😀", 1),
        ('{"b": ["\\u0000", 1.0]}', "text", '{"b": ["", 1.0]}', 1),
        ("1.50", "text", "1.50", 0),
        ("true", "text", "true", 0),
        ("true", "integer", "not a valid integer", 0),
        ("[1]", "integer", "not a valid integer", 0),
        ("1.2e3", "integer", 1200, 0),
        ("1", "boolean", True, 0),
        ('["a\\u0000", "b\\u0000"]', "text[]", ["a", "b"], 1),
        ('{"a": 1}', "text[]", "not a valid text[]", 0),
        ('"{a,b}"', "text[]", ["a", "b"], 0),
        ('"abcd"', "varchar(3)", "too long for character varying(3)", 0),
        ('"10.1.2.3"', "inet", "10.1.2.3", 0),
    ],
)
def test_kinds(written, sql, expected, scrubbed):
    assert read(written, sql) == (expected, scrubbed)


def test_the_decimal_mark_is_not_for_json_numbers():
    assert read("1.234", "numeric(9,3)", decimal=",") == (Decimal("1.234"), 0)
    assert read('"1.234"', "numeric(9,3)", decimal=",") == (Decimal("1234"), 0)
