import gzip
import random

import pytest
from backfill_logs import record
from unattended import hits, loaded

import fastclick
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
