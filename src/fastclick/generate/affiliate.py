"""Clicks with the eleven fields of the `clicks` job."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator
from numpy.typing import NDArray

from fastclick.generate import draw, words
from fastclick.generate.draw import Vocabulary, join

FIELDS = [
    "id", "timestamp", "affiliate_id", "campaign_id", "user_agent", "ip_address",
    "country", "device_type", "landing_page", "conversion_value", "conversion_status",
]  # fmt: skip


def _quote_csv(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text


def _escape_xml(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace('"', "&quot;")


def _escape_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


@dataclass(frozen=True)
class Layout:
    record: str  # with @ for each field
    escape: Callable[[str], str]
    header: str = ""
    separator: str = ""
    footer: str = ""


_OBJECT = "{" + ",".join(f'"{name}":' + ("@" if name == "conversion_value" else '"@"') for name in FIELDS) + "}"
LAYOUTS = {
    "ndjson": Layout(_OBJECT + "\n", _escape_json),
    "json": Layout("\n" + _OBJECT, _escape_json, header="[", separator=",", footer="\n]\n"),
    "csv": Layout(",".join("@" * len(FIELDS)) + "\n", _quote_csv, header=",".join(FIELDS) + "\n"),
    "xml": Layout(
        "<click " + " ".join(f'{name}="@"' for name in FIELDS) + "/>\n",
        _escape_xml,
        header='<?xml version="1.0" encoding="UTF-8"?>\n<clicks>\n',
        footer="</clicks>\n",
    ),
}


def clicks(
    rows: int, format: str = "ndjson", *, random_ids: bool = False, start: int = 0, repeats: float = 0, seed: int = 0
) -> Iterator[bytes]:
    """Yields a file of clicks in pieces.

    Ids are numbered from `start`, and a number has the same id under every seed. A share `repeats` of the records take
    the id of a lower number instead of a new one, also from below `start`.
    """
    layout = LAYOUTS[format]
    first, *others = (layout.separator + layout.record).split("@")
    yield layout.header.encode()
    skip = len(layout.separator)
    for columns in click_columns(rows, layout.escape, random_ids=random_ids, start=start, repeats=repeats, seed=seed):
        parts = [part for pair in zip(columns.values(), others, strict=True) for part in pair]
        yield draw.contents(join(first, *parts))[skip:]
        skip = 0
    yield layout.footer.encode()


def click_columns(
    rows: int, escape: Callable[[str], str], *, random_ids: bool, start: int, repeats: float, seed: int
) -> Iterator[dict[str, pa.Array]]:
    """Yields chunks of clicks, as a column of escaped text for each field."""
    random = np.random.default_rng([seed, start])
    affiliates = Vocabulary([f"aff_{n * 7919 % 100_000}" for n in range(1, 2001)])
    campaigns = Vocabulary([f"cmp_{n * 389 % 10_000}" for n in range(1, 501)])
    agents = Vocabulary([escape(agent) for agent in words.agents(1000)])
    countries = Vocabulary("US GB DE FR CA IN BR AU JP ES IT NL MX PL SE TR ID KR ZA NO".split())  # noqa: SIM905
    devices = Vocabulary(["mobile", "desktop", "tablet"], [58, 37, 5])
    queries = ["", "", "", "?src=mail", "", "?s=2&v=b"]
    pages = Vocabulary([escape(f"{page}{queries[n % len(queries)]}") for n, page in enumerate(words.pages(20_000))])
    statuses = Vocabulary(["none", "pending", "approved", "declined"], [70, 14, 13, 3])
    unused = start
    for numbers in draw.chunks(start, rows):
        count = len(numbers)
        ids, unused = _id_numbers(random, count, unused, repeats)
        ms = draw.moments(random, numbers)
        status = statuses.draw(random, count)
        values = [
            spell_ids(ids, random_ids),
            join(draw.spell_seconds(ms, "%Y-%m-%dT%H:%M:%S."), draw.decimal(ms % 1000, 3), "Z"),
            affiliates.draw(random, count),
            campaigns.draw(random, count),
            agents.draw(random, count),
            draw.addresses(random, count),
            countries.draw(random, count),
            devices.draw(random, count),
            pages.draw(random, count),
            pc.if_else(pc.equal(status, "none"), "0", _amounts(random, count)),
            status,
        ]
        yield dict(zip(FIELDS, values, strict=True))


def _id_numbers(random: Generator, count: int, unused: int, repeats: float) -> tuple[NDArray[np.int64], int]:
    """Numbers `count` records, given the lowest unused number, and returns the next unused one too."""
    new = random.random(count) >= repeats
    new[0] |= unused == 0
    used = unused + np.cumsum(new)
    return np.where(new, used - 1, random.integers(used)), int(used[-1])


def spell_ids(numbers: NDArray[np.int64], random_ids: bool) -> pa.Array:
    """32 hex digits. Increasing ids are built as a ULID is: a counter, then noise."""
    counter = numbers.astype(np.uint64)
    noise = draw.scramble(counter)
    return join(draw.hexadecimal(draw.scramble(noise) if random_ids else counter), draw.hexadecimal(noise))


def _amounts(random: Generator, count: int) -> pa.Array:
    cents = random.lognormal(7.5, 1.1, count).astype(np.int64)
    return join(draw.decimal(cents // 100), ".", draw.decimal(cents % 100, 2))
