import json
from decimal import Decimal

import pyarrow as pa
import pytest

import fastclick
from fastclick import UsageError
from fastclick.files.inspection import inspect_source
from fastclick.jobs.sample import column_names
from fastclick.options import Options


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1", "-2", ""], "bigint"),
        (["1", "2.50"], "numeric"),
        (["1", "9" * 30], "numeric"),
        (["1", "007"], "text"),
        (["+4912345"], "text"),
        (["12e345"], "text"),
        (["NaN"], "text"),
        (["true", "FALSE"], "boolean"),
        (["t", "no"], "text"),
        (["2024-03-05T10:00:00Z", "2024-03-05"], "timestamp with time zone"),
        (["03/04/2024 10:00"], "text"),
        (["25/03/2024 10:00"], "text"),
        (["4:45"], "text"),
        (["1999-03-00"], "text"),
        ([""], "text"),
    ],
)
def test_types_of_csv_cells(write, values, expected):
    source = write("a.csv", "name,value\n" + "".join(f"x,{value}\n" for value in values))
    assert inspect_source(str(source), Options(), 0).outputs[0].columns["value"] == expected


def test_types_of_json_and_xml_values(write):
    source = write("a.json", '{"a": "12", "b": {"c": 1}, "d": [1], "e": null, "f": true, "g": 1e3, "h": "[1]"}')
    types = inspect_source(str(source), Options(), 0).outputs[0].columns
    assert list(types.values()) == ["text", "jsonb", "jsonb", "text", "boolean", "numeric", "text", "jsonb"]
    source = write("a.xml", '<r><i a="1"><b><c>1</c></b><d>1</d><d>2</d></i><i a="2"/></r>')
    assert inspect_source(str(source), Options(), 0).fields == {"a": "bigint", "b": "jsonb", "d": "jsonb"}


def test_column_names():
    fields = ["UserId", "HTTPStatus", "Price ($)", "price", "", "xmin", "extra", "Größe", "é" * 40, "é" * 41]
    assert list(column_names(fields, taken=["extra"])) == [
        "user_id", "http_status", "price", "price_2", "unnamed", "xmin_2", "extra_2", "größe",
        "é" * 31, "é" * 28 + "_2",
    ]  # fmt: skip


def test_late_fields_and_misfits_go_to_the_rest_unaltered(run):
    late = {"n": "007", "price": "0.1234567890123", "flag": "y", "new": "x"}
    result = run('{"n": 1, "price": 1.5, "flag": true}\n' * 10_000 + json.dumps(late))
    assert result.rows[0] == (1, Decimal("1.5"), True, None)
    assert result.rows[-1][:3] == (None, None, None) and json.loads(result.rows[-1][3]) == late
    assert "3 values did not fit" in result.report.notes[0]


def test_flags_adjust_an_inferred_table(run):
    text = "Kind,When,Who\na,1709632800,1\nb,1709632800,2\nc,1709632800,3\n"
    flags = {"map": {"user": "Who"}, "set": {"site": "01"}, "type": {"when": "timestamptz"}}
    result = run(text, where=["kind=a", "kind=c"], **flags)
    assert result.table.column_names == ["user", "kind", "when", "site", "extra"]
    assert [(row[0], row[2].year, row[3]) for row in result.rows] == [(1, 2024, "01"), (3, 2024, "01")]
    with pytest.raises(UsageError, match="--type wen.*'when'"):
        run(text, type={"wen": "date"})
    with pytest.raises(UsageError, match="'knd'.*'Kind'"):
        run(text, key="knd")


def test_fields_whose_names_clash_are_all_kept(run):
    ((first, extra),) = run('{"a_b": 1, "aB": 2, ".": 3}').rows
    assert (first, json.loads(extra)) == (1, {"aB": 2, ".": 3})


def test_too_many_fields_are_refused(run):
    with pytest.raises(UsageError, match="limit is 1,600"):
        run(json.dumps({f"f{number}": 1 for number in range(5000)}))


@pytest.mark.parametrize(
    "options", [{"timezone": "Mars/X"}, {"decimal": "x"}, {"on_conflict": "no"}, {"set": {"a": 1}}]
)
def test_bad_options_are_refused_before_any_source_is_opened(options):
    with pytest.raises(UsageError):
        fastclick.read("missing.csv", **options)


def test_mapped_fields_can_choose_a_job(run):
    result = run("cid,at,campaign_id\n1,2024-03-05,c\n", map={"click_id": "cid", "timestamp": "at"})
    assert list(result.outputs) == ["affiliate_clicks"]


def test_a_click_with_both_ids_loses_neither(run):
    (row,) = run('{"id": 1, "click_id": "c", "timestamp": "2024-03-05", "campaign_id": "x"}').rows
    assert (row[0], json.loads(row[-1])) == ("c", {"id": 1})


def test_the_job_that_inspect_prints_gives_the_same_rows(cli, write, run):
    text = "Order ID;Price (net);No\n1;2,50;x\n2;3;\n"
    job = cli("inspect", write("a.csv", text), "--decimal", ",", "--where", "no", "--print-job").stdout
    assert run(text, job).rows == [(1, "2.50", "x", None)]


def test_inspect_shows_format_fields_rows_and_rejects(cli, write):
    click = {"id": 1, "timestamp": "2024-03-05", "campaign_id": "c\x1b[2J"}
    source = write("a.json", json.dumps(click) + "\n" + json.dumps(click | {"timestamp": "soon"}))
    shown = cli("inspect", source).stdout
    for part in ("ndjson", "affiliate_clicks (merges by click_id)", "2024-03-05T00:00:00Z", "line 2: timestamp"):
        assert part in shown
    assert "\x1b" not in shown
    assert json.loads(cli("inspect", source, "--json").stdout)["job"] == "clicks"


def test_an_arrow_stream_is_a_source(dsn, db):
    table = pa.table({"Order ID": [1, 2], "price": [Decimal("1.50"), None], "tags": [["a"], []], "note": ["a\0", "b"]})
    assert fastclick.load(table, dsn=dsn, table="t").scrubbed == 1
    assert db.execute("SELECT order_id, price::text, tags, note FROM t ORDER BY 1").fetchall() == [
        (1, "1.50", ["a"], "a"),
        (2, None, [], "b"),
    ]
    clicks = {"id": [1, 2], "timestamp": ["2024-03-05"] * 2, "campaign_id": ["c"] * 2}
    fastclick.load(pa.table(clicks | {"ip_address": ["unknown", "::1"], "sub": ["é", None]}), dsn=dsn)
    assert db.execute("SELECT click_id, extra FROM affiliate_clicks ORDER BY 1").fetchall() == [
        ("1", {"ip_address": "unknown", "sub": "é"}),
        ("2", None),
    ]
