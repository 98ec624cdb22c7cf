import hashlib
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from fastclick import InputError, UsageError, read


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def one(columns, more=""):
    return f"outputs:\n- {{name: t, {more} columns: {{{columns}}}}}"


@pytest.mark.parametrize(
    ("rule", "record", "expected"),
    [
        ("a", {"A": "x"}, "x"),
        ("[a, b]", {"a": "", "b": "y"}, "y"),
        ("a/b/2", {"a": {"b": ["x", "y"]}}, "y"),
        ("{text: NO}", {"a": 1}, "NO"),
        ("{text: 0123}", {"a": 1}, "0123"),
        ('{text: "{{{a}}}-{b}"}', {"a": 1, "b": "x"}, "{1}-x"),
        ('{text: "{a}-{b}"}', {"a": 1}, None),
        ('{text: "{a}-{b}", default: none}', {"a": 1, "b": ""}, "none"),
        ("{from: a, apply: [trim, upper]}", {"a": " é "}, "É"),
        ("{from: a, apply: lower, values: {no: Norway}}", {"a": "NO"}, "Norway"),
        ("{from: a, values: {1.10: x}}", {"a": "1.1"}, "1.1"),
        ("{from: a, values: {0: }, type: int, default: 7}", {"a": 0}, 7),
        ('{from: a, type: "numeric(5,2)"}', {"a": 1.005}, Decimal("1.01")),
        ("{from: a, apply: sha256}", {"a": "x"}, hashlib.sha256(b"x").digest()),
        ("{from: a, apply: sha256, type: text}", {"a": "x"}, hashlib.sha256(b"x").hexdigest()),
        ("{from: a, apply: {url_param: q}}", {"a": "/?p=1&q=a+%C3%A9%00%ff#x"}, "a é\ufffd"),
        ("{from: a, apply: {url_param: q}, type: int}", {"a": "q=12"}, 12),
        ("{from: a, apply: anonymize_ip}", {"a": "192.0.2.77"}, "192.0.2.0"),
        ("{from: a, apply: anonymize_ip, type: inet}", {"a": "2001:db8:1:2::9"}, "2001:db8:1::"),
        ("{from: a, apply: anonymize_ip}", {"a": "host.example"}, None),
        ("{from: a, apply: hour}", {"a": "2024-03-05T01:30:00+02:00"}, 23),
        ("{sql: a * b}", {"a": 2, "b": 3}, 6),
        ('{sql: a * b, type: "numeric(6,2)"}', {"a": 2.5, "b": 3}, Decimal("7.50")),
        ('{sql: "substr(a, 2, 2)"}', {"a": 1234}, "23"),
        ('{sql: "upper(a) || chr(0) -- a note"}', {"a": "x"}, "X"),
        ('{sql: "list_transform([a], lambda x: x + 1)"}', {"a": 1}, "[2]"),
        ("{sql: \"a->>'b'\"}", {"a": {"b": "x"}}, "x"),
        ("{sql: 1 + 1}", {"a": 1}, 2),
    ],
)
def test_a_rule(run, rule, record, expected):
    assert run(lines(record), one(f"c: {rule}")).rows == [(expected,)]


def test_from_names_an_earlier_column_and_a_slash_the_field(run):
    job = one("a: {from: b, default: d}, column: a, field: /a, joined: {text: '{a}{b}'}")
    assert run(lines({"a": "x", "b": "y"}, {"a": "x"}), job).rows == [("y", "y", "x", "yy"), ("d", "d", "x", None)]


def test_sql_reads_fields_then_earlier_columns(run):
    job = one("a: {sql: a + 1}, twice: {sql: a * 2}, more: {sql: twice + 1}")
    assert run(lines({"a": 5}), job).rows == [(6, 10, 11)]


def test_the_inputs_decimal_mark_does_not_apply_to_what_rules_compute(run):
    columns = "a: {type: numeric}, b: {from: a, type: 'numeric(7,3)'}, c: {sql: a::text, type: 'numeric(7,3)'}, d: d"
    expected = ("1.234", Decimal("1.234"), Decimal("1.234"), Decimal("1234.5"))
    assert run("a;d\n1,234;1.234,5\n", one(columns), decimal=",").rows == [expected]


