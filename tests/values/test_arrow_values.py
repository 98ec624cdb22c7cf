"""Arrow arrays as input, and the names of types."""

import random
import struct
import subprocess
import sys
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from value_helpers import converted, ours

from fastclick.errors import UsageError
from fastclick.types import from_arrow, parse_type

WHEN = datetime(2024, 3, 5, 10, 0, 1)
ID = uuid.UUID("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")
LISTS = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view, lambda item: pa.list_(item, 2)]

# An Arrow type, a value, and that value as text.
CELLS = [
    *((type, text, text) for type in (pa.utf8(), pa.large_utf8(), pa.string_view()) for text in ("é", "long " * 9)),
    *((type, b"a" * 13, "a" * 13) for type in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(13))),
    (pa.dictionary(pa.int8(), pa.utf8()), "a", "a"),
    *((pa.type_for_alias(f"int{n}"), -(2 ** (n - 1)), str(-(2 ** (n - 1)))) for n in (8, 16, 32, 64)),
    *((pa.type_for_alias(f"uint{n}"), 2**n - 1, str(2**n - 1)) for n in (8, 16, 32, 64)),
    (pa.float16(), np.float16(-1.5), "-1.5"),
    (pa.float32(), 0.1, "0.1"),
    (pa.float64(), 0.1 + 0.2, "0.30000000000000004"),
    (pa.float64(), float("-inf"), "-Infinity"),
    (pa.decimal32(5, 3), Decimal("-0.010"), "-0.010"),
    (pa.decimal64(12, 0), Decimal(0), "0"),
    (pa.decimal128(38, 2), Decimal("-" + "9" * 36 + ".99"), "-" + "9" * 36 + ".99"),
    (pa.decimal256(76, 1), Decimal("1" + "0" * 70 + ".5"), "1" + "0" * 70 + ".5"),
    (pa.bool_(), False, "false"),
    *((type, date(1969, 12, 31), "1969-12-31") for type in (pa.date32(), pa.date64())),
    *((pa.timestamp(unit), WHEN, "2024-03-05T10:00:01") for unit in ("s", "ms", "us", "ns")),
    (pa.timestamp("ns", "Europe/Paris"), 1_500_000_500, "1970-01-01T00:00:01.500001Z"),
    (pa.time32("s"), time(10, 20), "10:20:00"),
    (pa.time64("ns"), time(0, 0, 0, 250), "00:00:00.00025"),
    (pa.duration("ms"), timedelta(seconds=-1.5), "-1.500 seconds"),
    (pa.binary(16), ID.bytes, str(ID)),
    (pa.uuid(), ID.bytes, str(ID)),
    *((kind(pa.int32()), [1, None], "[1,null]") for kind in LISTS),
    (pa.map_(pa.int8(), pa.binary()), [(1, b"\0")], '{"1":"\\\\x00"}'),
    (
        pa.struct([('a"', pa.list_(pa.utf8())), ("b", pa.date32()), ("c", pa.float64())]),
        {'a"': ["x\n"], "b": date(2024, 3, 5), "c": float("nan")},
        '{"a\\"":["x\\n"],"b":"2024-03-05","c":"NaN"}',
    ),
    (pa.null(), None, None),
]


@pytest.mark.parametrize(("type", "value", "text"), CELLS, ids=[str(cell[0]) for cell in CELLS])
def test_every_arrow_type_has_a_text(type, value, text):
    array = pa.array([None, value, value, None, value], type)[2:]
    assert converted(array, "text").columns[0].to_pylist() == [text, None, text]
    assert converted(array[:0], "text").columns[0].to_pylist() == []
    result = converted(array, from_arrow(type), decimal=",", time_format="%d/%m/%Y")
    assert (result.faults, result.columns[0].null_count) == ([], array.null_count)


