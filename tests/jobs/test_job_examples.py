"""Runs the examples in the manual."""

import re
import shlex
from decimal import Decimal
from pathlib import Path

import pytest

from fastclick.jobs.jobfile import built_in_names

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, heading):
    section = (DOCS / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)


@pytest.mark.parametrize("name", built_in_names())
def test_the_example_of_a_built_in_job(cli, db, write, name):
    content, command, query, shown = blocks("built-in-jobs.md", name)
    arguments = shlex.split(command)[1:]
    write(arguments[1], content)
    cli(*arguments)
    result = db.execute(query).pgresult
    rows = [[result.get_value(row, column) or b"" for column in range(result.nfields)] for row in range(result.ntuples)]
    assert rows == [[cell.strip().encode() for cell in line.split("|")] for line in shown.splitlines()]


def test_the_example_of_a_job_file(run):
    variants = (
        "SKU;Parent SKU;Brand;Name;Price;Colour\nA1;A;Acme;Mug;2,50;BLK\nB;;Acme;Pot;7;\nA2;A;Acme;Cup;1,25;BLK\n"
    )
    assert run(variants, blocks("jobs.md", "Job files")[0]).outputs == {
        "products": [("A", "Acme Mug", Decimal("1.25"), "A1|A2"), ("B", "Acme Pot", Decimal(7), "B")],
        "colours": [("Black",), ("Other",)],
    }


def test_every_discogs_dump_in_either_order(cli, db, write):
    credit = "<artists><artist><id>7</id><name>Credited</name></artist><artist><id>0</id></artist></artists>"
    formats = "<formats><format><descriptions><description>LP</description></descriptions></format></formats>"
    dumps = [
        f"<releases><release id='1'>{credit}{formats}</release></releases>",
        "<artists><artist><id>7</id><name>F</name><members><name id='8'/></members></artist></artists>",
        f"<masters><master id='2'>{credit}<year>0</year></master></masters>",
        "<labels><label><id>3</id><sublabels><label id='4'>S</label><label/></sublabels></label></labels>",
    ]
    cli("load", *(write(f"{number}.xml", dump) for number, dump in enumerate(dumps)), "--job", "discogs")
    expected = {
        "id, name FROM artists": [(7, "F")],
        "* FROM artist_members": [(7, 1, 8, None)],
        "id, year FROM masters": [(2, None)],
        "* FROM sublabels": [(3, 1, 4, "S")],
        "descriptions FROM release_formats": [(["LP"],)],
        "count(*) FROM credits": [(2,)],
    }
    assert {query: db.execute(f"SELECT {query}").fetchall() for query in expected} == expected
