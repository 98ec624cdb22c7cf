"""Every comparison: its name, its size as a share of --rows, and what it runs."""

from functools import partial

from bench.inputs import COMPRESSIONS
from bench.jobs import Job
from bench.loading import Load, backfill
from bench.parsing import Convert, Parse, access_dialects
from bench.whole import Memory, SmallFiles, start_up

READERS = ("duckdb", "clickhouse", "pyarrow")
untuned = partial(Load, stored=0.2)

SCENARIOS = {
    "merge/increasing": (1, Load(target=3, split_target=1.5)),
    "merge/random": (1, Load(random_ids=True, updates=0.01, target=3, split_target=1.5)),
    "append": (1, Load(key="", stored=0, target=2)),
    "backfill": (1, backfill),
    **{f"format/{name}": (1, Load(name, stored=0)) for name in ("json", "xml", "csv")},
    **{f"compression/{name}": (1, Load("csv", name, stored=0)) for name in COMPRESSIONS},
    **{f"mode/{name}": (1, Load(mode=name, updates=0.5)) for name in ("update", "replace", "skip", "newest")},
    "mode/postbacks": (1, Load(mode="postbacks", updates=1)),
    "mode/reject": (1, Load(mode="reject", updates=0.01)),
    "mode/atomic": (1, Load(mode="atomic", updates=0.01)),
    "job/access": (1, Job("access")),
    "job/crawl": (1, Job("crawl", target=2)),
    "job/adserver": (1, Job("adserver")),
    "job/discogs": (1 / 50, Job("discogs")),
    "convert/parquet": (1, Convert("parquet", target=2)),
    **{f"convert/{name}": (1, Convert(name)) for name in ("csv", "ndjson", "arrow")},
    "parse/ndjson": (1, Parse("ndjson", READERS, 2.5)),
    "parse/csv": (1, Parse("csv", READERS, 2)),
    "parse/xml": (1, Parse("xml", ("expat",), 8)),
    "parse/combined": (1, Parse("combined", ("duckdb",), 3)),
    "parse/discogs": (1 / 100, Parse("releases", ("lxml",), 10)),
    "parse/dialects": (1 / 16, access_dialects),
    "memory/ndjson": (1 / 10, Memory("ndjson")),
    "memory/xml": (1 / 10, Memory("xml")),
    "memory/csv": (1 / 10, Memory("csv")),
    "memory/combined": (1 / 10, Memory("combined")),
    "memory/crawl-distinct": (1 / 10, Memory("combined", "crawl", distinct_urls=True)),
    "memory/discogs": (1 / 40, Memory("releases", "discogs")),
    "start-up": (1, start_up),
    "files/plain": (1 / 2, SmallFiles(gzipped=False)),
    "files/gzip": (1 / 2, SmallFiles(gzipped=True)),
    "untuned/shuffled-keys": (1, untuned(twist="shuffled")),
    "untuned/escapes": (1, untuned(twist="escapes")),
    "untuned/100-columns": (1 / 5, untuned(twist="wide")),
    "untuned/nested": (1, untuned(twist="nested")),
    "untuned/indexes": (1, untuned(indexes=("timestamp", "affiliate_id, timestamp", "ip_address"))),
    "untuned/partitions": (1, untuned(partitioned=True, key="click_id, timestamp")),
    "untuned/delay": (1, untuned(round_trip=0.02)),
    "untuned/invalid": (1, untuned(twist="invalid")),
    "untuned/refused": (1, untuned(twist="refused")),
    "untuned/uuid": (1, untuned(random_ids=True, id_type="uuid")),
    "untuned/collation": (1, untuned(random_ids=True, id_type='text collate "en-US-x-icu"')),
    "untuned/half-updates": (1, Load(random_ids=True, updates=0.5)),
}
