"""Whatever the files, workers and spans, a load gives what applying its records one by one gives."""

import gzip

import pytest
from engine_logs import ndjson
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

BAD = 13
maybe = st.none() | st.integers(0, 3)
RECORD = st.fixed_dictionaries(
    {"id": st.integers(0, 11)},
    optional={"a": maybe | st.just(BAD), "b": maybe, "v": maybe, "x": st.integers(0, 3), "y": st.integers(0, 3)},
)
RECORDS = st.lists(RECORD, min_size=1, max_size=40)
RUNNING = st.fixed_dictionaries({"workers": st.integers(1, 4), "span": st.sampled_from([40, 150, 600, 1 << 20])})


def apply(table, record, rules, checked):
    """The model. Returns whether the record is rejected."""
    given = {name: record[name] for name in "abv" if record.get(name) is not None}
    extra = {name: record[name] for name in "xy" if name in record}
    stored = table.get(record["id"])
    fresh = {"a": None, "b": 7, "v": None, "extra": extra or None} | given
    if stored is None:
        if rules["on_missing"] == "reject":
            return True
        row = fresh
    elif rules["on_conflict"] in ("skip", "reject"):
        return rules["on_conflict"] == "reject"
    elif rules["newest"] and None not in (stored["v"], given.get("v")) and given["v"] < stored["v"]:
        return False
    elif rules["on_conflict"] == "replace":
        row = fresh
    else:
        row = stored | given | {"extra": ((stored["extra"] or {}) | extra) or None}
    if checked and row["a"] == BAD:
        return True
    table[record["id"]] = row
    return False


@pytest.mark.parametrize("checked", [False, True])
def test_loads_equal_the_model(load, write, db, rows, span_bytes, monkeypatch, checked):
    monkeypatch.setattr("fastclick.reading.FEWEST_RECORDS", 10**9)

    class Loads(RuleBasedStateMachine):
        @initialize(
            rules=st.fixed_dictionaries(
                {
                    "on_conflict": st.sampled_from(["update", "update", "replace", "skip", "reject"]),
                    "newest": st.sampled_from([None, "v"]),
                }
            )
        )
        def start(self, rules):
            check = f"check (a <> {BAD})" if checked else ""
            db.execute("drop table if exists t")
            db.execute(f"create table t (id int primary key, a int {check}, b int default 7, v int, extra jsonb)")
            self.rules, self.table, self.files = rules, {}, []

        @rule(files=st.lists(RECORDS, min_size=1, max_size=3), running=RUNNING, missing=st.integers(0, 4))
        def load_new_files(self, files, running, missing):
            start = len(self.files)
            # Its padding makes each file's first record its own.
            self.files += [b" " * (start + i) + ndjson(*records) for i, records in enumerate(files)]
            paths = [write(f"{i}.ndjson", self.files[i]) for i in range(start, len(self.files))]
            self.check(paths, sum(files, []), running, "insert" if missing else "reject")

        @precondition(lambda self: self.files)
        @rule(data=st.data(), more=st.lists(RECORD, max_size=20), running=RUNNING, packed=st.booleans())
        def load_again_grown_or_not(self, data, more, running, packed):
            i = data.draw(st.integers(0, len(self.files) - 1))
            self.files[i] += ndjson(*more)
            path = write("rotated.gz", gzip.compress(self.files[i])) if packed else write(f"{i}.ndjson", self.files[i])
            self.check([path], more, running, "insert")

        def check(self, paths, records, running, on_missing):
            rules = self.rules | {"on_missing": on_missing}
            rejected = sum([apply(self.table, record, rules, checked) for record in records])
            span_bytes(running["span"])
            report = load(*paths, table="t", workers=running["workers"], **rules)
            assert (report.failure, report.records, report.rejected) == ("", len(records), rejected)
            assert sum(sum(vars(counts).values()) for counts in report.outputs.values()) == len(records) - rejected
            assert rows("select * from t order by id") == [
                (id, *row.values()) for id, row in sorted(self.table.items())
            ]

    quick = settings(
        max_examples=15, stateful_step_count=6, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(Loads, settings=quick)
