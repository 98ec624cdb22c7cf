"""Any bytes into any type: refused or stored, never a crash, and never something that the server refuses."""

import random

import pyarrow as pa
import pytest
from value_helpers import mutations, ours

SAMPLES = [
    *("-1,234.50 €", "($1 000)", "1.5e-7", "9" * 40, "1709632800.123", "2024-03-05T10:00:00.5+02:00", "true"),
    *("[05/Mar/2024:12:00:00 +0200]", "Tue Mar 5 10:00:00 PM CET 2024", "25/03/2024 1000", "0001-01-01", "\\x00ff"),
    *("255.255.255.255/32", "::ffff:1.2.3.4", "{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}", '{1,"2",NULL,\\3}'),
    *('[1, "2\\u0000", null, {"a": ["\\ud83d\\ude00"]}]', "()", "$"),
]
TYPES = [
    *("varchar(5)", "char(5)", "smallint", "bigint", "real", "numeric", "numeric(38,9)", "numeric(50,-3)", "boolean"),
    *("date", "timestamp(0)", "timestamptz", "uuid", "inet", "cidr", "json", "bytea", "integer[]", "text[]", "json[]"),
]


@pytest.mark.parametrize("sql", TYPES)
@pytest.mark.parametrize("spelling", [{}, {"decimal": ",", "timezone": "Asia/Tehran", "time_format": "%d/%m/%Y %T %z"}])
def test_damaged_values(db, sql, spelling):
    texts = list(mutations(random.Random(sql), SAMPLES, '09-+.,:/ e"\\{}[]\0\udcff\udce2', 1500))
    texts += [sample[:size] for sample in SAMPLES for size in range(len(sample))]
    array = pa.array([text.encode(errors="surrogateescape") for text in texts]).view(pa.utf8())
    padded = ours(db, array, sql, **spelling)
    # Near a buffer's end, and in views, the builders take their other paths.
    assert ours(db, array.view(pa.binary()).cast(pa.binary_view()).view(pa.string_view()), sql, **spelling) == padded
