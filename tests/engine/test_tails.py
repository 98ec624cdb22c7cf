"""A file that was loaded while cut off ends, once it is whole, as if it had been loaded only then."""

import pytest
from engine_logs import hits

REJECTS = "select reason from fastclick.rejects"


@pytest.mark.parametrize(
    ("start", "rest"),
    [
        ("a,b\r\n1,x\r\n2,y", "y\r\n"),
        ("\ufeffa,b\n1,x\n2,", "yy\n"),
        ("sep=;\na;b\n1;x\n2;y", "y\n"),
        ("a,b\n1,", "x\n2,yy\n"),
        ('[{"a":1,"b":"x"},', '{"a":2,"b":"yy"}]'),
        ('[{"a":1,"b":"x"},{"a":2,"b":"yy"}', "]"),
        ('<r><i a="1" b="x"/>', '<i a="2" b="yy"/></r>'),
        ('<r><i a="1" b="x"/><i a="2" b="yy"/></', "r>"),
    ],
)
def test_nothing_stays_of_the_old_end(load, write, db, rows, start, rest):
    db.execute("create table t (a int, b text)")
    options = {"table": "t", "record": "r/i" if start[0] == "<" else None}
    for name, content in ("a", start), ("a", start + rest), ("rotated", start + rest + "\n"):
        assert not load(write(name, content), **options).failure
    assert (rows("select * from t order by 1"), rows(REJECTS)) == ([(1, "x"), (2, "yy")], [])


def test_a_bad_last_record_stays_rejected_when_more_follow(load, write, db, rows):
    db.execute("create table t (a int, b int)")
    for content in "a,b\n1,1\n2,x", "a,b\n1,1\n2,x\n3,3\n":
        load(write("a.csv", content), table="t")
    assert (rows("select a from t order by 1"), len(rows(REJECTS))) == ([1, 3], 1)


def test_a_first_record_that_becomes_that_of_another_file(load, write, rows):
    load(write("a.log", hits([0])[:-2]), format="combined")
    load(write("b.log", hits([0, 1])))
    assert not load(write("a.log", hits([0, 2]))).failure
    load(write("a.log.1", hits([0, 2, 3])))
    assert rows("select path from access_log order by 1") == ["/p0", "/p0", "/p1", "/p2", "/p3"]


def test_a_refused_tail_is_taken_back_from_no_table(load, write, db, rows):
    db.execute("create table one (k text, n int check (n > 5))")
    job = write(
        "job.yaml",
        "outputs:\n- {name: one, columns: {k: k, n: n}}\n"
        "- {name: two, key: k, columns: {k: k, n: {type: bigint, combine: sum}}}\n",
    )
    for content in "k,n\na,10\na,2", "k,n\na,10\na,20\n":
        load(write("a.csv", content), job=job)
    assert rows("select (select sum(n) from one), (select n from two)") == [(30, 30)]


@pytest.mark.parametrize("mode", ["update", "skip", "reject"])
def test_a_merged_row_gets_the_whole_value(load, write, db, rows, mode):
    db.execute("create table t (id int primary key, n int)")
    for content in "id,n\n1,1\n2,2", "id,n\n1,1\n2,25\n":
        load(write("a.csv", content), table="t", on_conflict=mode)
    assert (rows("select * from t order by 1"), rows(REJECTS)) == ([(1, 1), (2, 25)], [])
