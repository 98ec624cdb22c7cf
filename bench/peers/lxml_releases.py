"""Reads the fields of the `discogs` job from a dump of releases, with lxml's iterparse."""

from collections import defaultdict

import pyarrow as pa
from lxml import etree

RELEASES_PER_BATCH = 1000
COLUMNS = {
    "releases": "id title status country released master_id notes data_quality",
    "tracks": "release_id n position title duration",
    "release_artists": "release_id n artist_id name anv join_text",
    "credits": "release_id n artist_id name role tracks",
    "release_labels": "release_id n label_id name catno",
    "release_formats": "release_id n name qty text descriptions",
    "release_genres": "release_id n genre",
    "release_styles": "release_id n style",
    "artists": "id name",
}
TYPES = dict.fromkeys(["id", "n", "master_id", "release_id", "artist_id", "label_id"], pa.int64())
TYPES["descriptions"] = pa.list_(pa.string())


def read_releases(path):
    tables = defaultdict(list)
    for _, release in etree.iterparse(path, tag="release"):
        _add(release, tables)
        release.clear()
        while release.getprevious() is not None:
            del release.getparent()[0]
        if len(tables["releases"]) == RELEASES_PER_BATCH:
            yield from _flush(tables)
    yield from _flush(tables)


def _children(element):
    """One pass over the children is about twice as fast as a `findtext` for each."""
    return {child.tag: child.text for child in element}.get


def _add(release, tables):
    id, text, part = int(release.get("id")), _children(release), {child.tag: child for child in release}
    head = (id, text("title"), release.get("status"), text("country"), text("released"))
    tables["releases"].append((*head, int(text("master_id")), text("notes"), text("data_quality")))
    for n, track in enumerate(map(_children, part["tracklist"].iter("track")), 1):
        tables["tracks"].append((id, n, track("position"), track("title"), track("duration")))
    for n, each in enumerate(map(_children, part["artists"]), 1):
        tables["release_artists"].append((id, n, int(each("id")), each("name"), each("anv"), each("join")))
    for n, each in enumerate(map(_children, release.iter("artist")), 1):
        artist = (int(each("id")), each("name"))
        tables["credits"].append((id, n, *artist, each("role"), each("tracks")))
        tables["artists"].append(artist)
    for n, label in enumerate(part["labels"], 1):
        tables["release_labels"].append((id, n, int(label.get("id")), label.get("name"), label.get("catno")))
    for n, each in enumerate(part["formats"], 1):
        descriptions = [item.text for item in each.iter("description")] or None
        tables["release_formats"].append((id, n, each.get("name"), each.get("qty"), each.get("text"), descriptions))
    for name in ("genres", "styles"):
        tables[f"release_{name}"] += [(id, n, item.text) for n, item in enumerate(part[name], 1)]


def _flush(tables):
    for table, rows in tables.items():
        names = COLUMNS[table].split()
        types = [TYPES.get(name, pa.string()) for name in names]
        yield pa.record_batch(
            list(map(pa.array, zip(*rows, strict=True), types, strict=True)), names, metadata={"table": table}
        )
    tables.clear()
