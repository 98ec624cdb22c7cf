import random
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from value_helpers import converted, differences, mutations, one, ours, theirs

from fastclick.errors import UsageError

TEN = datetime(2024, 3, 5, 10, tzinfo=UTC)


def random_times(seed, zones=("", "Z", "+02:00", "-0930", "+15", " UTC", " +05:45", "-00:19:32"), count=2000):
    rng = random.Random(seed)
    for _ in range(count):
        year = rng.choice([rng.randint(1, 9999), rng.randint(1995, 2040), 1999, 2000, 1900])
        day = f"{year:04}-{rng.randint(1, 12):02}-{rng.randint(1, 31):02}"
        clock = f"{rng.randint(0, 24):02}:{rng.randint(0, 60):02}:{rng.randint(0, 60):02}"
        fraction = "".join(rng.choices(rng.choice(["0123456789", "05", "9"]), k=rng.randint(0, 9)))
        yield f"{day}{rng.choice('T ')}{clock}{fraction and '.'}{fraction}{rng.choice(zones)}"


EDGES = [
    *("0001-01-01", "9999-12-31 23:59:59.999999", "0000-01-01", "2024-02-29", "2023-02-29", "2100-02-29", "2024-13-01"),
    *("2024-03-05 24:00:00", "2024-03-05 24:00:01", "2024-03-05 23:59:60", "2024-03-05 10:00:61", "2024-03-05 10:60"),
    *("1999-12-31 23:59:59.5", "2000-01-01 00:00:00.5", "2024-03-05 10:00:00.0000005", "2024-03-05 13:00 PM"),
]


@pytest.mark.parametrize("sql", ["timestamptz", "timestamptz(0)", "timestamp(3) with time zone"])
def test_instants_match_the_server(db, sql):
    assert differences(db, [*EDGES, "2024-03-05 10:00:00+16", *random_times(sql)], sql) == []


@pytest.mark.parametrize("sql", ["timestamp", "timestamp(1)"])
def test_clock_times_match_the_server(db, sql):
    assert differences(db, [*EDGES, *random_times(sql, [""])], sql, timezone="Europe/Paris") == []


def test_dates_match_the_server(db):
    assert differences(db, [*EDGES, *(text[:10] for text in random_times(1)), *random_times(2, [""])], "date") == []


@pytest.mark.parametrize("zone", ["Europe/Paris", "America/New_York", "Australia/Lord_Howe", "Pacific/Apia"])
def test_gaps_and_overlaps_match_the_server(db, zone):
    days = [datetime(year, 1, 1) + timedelta(days) for year in (1911, 2011, 2024, 2500) for days in range(366)]
    offsets = [day.replace(tzinfo=ZoneInfo(zone)).utcoffset() for day in days]
    changes = [day for day, before, after in zip(days, offsets, offsets[1:], strict=False) if before != after]
    texts = [str(day + timedelta(minutes=30 * step)) for day in changes for step in range(-48, 96)]
    db.execute(f"set timezone = '{zone}'")
    assert len(changes) >= 2
    assert differences(db, [*texts, "0001-01-01 00:00", "9999-12-31 23:00"], "timestamptz", timezone=zone) == []
    instants = [text + "Z" for text in texts]
    expected = [text[:19] for text in theirs(db, instants, "timestamptz")]
    assert ours(db, instants, "timestamp", timezone=zone) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("2024-03-05t10:00:00z", "2024-03-05T10:00Z", "2024-3-5 10:00", "20240305T100000Z", "20240305-100000"),
        *("20240305100000", "2024/03/05 10:00:00", "2024.03.05 10:00", "2024-03-05 10:00:00,000", " 2024-03-05 10:00 "),
        *("05/Mar/2024:12:00:00 +0200", "[05/Mar/2024:01:30:00 -0830]", "5/mar/2024:10:00:00", "05-Mar-2024 10:00"),
        *("Tue, 05 Mar 2024 10:00:00 GMT", "Tue, 5 Mar 2024 05:00:00 EST", "5 March 2024 11:00 +0100 (CET)"),
        *("March 5, 2024 10:00 AM", "Mar 5, 2024, 10:00:00\u202fam", "Tuesday, March 5, 2024 10:00"),
        *("Tue Mar  5 10:00:00 2024", "Tue Mar 5 11:00:00 CET 2024", "Tue Mar 05 10:00:00 +0000 2024"),
        *("Tue Mar 05 2024 11:00:00 GMT+0100 (Central European Time)", "2024-03-05 11:00:00 +0100 CET"),
        *("2024-03-05 12:00 PM +02", "2024-03-05 12:00 AM -10"),
        *("1709632800", "1709632800000", "1709632800000000", "1709632800000000000", "1709632800.000", "1.7096328e+09"),
    ],
)
def test_usual_spellings(text):
    assert one(text, "timestamptz") == TEN