def test_a_failing_expression_rejects_only_its_record(run):
    result = run(lines({"a": "1"}, {"a": "x"}, {"b": 1}), one("c: {sql: a::int}"))
    assert result.rows == [(1,), (None,)]
    assert [reject.line for reject in result.rejects] == [2]


def test_sql_cannot_read_files(run, write):
    with pytest.raises(UsageError):
        run(lines({"a": 1}), one(f"c: {{sql: \"(SELECT content FROM read_text('{write('own.txt', 'x')}'))\"}}"))


def test_the_zone_cuts_days_and_hours(run):
    columns = "d: {from: t, type: date}, h: {from: t, apply: hour}, s: {from: t, apply: {truncate_time: hour}}"
    result = run(lines({"t": "2024-03-05T21:10:00Z"}), "zone: Asia/Tehran\n" + one(columns))
    assert result.rows == [(date(2024, 3, 6), 0, datetime(2024, 3, 5, 20, 30, tzinfo=UTC))]


def test_truncating_keeps_a_repeated_hour_apart(run):
    columns = "h: {from: t, apply: {truncate_time: hour}}, d: {from: t, apply: {truncate_time: day}}"
    text = lines({"t": "2024-10-27T00:30:00Z"}, {"t": "2024-10-27T01:30:00Z"})
    midnight = datetime(2024, 10, 26, 22, tzinfo=UTC)
    expected = [(datetime(2024, 10, 27, hour, tzinfo=UTC), midnight) for hour in (0, 1)]
    assert run(text, "zone: Europe/Paris\n" + one(columns)).rows == expected


def test_required_refuses_an_empty_string(run):
    result = run(lines({"a": "x"}, {"a": ""}, {"b": 1}), one("a: {required: true}"))
    assert result.rows == [("x",)]
    assert [reject.reason for reject in result.rejects] == ["a: a value is required"] * 2


def test_rescue_keeps_the_original_in_the_rest(run):
    job = one("a: {type: int, rescue: true}, b: {apply: trim, type: int, rescue: true}", "rest: extra,")
    ((a, b, extra),) = run('{"a": "x", "b": " y ", "c": 1.10}', job).rows
    assert (a, b, json.loads(extra, parse_float=str)) == (None, None, {"a": "x", "b": "y", "c": "1.10"})


@pytest.mark.parametrize("rule", ["from: a, apply: hour", "text: '{a}', type: int", "sql: a::int"])
def test_rescue_covers_every_step_of_a_rule(run, rule):
    ((value, extra),) = run(lines({"a": "bad"}), one(f"c: {{{rule}, rescue: true}}", "rest: extra,")).rows
    assert value is None and "bad" in json.loads(extra)["c"]


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("where: s", [1, 2]),
        ("unless: s", [3, 4]),
        ("where: {s: [a, c]}", [1]),
        ("where: {s: , n: 2}", [2]),
        ("unless: {s: a, n: 2}", [1, 2, 3, 4]),
        ("where: {sql: n > 2}", [3, 4]),
        ("unless: {sql: \"s = 'a'\"}", [2, 3, 4]),
    ],
)
def test_conditions(run, condition, kept):
    text = lines({"n": 1, "s": "a"}, {"n": 2, "s": "b"}, {"n": 3, "s": ""}, {"n": 4})
    result = run(text, one("n: n", condition + ","))
    assert (result.rows, result.report.filtered) == ([(n,) for n in kept], 4 - len(kept))


def test_a_record_goes_to_all_outputs_that_want_it_or_to_none(run):
    job = """outputs:
    - {name: all, where: id, columns: {id: id}}
    - {name: some, where: {kind: x}, columns: {id: id, n: {type: int}}}"""
    text = lines({"id": 1, "kind": "x", "n": 1}, {"id": 2, "kind": "x", "n": "bad"}, {"id": 3, "n": "bad"}, {"n": 1})
    result = run(text + "{oops\n", job)
    assert result.outputs == {"all": [(1,), (3,)], "some": [(1, 1)]}
    assert ([reject.line for reject in result.rejects], result.report.filtered) == ([2, 5], 1)


