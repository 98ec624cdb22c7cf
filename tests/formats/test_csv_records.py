import csv
import io
import random

import pytest
from blockwise import read, read_as, read_every_way, select, simd_levels

from fastclick import formats
from fastclick.errors import InputError, UsageError
from fastclick.options import Reading
from fastclick.plan import Plan

COLUMNS = select("id", "user_agent", "value", rest=True)
CLEAN = "id,user_agent,value\n1,a b,2.5\n2,c,\n"
ROWS = [("1", "a b", "2.5", None), ("2", "c", None, None)]


def fields_of(text, **reading):
    return formats.detect(text.encode(), True, Reading(**reading)).fields


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        *(CLEAN.replace(",", delimiter) for delimiter in [";", "\t", "|", ", "]),
        "sep=:\n" + CLEAN.replace(",", ":"),
        "Click report\n\n" + CLEAN,
        "Click report,,\n,,\n" + CLEAN,
        "Clicks; all; of them; by day\nMade on March 5, 2024\nAccount:,17\n" + CLEAN,
        '"A title\nof two lines"\n# a remark, too\n' + CLEAN,
        "\n\n" + CLEAN.replace("\n", '\n\n,,\n  \n"",""\n') + "\x1a",
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("value\n", "value,,\n"),
        CLEAN.replace("2.5", "2.5,,"),
        CLEAN.replace("id,user_agent,value", ' ID ,"User\nAgent",VALUE'),
        CLEAN.replace("id,", "# id,"),
        CLEAN.replace("2,c", "\0\ufeff\0\ufeff2,c"),
        CLEAN.replace("2,c", "\ufeffid,user_agent,value\n2,c"),
        'id  , user_agent , value\n1   , "a b"      , 2.5\n2   , c          ,\n',
    ],
    ids=repr,
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(text):
    result = read_every_way(text, COLUMNS)
    assert (result.rows[0], len(result.texts), result.unused) == (ROWS, 2, set())


def test_decimal_commas_do_not_pass_for_the_delimiter():
    assert read("name;price\na;2,50\nb;7,00\n").objects() == [
        {"name": "a", "price": "2,50"},
        {"name": "b", "price": "7,00"},
    ]


def test_only_an_unquoted_empty_cell_has_no_value():
    assert read('a,b,c\n,"", \n').objects() == [{"a": None, "b": "", "c": " "}]


def test_a_quote_inside_a_bare_cell_is_text():
    assert read('a\tb\n5" nail\tsay "hi"\n', select("a", "b")).rows[0] == [('5" nail', 'say "hi"')]


def test_empty_and_repeated_names():
    assert fields_of(",a,A,a_2,,b,\n1,2,3,4,5,6,\n") == ("column_1", "a", "A_3", "a_2", "column_5", "b")
    assert read("a,b,\n1,2,\n3,4,x\n", select("a", "b", rest=True)).objects() == [None, {"column_3": "x"}]


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("id\n1\n2\n", ("id",)),
        ("id,name\n", ("id", "name")),
        (",value\n0,a\n1,b\n", ("column_1", "value")),
        ("country,2023,2024\nNO,1,2\n", ("country", "2023", "2024")),
        ("a,b\n1,2,3\n4,5,6\n7,8,9\n", ("a", "b")),
    ],
)
def test_headers_that_could_be_mistaken(text, fields):
    assert fields_of(text) == fields


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ("9,x", "fewer cells than the 3"),
        ("9,x,1,more", "more cells than the 3"),
        ('9,"x"y,1', "text follows its closing quote"),
        ('9,"x,1', "not closed"),
        ('9,"x\ny"', "fewer cells"),
    ],
)
def test_a_bad_row_is_malformed_alone(bad, reason):
    text = f'id,user_agent,value\n0,z,0\n{bad}\n1,a b,2.5\n2,"c",\n'
    result = read_every_way(text, COLUMNS)
    assert result.rejected() == [bad.encode()] and reason in result.malformed[1] and result.rows[0][1:] == ROWS
    alone = result.contexts[1] + result.texts[1]
    format = formats.detect(alone, True, formats.detect(text.encode(), True, Reading()).reading)
    assert read_as(format, alone, Plan((COLUMNS,))).rejected() == [bad.encode()]


def test_a_quote_that_is_never_closed():
    result = read_every_way('id,user_agent,value\n9,"x,1\n1,a b,2.5\n2,c,\n', COLUMNS)
    assert result.rejected() == [b'9,"x,1'] and result.rows[0] == ROWS and not result.open_tail
    result = read_every_way(CLEAN + '9,"first line\nsecond line\n', COLUMNS)
    assert result.rejected() == [b'9,"first line\nsecond line\n'] and result.open_tail


def test_a_block_may_end_between_two_quotes():
    result = read_every_way('a,b\n1,2\n3,4,"x\ny ""z', select("a"))
    assert result.malformed[1] == "a quoted cell is never closed"


def test_rows_that_each_open_a_quote_do_not_join_without_end():
    assert len(read("a,b\n1,2\n" + 'x","y\n' * 50_000, select("a"), format="csv").malformed) > 49_000


@pytest.mark.parametrize("text", ["1,2024-03-05 10:00:00,a\n2,2024-03-05 10:00:01,b\n", "1,2\n3,4\n"])
def test_a_file_with_no_header_does_not_lose_its_first_row(text):
    with pytest.raises(InputError, match="no header"):
        read(text)


def test_options_and_limits():
    assert fields_of("a b\n1 2\n", delimiter="space") == ("a", "b")
    assert fields_of("a,x\tb\n1,1\t2\n", format="tsv") == ("a,x", "b")
    with pytest.raises(UsageError, match="--delimiter"):
        read(CLEAN, delimiter="::")
    with pytest.raises(InputError, match="limit is 1,600"):
        read(",".join(f"c{n}" for n in range(1601)) + "\n")
    with pytest.raises(InputError, match="unknown format"):
        read("Dear reader, this is a letter that goes on for some time.\nIt is no table at all.\nNor is this.\n")


@pytest.mark.parametrize("seed", range(40))
def test_agrees_with_pythons_csv(seed):
    rng = random.Random(seed)
    pieces = ['"', '""', ",", ";", "\t", "|", "\n", "\r", "\r\n", " ", "é", "😀", "\\", "x", "7", "y" * 70]
    names = [f"c{n}" for n in range(rng.randint(2, 12))]
    rows = [
        [f"r{n}", *("".join(rng.choices(pieces, k=rng.choice([0, 1, 2, 6]))) for _ in names[1:])] for n in range(120)
    ]
    delimiter, out = rng.choice(",;\t|"), io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(out, delimiter=delimiter, quoting=quoting).writerows([names, *rows])
    assert list(csv.reader(io.StringIO(out.getvalue(), newline=""), delimiter=delimiter))[1:] == rows
    for level in simd_levels():
        result = read(out.getvalue(), select(*names), block=rng.choice([61, 700, 5000, None]), level=level)
        assert [[cell or "" for cell in row] for row in result.rows[0]] == rows and not result.malformed