def test_apaches_spelling_agrees_with_iso():
    months = ["", "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"]
    iso = [text for text in random_times(3, ["+0000", "-0930", "+1559", "+1600", "+0060"], 9000) if "." not in text]
    apache = [f"{text[8:10]}/{months[int(text[5:7])]}/{text[:4]}:{text[11:19]} {text[19:]}" for text in iso]
    assert converted(apache, "timestamptz").columns == converted(iso, "timestamptz").columns


def test_damaged_times_are_refused_or_equal_the_servers(db):
    samples = ["2024-03-05T10:20:30.5+02:00", "2024-03-05 10:20:30Z", "Tue, 05 Mar 2024 10:20:30 GMT"]
    texts = list(mutations(random.Random(1), samples, "0123456789:-+. TZ", 6000))
    found = differences(db, texts, "timestamptz")
    assert [case for case in found if "refused" not in case] == []


def test_epochs_never_pass_through_a_float():
    assert one("1709632800.1234565", "timestamptz") == TEN + timedelta(microseconds=123457)
    assert one("1709632800123456499", "timestamptz") == TEN + timedelta(microseconds=123456)
    assert one("1.630318886106265e+09", "timestamptz").microsecond == 106265


@pytest.mark.parametrize("unit", [1, 10**3, 10**6, 10**9])
def test_an_epochs_unit_is_inferred_from_2001_to_2100(unit):
    first, end = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) for year in (2001, 2101))
    assert one(str(first * unit), "timestamptz").year == 2001
    assert one(str((end - 1) * unit), "timestamptz").year == 2100
    for outside in (first - 1, end, 0, -first):
        assert "--time-format" in one(str(outside * unit), "timestamptz")


@pytest.mark.parametrize(
    "text",
    [
        *("03/04/2024", "3/4/2024 10:00", "03.04.2024", "03-04-2024 1:00 PM", "25/03/24", "yesterday", "now", "10:00"),
        *("infinity", "2024-03-05 10:00 GMT+1", "2024-03-05 10:00 IST", "2024-03-05 10:00 +02 BC", "2024-03-05-08:00"),
    ],
)
def test_unclear_times_name_the_flag(text):
    assert "--time-format" in one(text, "timestamptz")


def test_a_date_that_reads_only_one_way():
    assert [one(text, "date") for text in ("25/03/2024", "3/25/2024", "25.03.2024")] == [date(2024, 3, 25)] * 3
    assert one("04/04/2024", "date") == date(2024, 4, 4)
    assert one("25/25/2024", "date") == "no such date or time"


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("%d/%m/%Y %H:%M", "05/03/2024 10:00"),
        ("%d/%m/%Y %H:%M", "5/3/2024 10:00:00"),
        ("%d/%m/%Y", "05/03/2024 10:00"),
        ("%d/%m/%Y", "2024-03-05T10:00:00Z"),
        ("%D %I:%M %p", "03/05/24 10:00 AM"),
        ("%Y %j %T.%f%z", "2024 065 12:00:00.000+02:00"),
        ("%A %e %B %Y, %Hh %%", "Tuesday  5 March 2024, 10h %"),
        ("%s", "1709632800.0"),
        ("%s.%f", "1709632800.000"),
        ("%3s", "1709632800000"),
        ("%6s", "1.7096328e15"),
        ("%9s", "1709632800000000000"),
    ],
)
def test_time_formats(format, text):
    assert one(text, "timestamptz", time_format=format) == TEN


def test_a_format_is_not_second_guessed():
    assert one("03/25/2024", "date", time_format="%d/%m/%Y") == "no such date or time"
    assert one("03/04/24", "date", time_format="%d/%m/%Y") == "does not match --time-format"
    assert one("-1.5", "timestamp", time_format="%s") == datetime(1969, 12, 31, 23, 59, 58, 500000)
    assert one("1709632800000", "timestamptz", time_format="%s") == "no such date or time"


@pytest.mark.parametrize(
    "spelling",
    [
        {"time_format": "%Y %Q"},
        {"time_format": "%Y%"},
        {"time_format": "%b %d"},
        {"timezone": "Mars"},
        {"zone": "../x"},
    ],
)
def test_wrong_formats_and_zones_are_usage_errors(spelling):
    with pytest.raises(UsageError):
        converted([], "date", **spelling)


def test_where_days_are_cut():
    assert one("2024-03-05T23:00:00Z", "date", zone="Asia/Tehran") == date(2024, 3, 6)
    assert one("2024-03-05T23:00:00Z", "date", timezone="+02:00") == date(2024, 3, 6)
    assert one("2024-03-05 23:00:00", "date", timezone="America/New_York", zone="UTC") == date(2024, 3, 6)
    assert one("2024-03-05", "date", zone="America/New_York") == date(2024, 3, 5)
