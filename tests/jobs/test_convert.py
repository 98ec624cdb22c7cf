import csv
import json
import os
import random
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastclick
from fastclick.files import convert, spill

CLICK = {"id": "1", "timestamp": "2024-03-05T10:00:00Z", "affiliate_id": "a"}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture(params=["in memory", "on disk"])
def room(request, monkeypatch):
    if request.param == "on disk":
        monkeypatch.setattr("fastclick.reading.BLOCK_BYTES", 2048)
        monkeypatch.setattr(convert, "GROUP_BYTES", 4096)
        monkeypatch.setattr(spill, "HASHES_HELD", 32)
        monkeypatch.setattr(spill, "SORTED_IN_MEMORY", 4096)
        monkeypatch.setattr(spill, "_SORTED_ROWS", 50)


def one_by_one(records, on_conflict, newest):
    rows, refused = {}, []
    for line, record in enumerate(records, 1):
        stored = rows.get(record["k"])
        if stored is None:
            rows[record["k"]] = dict(record)
        elif on_conflict == "reject":
            refused.append(line)
        elif on_conflict != "skip" and not (newest and record["t"] < stored["t"]):
            rows[record["k"]] = (stored if on_conflict == "update" else {}) | record
    return [{"a": "none", **row} for row in rows.values()], refused


@pytest.mark.parametrize("newest", [None, "t"])
@pytest.mark.parametrize("on_conflict", ["update", "replace", "skip", "reject"])
def test_merging_equals_applying_the_records_one_by_one(run, room, on_conflict, newest):
    draw = random.Random(1)
    records = [
        {"k": draw.randrange(draw.choice([3, 400])), "t": draw.randrange(9)}
        | {name: str(draw.random()) for name in "abxy" if draw.random() < 0.4}
        for _ in range(600)
    ]
    job = "outputs: [{name: t, key: k, rest: extra, columns: {k: k, t: t, a: {default: none}, b: b}}]"
    result = run(lines(*records), job, on_conflict=on_conflict, newest=newest)
    got = [
        {name: value for name, value in (json.loads(row.pop("extra") or "{}") | row).items() if value is not None}
        for row in result.table.to_pylist()
    ]
    assert (got, sorted(reject.line for reject in result.rejects)) == one_by_one(records, on_conflict, newest)
    counts = result.report.outputs["t"]
    assert counts.inserted + counts.superseded + result.report.rejected == len(records)


def test_grouping_spans_the_whole_input(run, room):
    job = "outputs: [{name: t, key: k, columns: {n: {combine: count}, all: {from: v, combine: list}}}]"
    result = run(lines(*({"k": n * 7 % 500, "v": n} for n in range(1500))), job)
    assert result.rows == [(n * 7 % 500, 3, [n, n + 500, n + 1000]) for n in range(500)]


def test_two_outputs_share_a_file(run):
    job = """outputs:
    - {name: t, unless: status, key: id, on_conflict: skip, columns: {id: id, page: page}}
    - {name: t, where: status, key: id, on_missing: reject, columns: {id: id, status: status}}"""
    text = lines(
        {"id": 1, "status": "early"}, {"id": 1, "page": "a"}, {"id": 1, "status": "ok"}, {"id": 1, "page": "b"}
    )
    result = run(text + lines({"id": 2, "status": "lost"}), job)
    assert (result.rows, sorted(reject.line for reject in result.rejects)) == ([(1, "a", "ok")], [1, 5])


def test_a_later_parent_replaces_its_children(run, room):
    job = """outputs:
    - {name: orders, key: id, columns: {id: id}}
    - {name: items, parent: orders, each: items, key: [id, n], columns: {id: /id, n: $index, sku: .}}"""
    orders = [{"id": 1, "items": ["a", "b"]}, {"id": 2, "items": ["c"]}, {"id": 3, "items": ["d"]}]
    result = run(lines(*orders, {"id": 1, "items": ["e"]}, {"id": 2, "items": []}), job)
    assert result.outputs == {"orders": [(1,), (2,), (3,)], "items": [(3, 1, "d"), (1, 1, "e")]}