def test_each_item_of_a_path(run):
    job = one("id: /id, n: $index, sku: sku, q: {type: int}", "each: items, unless: {sku: gift},")
    good = {"id": 1, "items": [{"sku": "a", "q": 1}, {"sku": "gift", "q": "bad"}, {"sku": "b"}]}
    result = run(lines(good, {"id": 2, "items": []}, {"id": 3, "items": [{"q": 1}, {"q": "bad"}]}), job)
    assert result.rows == [(1, 1, "a", 1), (1, 3, "b", None)]
    assert (result.report.filtered, result.report.rejected) == (1, 1)


def test_each_item_of_a_list_that_sql_makes(run):
    job = one("id: {type: int}, n: $index, tag: .", "each: {sql: \"string_split(tags, ',')\"},")
    result = run(lines({"id": 1, "tags": "a,b"}, {"id": "bad"}, {"id": "bad", "tags": "c"}), job)
    assert result.rows == [(1, 1, "a"), (1, 2, "b")]
    assert (result.report.filtered, result.report.rejected) == (1, 1)


def test_combining(run):
    columns = """k: k, first: s, n: {combine: count}, total: {from: v, type: numeric, combine: sum},
      low: {from: v, type: numeric, combine: min}, high: {from: s, combine: max},
      all: {from: s, combine: list}, joined: {from: s, combine: list, join: '|'}"""
    text = lines({"k": "a", "v": 10}, {"k": "b"}, {"k": "a", "v": 9.25, "s": "y"}, {"k": "a", "s": "x"})
    assert run(text, one(columns, "key: k,")).rows == [
        ("a", "y", 3, "19.25", "9.25", "y", ["y", "x"], "y|x"),
        ("b", None, 1, None, None, None, [], None),
    ]


def test_small_sums_keep_their_digits(run):
    text = "k,a,b\n" + "x,0.00000001,0.00000000\n" * 2
    columns = "a: {type: numeric, combine: sum}, b: {type: numeric, combine: sum}"
    assert run(text, one(columns, "key: k,")).rows == [("x", "0.00000002", "0.00000000")]


def test_a_sum_never_wraps_around(cli, write):
    job = write("job.yaml", one("n: {type: bigint, combine: sum}", "key: k,"))
    source = write("a.json", lines(*[{"k": 1, "n": 2**62}] * 2))
    assert "does not fit" in cli("convert", source, "--job", job, "-o", "out.csv", exit=1).stderr


def test_a_merge_key_that_scrubbing_would_change_is_rejected(run):
    text = lines({"id": "a\0"}, {"id": "a"})
    for rule in ("id", "{text: 'x{id}'}"):
        assert [reject.line for reject in run(text, one(f"k: {rule}", "key: k,")).rejects] == [1]


def test_set_values_are_fields(run):
    job = one("id: {text: '{network}:{id}'}, network: ", "where: {network: a},")
    assert run(lines({"id": 1}), job, set={"network": "a"}).rows == [("a:1", "a")]
    with pytest.raises(UsageError, match="--set netwrok.*'network'"):
        run(lines({"id": 1}), job, set={"netwrok": "a"})


def test_a_field_never_seen_is_noted_with_its_line(run):
    result = run(lines({"title": "x"}), "outputs:\n- name: t\n  columns:\n    name: titel\n")
    (note,) = result.report.notes
    assert "job.yaml, line 4" in note and "did you mean 'title'" in note


def test_keep_raw_false_shows_no_input(run):
    (reject,) = run(lines({"a": 1}, {"a": "private"}), "keep_raw: false\n" + one("a: {type: int}")).rejects
    assert "private" not in repr(reject)


@pytest.mark.parametrize("job", ["crawl", "adserver"])
def test_a_stray_file_is_not_summed(write, job):
    stray = write("clicks.ndjson", lines({"id": "a", "timestamp": "2024-03-05T10:00:00Z"}))
    with pytest.raises(InputError, match="no field 'uri'"):
        read(stray, job=job)


@pytest.mark.parametrize(("field", "flags"), [("URI", {}), ("page", {"map": {"url": "page"}})])
def test_a_needed_field_may_come_from_any_format_or_from_map(run, field, flags):
    result = run(lines({"timestamp": "2024-03-05T10:00:00Z", field: "/a"}), "crawl", **flags)
    assert result.table["url"].to_pylist() == ["/a"]