def test_floats_are_written_in_their_fewest_digits():
    rng = random.Random(1)
    numbers = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(2000)]
    numbers = [number for number in numbers if 1e-300 < abs(number) < 1e300]
    numbers += [round(rng.uniform(-1e6, 1e6), rng.randint(0, 9)) for _ in range(2000)]
    texts = converted(pa.array(numbers), "numeric").columns[0].to_pylist()
    assert [float(text) for text in texts] == numbers
    assert [Decimal(text) for text in texts[-2000:]] == [Decimal(repr(number)) for number in numbers[-2000:]]


def test_typed_values_follow_the_same_rules(db):
    assert ours(db, pa.array([2.675, float("nan")]), "numeric(5,2)") == ["2.68", "refused"]
    assert ours(db, pa.array([70000, 7]), "smallint") == ["refused", "7"]
    assert ours(db, pa.array([1e18, 1.5]), "bigint") == [str(10**18), "refused"]
    assert ours(db, pa.array([1709632801]), "timestamptz") == ["2024-03-05 10:00:01+00"]
    assert ours(db, pa.array([WHEN]), "timestamptz", timezone="Europe/Paris") == ["2024-03-05 09:00:01+00"]
    assert ours(db, pa.array([WHEN.replace(tzinfo=UTC)]), "date", zone="Pacific/Kiritimati") == ["2024-03-06"]
    assert ours(db, pa.array([2**62], pa.timestamp("s")), "timestamp") == ["refused"]
    assert ours(db, pa.array([b"\\x\0", b""], pa.large_binary()), "bytea") == ["\\x5c7800", "\\x"]
    assert ours(db, pa.array([[1.5, None]]), "numeric[]") == ["{1.5,NULL}"]


def test_an_unreadable_arrow_type_is_named():
    with pytest.raises(UsageError, match="month_day_nano"):
        converted(pa.array([None], pa.month_day_nano_interval()), "text")


def test_columns_outlive_the_reuse_of_buffers():
    def column(n):
        return converted(pa.array(np.full(30_000, n)), "text").columns[0]

    kept = [column(n) for n in range(40) if column(-1)][::7]
    assert [array.unique().to_pylist() for array in kept] == [[str(n)] for n in range(0, 40, 7)]
    assert kept[0].buffers()[0] is None


def test_converting_strings_imports_nothing_heavy():
    code = (
        "import sys; from fastclick import _core, plan, types;"
        "_core.convert(['1'], plan.Pick('a', (), types.INT4), plan.Spelling());"
        "print({'pandas', 'pyarrow.compute'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    "written",
    [
        *("TEXT", "varchar (10)", "character  varying", "char", "int", "int2", "pg_catalog.int8", "float", "float(24)"),
        *("decimal(10, 2)", "numeric(5)", "numeric(5,-2)", "bool", "date", "timestamptz(3)", "timestamp", "uuid"),
        *("timestamp(0) without time zone", "inet", "cidr", "json", "jsonb", "bytea", "int[]", "varchar(3) array"),
    ],
)
def test_type_names_match_the_catalog(db, written):
    db.execute(f"create table t (value {written})")
    query = "select format_type(atttypid, atttypmod), atttypid from pg_attribute where attrelid = 't'::regclass"
    name, oid = db.execute(query + " and attnum = 1").fetchone()
    type = parse_type(written)
    assert type == parse_type(name) and type.sql == name and type.kind != "other"
    assert type.oid == (0 if type.element else oid)


@pytest.mark.parametrize(
    "written", ["citext", 'public."My ""type"""', "interval day to second(3)", "geometry(Point,4)"]
)
def test_unknown_types_are_other(written):
    assert (parse_type(written).kind, parse_type(written).sql) == ("other", written)


@pytest.mark.parametrize(
    "written", ["", "text; drop table t", "text not null", "int) --", "numeric(0)", "numeric(a)", "text(3)", '"a']
)
def test_what_is_no_type_name_is_refused(written):
    with pytest.raises(UsageError):
        parse_type(written)