@pytest.mark.parametrize("repeats", [1, 2])
def test_every_format_keeps_the_values(cli, write, tmp_path, repeats):
    types = {
        "u": "uuid",
        "b": "bytea",
        "n": "numeric(9,8)",
        "j": "jsonb",
        "l": "int[]",
        "t": "timestamptz",
        "s": "text",
    }
    record = {"u": str(uuid.UUID(int=5)), "b": "\\x00ff", "n": "0.00000001", "j": {"a": [1]}, "l": [1, None]}
    record |= {"t": "2024-03-05T10:00:00Z", "s": 'é"\n,'}
    source = write("a.json", json.dumps([record] * repeats, indent=1))
    flags = ["--key=u", *(f"--type={name}={type}" for name, type in types.items())]
    for suffix in ("parquet", "arrow", "csv", "ndjson"):
        cli("convert", source, *flags, "-o", f"out.{suffix}")
    table = pq.read_table(tmp_path / "out.parquet")
    assert table.to_pylist() == pa.ipc.open_file(tmp_path / "out.arrow").read_all().to_pylist()
    assert (table["u"][0].as_py(), table["b"][0].as_py()) == (uuid.UUID(int=5), b"\0\xff")
    (line,) = (tmp_path / "out.ndjson").read_text().splitlines()
    assert json.loads(line, parse_float=str) == record | {"extra": None}
    with open(tmp_path / "out.csv", newline="") as file:
        (row,) = csv.DictReader(file)
    assert row | {"j": json.loads(row["j"]), "l": json.loads(row["l"])} == record | {"extra": ""}


def test_csv_is_safe_in_a_spreadsheet_unless_exact_text_is_asked(cli, write):
    texts = ["=1+1", "@a", " +b", "-c", "\tx", "-5", "a=b"]
    source = write("a.json", lines(*({"s": text, "n": -1} for text in texts)))

    def cells(*flags):
        return [
            row[:2] for row in csv.reader(cli("convert", source, "-o", "-", "--to", "csv", *flags).stdout.splitlines())
        ]

    assert cells()[1:] == [["'" * (position < 5) + text, "-1"] for position, text in enumerate(texts)]
    assert cells("--exact-text")[1:] == [[text, "-1"] for text in texts]


def test_rejects_are_reported_with_file_and_line(cli, write, tmp_path):
    source = write("a.json", lines(CLICK, CLICK | {"id": "2", "timestamp": "soon"}))
    done = cli("convert", source, "-o", "out.csv", "--json", "--rejects", "rejects.ndjson", exit=3)
    assert "a.json, line 2: timestamp" in done.stderr
    assert json.loads(done.stdout)["outputs"]["affiliate_clicks"]["inserted"] == 1
    assert "soon" in json.loads((tmp_path / "rejects.ndjson").read_text())["raw"]
    cli("convert", source, "-o", "out.csv", "--max-rejects", "50%")


def test_a_failure_leaves_the_old_file_and_nothing_else(cli, write, tmp_path):
    write("out.csv", "old")
    write("a.json", lines(CLICK, CLICK | {"timestamp": "soon"}))
    write("b.gz", b"\x1f\x8b\x08broken")
    cli("convert", "a.json", "b.gz", "-o", "out.csv", exit=1)
    cli("convert", "a.json", "-o", "out.csv", "--max-rejects", "0", exit=1)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.json", "b.gz", "out.csv"]
    assert (tmp_path / "out.csv").read_text() == "old"


def test_a_replaced_file_keeps_its_links_and_permissions(cli, write, tmp_path):
    write("real.csv", "old").chmod(0o600)
    (tmp_path / "link.csv").symlink_to("real.csv")
    cli("convert", write("a.json", lines(CLICK)), "-o", "link.csv")
    assert "click_id" in (tmp_path / "real.csv").read_text()
    assert (tmp_path / "real.csv").stat().st_mode & 0o777 == 0o600


def test_a_reader_that_stops_early_is_no_error(cli, write):
    with cli.start("convert", write("a.json", lines({"a": "x" * 100}) * 20_000), "-o", "-") as process:
        process.stdout.close()
        assert b"rror" not in process.stderr.read()


def test_destinations_that_cannot_serve_are_refused(cli, write):
    write("a.csv", "a,b\n1,2\n")
    assert "sources" in cli("convert", "a.csv", "-o", "a.csv", exit=2).stderr
    assert "--to" in cli("convert", "a.csv", "-o", "a.xlsx", exit=2).stderr
    assert "{name}" in cli("convert", "a.csv", "--job", "discogs", "-o", "b.csv", exit=2).stderr
    assert "cannot write" in cli("convert", "a.csv", "-o", "a.csv/b.csv", exit=1).stderr


