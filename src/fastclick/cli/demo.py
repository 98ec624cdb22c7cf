"""`fastclick demo`: a whole load, with nothing to set up."""

from pathlib import Path
from typing import Annotated
lazy import tempfile

from typer import Option
lazy import psycopg

lazy import fastclick
lazy from fastclick.cli.display import print_summary, say
lazy from fastclick.cli.generate import write_file
lazy from fastclick.generate import clicks
lazy from fastclick.postgres.private import PrivateServer

TABLE = "fastclick_demo"
QUESTION = f"""\
select affiliate_id, count(*) as sales, sum(conversion_value)::numeric(12, 2) as earned
from {TABLE} where conversion_status = 'approved'
group by 1 order by 3 desc limit 5"""


def demo(rows: Annotated[int, Option("--rows", "-n", min=1, help="How many clicks.")] = 1_000_000) -> None:
    """Load and query generated clicks on the private PostgreSQL."""
    say("Starting the private PostgreSQL")
    dsn = PrivateServer().start()
    with psycopg.connect(dsn, autocommit=True) as db, tempfile.TemporaryDirectory() as folder:
        db.execute(f"drop table if exists {TABLE}")
        path = Path(folder) / "clicks.ndjson"
        say(f"Generating {rows:,} clicks")
        write_file(path, clicks(rows))
        say(f"Loading {path.stat().st_size / 1e6:,.0f} MB of NDJSON")
        print_summary(fastclick.load(path, dsn=dsn, table=TABLE))
        print(f"\n{QUESTION};\n")
        for row in [("affiliate_id", "sales", "earned"), *db.execute(QUESTION)]:
            print("{:<12}{:>10}{:>14}".format(*row))
    say("\nThe server is still running: `fastclick db psql` opens it, and `fastclick db stop` stops it.")
