"""Every comparison: its name, its size as a share of --rows, and what it runs."""

from bench.loading import Load, backfill
from bench.parsing import Parse, access_dialects, parquet
from bench.whole import Memory, SmallFiles, crawl, start_up

READERS = ("duckdb", "clickhouse", "pyarrow")

SCENARIOS = {
    "merge/increasing": (1, Load(target=3, split_target=1.5)),
    "merge/random": (1, Load(random_ids=True, updates=0.01, target=3, split_target=1.5)),
    "append": (1, Load(key="", stored=False, target=2)),
    "backfill": (1, backfill),
    "parse/ndjson": (1, Parse("ndjson", READERS, 2.5)),
    "parse/csv": (1, Parse("csv", READERS, 2)),
    "parse/xml": (1, Parse("xml", ("expat",), 8)),
    "parse/combined": (1, Parse("combined", ("duckdb",), 3)),
    "parse/discogs": (1 / 100, Parse("releases", ("lxml",), 10)),
    "parse/dialects": (1 / 16, access_dialects),
    "crawl": (1, crawl),
    "parquet": (1, parquet),
    "memory/ndjson": (1 / 10, Memory("ndjson")),
    "memory/xml": (1 / 10, Memory("xml")),
    "memory/csv": (1 / 10, Memory("csv")),
    "memory/combined": (1 / 10, Memory("combined")),
    "memory/crawl-distinct": (1 / 10, Memory("combined", "crawl", distinct_urls=True)),
    "memory/discogs": (1 / 40, Memory("releases", "discogs")),
    "start-up": (1, start_up),
    "files/plain": (1 / 2, SmallFiles(gzipped=False)),
    "files/gzip": (1 / 2, SmallFiles(gzipped=True)),
    "refused": (1 / 8, Load(twist="refused")),
    "untuned/shuffled-keys": (1 / 8, Load(twist="shuffled")),
    "untuned/escapes": (1 / 8, Load(twist="escapes")),
    "untuned/100-columns": (1 / 20, Load(twist="wide")),
    "untuned/nested": (1 / 8, Load(twist="nested")),
    "untuned/uuid": (1 / 8, Load(random_ids=True, id_type="uuid")),
    "untuned/collation": (1 / 8, Load(random_ids=True, id_type='text collate "en-US-x-icu"')),
    "untuned/indexes": (1 / 8, Load(indexes=("timestamp", "affiliate_id, timestamp", "ip_address"))),
    "untuned/partitions": (1 / 8, Load(partitioned=True, key="click_id, timestamp")),
    "untuned/half-updates": (1 / 8, Load(random_ids=True, updates=0.5)),
    "untuned/delay": (1 / 8, Load(round_trip=0.02)),
}
