import gzip
import random

import pytest
from backfill_logs import TODAY, click, record
from unattended import hits, loaded

import fastclick
from fastclick.engine import loader
from fastclick.files.run import Run
from fastclick.options import Options


@pytest.mark.parametrize("template", [record(id=1, note="%s"), "<all><one><id>1</id><note>%s</note></one></all>"])
def test_a_first_record_larger_than_the_head(logs, template):
    (logs / "a").write_text(template % (note := "x" * 1_500_000))
    options = {"record": "one"} if template.startswith("<") else {}
    assert fastclick.read(logs / "a", **options).read_all()["note"].to_pylist() == [note]


def test_progress_counts_stored_bytes(logs):
    chance, shares = random.Random(1), []
    lines = (record(note=chance.randbytes(1000).hex() + "x" * 1000) for _ in range(7000))
    (logs / "a.gz").write_bytes(gzip.compress("".join(lines).encode(), 1))
    run = Run([logs], Options(), print, lambda now: shares.append(now.bytes_done / now.bytes_total))
    assert len(list(run.blocks())) > 4
    assert shares == sorted(shares) and shares[1] < shares[-1] == 1


def test_logs_that_start_with_a_hole(logs, dsn, db):
    for hole, start, end in (100 << 20, 0, 10), (100 << 20, 0, 20), (1 << 20, 20, 30):
        with open(logs / "access.log", "wb") as file:
            file.seek(hole + 7)
            file.write(hits(start, end))
        assert fastclick.load(logs, dsn).records == 10
    assert loaded(db) == list(range(30))


def test_small_files_load_together_as_they_do_alone(logs, dsn, db, monkeypatch):
    def clicks(*ids):
        return "".join(click(id, "never" if id % 7 == 0 else TODAY, country="" if id % 5 else "DE") for id in ids)

    contents = [clicks(*range(start, start + 30)) for start in range(1, 200, 20)]
    contents += [contents[3], contents[4] + clicks(900), clicks(*range(7, 200, 7)), "\ufeff" + clicks(901)]
    contents += [clicks(902) + '{"id":\n', '"903"}\n' + clicks(904), clicks(905)[:-1]]
    contents += [hits(start, start + 9).decode() for start in range(0, 90, 9)]
    for number, content in enumerate(contents):
        (logs / f"part-{number}").write_text(content)

    def outcome():
        db.execute("drop table if exists affiliate_clicks, access_log")
        with pytest.raises(fastclick.LoadError) as failure:
            fastclick.load(logs, dsn)
        queries = [
            "select * from affiliate_clicks order by click_id",
            "select * from access_log order by path",
            "select path, line, byte_offset, reason, raw, context from fastclick.rejects order by 1, 2",
            "select path, done, digest, line_marks, ends, records from fastclick.files order by 1",
        ]
        return failure.value.report.files, [db.execute(query).fetchall() for query in queries]

    sizes, parse = [], loader.parse_together
    monkeypatch.setattr(loader, "parse_together", lambda *given: sizes.append(len(got := parse(*given))) or got)
    together = outcome()
    monkeypatch.setattr(loader, "joins", lambda *_: False)
    assert together == outcome() and sum(sizes) >= 20
