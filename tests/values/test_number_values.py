import random
from decimal import Decimal

import pytest
from value_helpers import REFUSED, converted, differences, one, ours


def random_numbers(seed, count=1500, exponent=30):
    rng = random.Random(seed)

    def digits():
        return "".join(
            rng.choices(rng.choice(["0123456789", "09", "9", "459"]), k=rng.choice([1, 2, 3, 6, 12, 19, 30]))
        )

    for _ in range(count):
        body = rng.choice([digits(), f"{digits()}.{digits()}", f".{digits()}", f"{digits()}.", f"0.000{digits()}"])
        power = rng.choice(["", "", "", f"e{rng.randint(-exponent, exponent)}", f"E+{rng.randint(0, 9)}"])
        yield rng.choice(["", "", "-", "+", " "]) + body + power


MALFORMED = ["-", ".", "+.", "1e", "1e+", "e5", "--1", "1-", "1..2", "1.2.3", "abc", "1 2", "12x", "$", "()", "١٢"]


@pytest.mark.parametrize(("sql", "bits"), [("smallint", 16), ("integer", 32), ("bigint", 64)])
def test_integers_match_the_server(db, sql, bits):
    edges = [sign * 2**power + step for sign in (1, -1) for power in (bits - 1, bits, 64, 128) for step in (-1, 0, 1)]
    texts = [*map(str, edges), *("9" * n for n in range(1, 45)), "0", "-0", "+7", " 7\t", "0" * 50 + "12", "1.5", "1e3"]
    assert differences(db, texts + MALFORMED, sql) == []


def test_a_whole_number_may_have_a_zero_fraction():
    assert [one(text, "integer") for text in ("12.0", "-3.000", "0.0")] == [12, -3, 0]
    assert "whole number" in one("12.0000000000000000000001", "bigint")
    assert "whole number" in one("1.23457E+11", "bigint")


@pytest.mark.parametrize(
    "sql",
    [
        *("numeric", "numeric(18,6)", "numeric(5,2)", "numeric(3,3)", "numeric(20,0)", "numeric(38,1)"),
        *("numeric(38,37)", "numeric(38,19)", "numeric(39,4)", "numeric(60,25)", "numeric(4,-2)", "numeric(2,5)"),
    ],
)
def test_numerics_match_the_server(db, sql):
    edges = ["0", "-0", "0.00", "-0.0000001", "999.994", "999.995", "-999.995", "0.9995", "49", "50", "0e5", "1e-1000"]
    assert differences(db, [*edges, *MALFORMED, *("9" * n for n in range(1, 62)), *random_numbers(sql)], sql) == []


@pytest.mark.parametrize("sql", ["real", "double precision"])
def test_floats_match_the_server(db, sql):
    edges = ["0", "-0", "NaN", "inf", "-Infinity", "+INF", "1e308", "1.8e308", "5e-324", "1e-400", "3.4028235e38"]
    edges += ["3.4028236e38", "1e-45", "1e-46", "0e999", "9007199254740993", "16777217", "1e99999999999999999999"]
    assert differences(db, [*edges, *MALFORMED, *random_numbers(sql, 4000, 320)], sql) == []


@pytest.mark.parametrize("sql", ["numeric", "numeric(18,6)", "bigint"])
def test_money_is_finite(db, sql):
    assert ours(db, ["NaN", "Infinity", "-inf", "1e1001", "1e99999999999999999999"], sql) == [REFUSED] * 5


@pytest.mark.parametrize(
    ("text", "decimal", "expected"),
    [
        ("1,234.50", None, "1234.5"),
        ("1,234,567", None, "1234567"),
        ("1 234 567.5", None, "1234567.5"),
        ("1'234.5", None, "1234.5"),
        ("$1,234.50", None, "1234.5"),
        ("-$5", None, "-5"),
        ("$-5", None, "-5"),
        ("($5.25)", None, "-5.25"),
        ("\u22125", None, "-5"),
        ("1,234", ".", "1234"),
        ("1,234", ",", "1.234"),
        ("1.234", ",", "1234"),
        ("1.234,5\u00a0€", ",", "1234.5"),
        ("1\u202f234,5", ",", "1234.5"),
        ("-1,5e2", ",", "-150"),
    ],
)
def test_spreadsheet_spellings(text, decimal, expected):
    assert one(text, "numeric(12,3)", decimal=decimal) == Decimal(expected)
    assert one(text, "double precision", decimal=decimal) == float(expected)


@pytest.mark.parametrize(
    ("text", "decimal"),
    [
        *((text, None) for text in ("1,234", "$1,234", "12,5", "0,125", "1.234,56", "1234,567", "1,2345", "12,50 €")),
        *(("12,5", "."), ("12.5", ","), ("0.125", ","), ("1,234.56", ",")),
    ],
)
def test_an_unclear_separator_names_the_flag(text, decimal):
    assert "--decimal" in one(text, "numeric", decimal=decimal)


@pytest.mark.parametrize("sql", ["integer", "numeric", "real", "boolean", "date", "uuid", "inet", "jsonb", "integer[]"])
def test_empty_text_is_no_value(sql):
    result = converted(["", None], sql)
    assert (result.columns[0].to_pylist(), result.faults) == ([None, None], [])


@pytest.mark.parametrize(
    ("sql", "good", "altered"),
    [
        ("bigint", ["0", "-7", "10"], ["007", "-07", "+7", "$7", "(7)", "555 123"]),
        ("numeric(9,2)", ["0.5", "1.250", "-0.25"], ["01.5", "+1.5", "1.255"]),
        ("boolean", ["true", "FALSE"], ["t", "yes", "0"]),
        ("timestamptz", ["2024-03-05T10:00:00Z"], ["1709632800", "20240305"]),
    ],
)
def test_a_guessed_type_takes_only_what_it_would_not_alter(sql, good, altered):
    assert converted(good + altered, sql).faults == []
    assert [fault.excerpt for fault in converted(good + altered, sql, guessed=True).faults] == altered