def test_an_empty_file_decides_nothing(cli, write, tmp_path):
    write("empty", "")
    cli("convert", "empty", write("a.csv", "a,b\n1,2\n"), "-o", "some.parquet")
    assert pq.read_table(tmp_path / "some.parquet").to_pylist() == [{"a": 1, "b": 2, "extra": None}]
    cli("convert", "empty", "-o", "none.parquet")
    assert pq.read_table(tmp_path / "none.parquet").num_rows == 0
    assert fastclick.read(tmp_path / "empty", job="clicks").schema.names[0] == "click_id"


def test_read_streams_rows_with_their_defaults(write):
    source = write("a.json", lines(CLICK, CLICK, CLICK | {"timestamp": "soon"}))
    with pytest.warns(UserWarning, match="1 records were rejected.*line 3"):
        assert fastclick.read(source).read_all()["conversion_status"].to_pylist() == ["unknown"] * 2
    rejects = []
    assert fastclick.read([source], on_reject=rejects.append, where="id=1").read_all().num_rows == 2
    assert [reject.line for reject in rejects] == [3]


def test_read_groups_a_summing_output(write):
    job = "outputs: [{name: a, columns: {k: k}}, {name: b, key: k, columns: {n: {combine: count}}}]"
    reader = fastclick.read(write("a.json", lines({"k": 1}, {"k": 1})), job=write("j.yaml", job), output="b")
    assert reader.read_all().to_pylist() == [{"k": 1, "n": 2}]


@pytest.mark.parametrize("suffix", ["csv", "ndjson"])
@pytest.mark.parametrize("repeats", [False, True])
def test_a_text_file_is_what_a_stream_would_get(cli, write, tmp_path, suffix, repeats):
    agents = ['a "b"\n,é\\', "", "plain"]
    records = [CLICK | {"id": str(n), "user_agent": agents[n % 3]} for n in range(3000)]
    source = write("a.json", lines(*records, *[CLICK | {"id": "7", "country": "NO"}] * repeats))
    cli("convert", source, "-o", f"out.{suffix}")
    text = (tmp_path / f"out.{suffix}").read_text()
    assert text == cli("convert", source, "-o", "-", "--to", suffix).stdout
    found = list(csv.DictReader(text.splitlines(True)) if suffix == "csv" else map(json.loads, text.splitlines()))
    assert [row["user_agent"] for row in found] == agents * 1000 and (found[7]["country"] == "NO") == repeats


def test_a_failed_conversion_counts_nothing_as_written(cli, write):
    source = write("a.json", lines(CLICK, CLICK | {"id": "2", "timestamp": "soon"}))
    assert ": 0 written" in cli("convert", source, "-o", "out.csv", "--max-rejects", 0, exit=1).stderr


@pytest.mark.parametrize("group_bytes", [1, 8 << 20], ids=["seen at the end", "seen at once"])
def test_a_second_reading_for_a_repeated_key_counts_nothing_twice(write, tmp_path, monkeypatch, group_bytes):
    from fastclick.files import convert
    from fastclick.options import Options

    monkeypatch.setattr(convert, "GROUP_BYTES", group_bytes)
    bad = CLICK | {"timestamp": "soon"}
    sources = [write("a.json", lines(CLICK, bad)), write("b.json", lines(bad, CLICK | {"country": "NO"}))]
    told = []
    report = convert.convert(sources, str(tmp_path / "out.ndjson"), Options.of(), told.append)
    assert [each.line for each in told] == [2, 1] and [file.records for file in report.files] == [2, 2]
    assert (report.records, report.rejected, report.outputs["affiliate_clicks"].superseded) == (4, 2, 1)
    assert json.loads((tmp_path / "out.ndjson").read_text())["country"] == "NO"


def test_the_progress_of_a_pipe_is_counted_in_bytes(tmp_path):
    from fastclick.files.convert import convert
    from fastclick.options import Options

    content, seen = json.dumps(CLICK).encode() + b"\n", []
    reading, writing = os.pipe()
    with open(reading, "rb"):
        with open(writing, "wb") as pipe:
            pipe.write(content)
        convert([f"/dev/fd/{reading}"], str(tmp_path / "out.csv"), Options.of(), print, progress=seen.append)
    assert (seen[-1].bytes_done, seen[-1].bytes_total) == (len(content), None)
