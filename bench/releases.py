"""A synthetic dump of releases, laid out as Discogs' are. Much of each is in elements that no table takes."""

import random
from collections.abc import Callable, Iterator

WORDS = (  # noqa: SIM905
    "night love deep blue mix dub city sun radio edit original soul dance fire &amp; the of "
    "Größe café señor 東京 don't 12&quot; vol. feat. part remaster live session"
).split()
ROLES = ["Producer", "Written-By", "Mastered By", "Vocals", "Design, Photography By"]
STYLES = ["Techno", "House", "Ambient", "Punk", "Soul", "Ballad", "Free Jazz"]
DISTINCT_BODIES = 5000  # far more than a processor's caches hold


def dump(count: int) -> Iterator[bytes]:
    draw = random.Random(0)
    bodies = [_body(draw).encode() for _ in range(min(count, DISTINCT_BODIES))]
    yield b"<releases>\n"
    for id in range(1, count + 1):
        yield b'<release id="%d" status="Accepted">%b</release>\n' % (id, draw.choice(bodies))
    yield b"</releases>\n"


def _tag(name: str, content: object) -> str:
    return f"<{name}>{content}</{name}>" if content else f"<{name}/>"


def _body(draw: random.Random) -> str:
    def words(most: int) -> str:
        return " ".join(draw.choices(WORDS, k=draw.randint(1, most)))

    def some(name: str, least: int, most: int, item: Callable[[], str]) -> str:
        return _tag(name, "".join(item() for _ in range(draw.randint(least, most))))

    def element(name: str, /, **children: object) -> str:
        return _tag(name, "".join(_tag(child, content) for child, content in children.items()))

    def artist(role: str = "") -> str:
        id = draw.randint(1, 200_000)
        return element("artist", id=id, name=f"Artist {id}", anv="", join=draw.choice(["", ","]), role=role, tracks="")

    def credit() -> str:
        return artist(draw.choice(ROLES))

    def track() -> str:
        duration = f"{draw.randint(1, 9)}:{draw.randint(10, 59)}"
        parts = _tag("position", draw.randint(1, 20)) + _tag("title", words(5)) + _tag("duration", duration)
        return _tag("track", parts + (some("extraartists", 1, 2, credit) if draw.random() < 0.3 else ""))

    def video() -> str:
        text = _tag("title", words(8)) + _tag("description", f"{words(20)}&#13;\n{words(20)}")
        return f'<video src="https://video.example/{draw.getrandbits(44):x}" duration="310" embed="true">{text}</video>'

    def company() -> str:
        id = draw.randint(1, 99_999)
        return element("company", id=id, name=words(3), catno="", resource_url=f"https://api.example/labels/{id}")

    descriptions = some("descriptions", 2, 3, lambda: _tag("description", words(1)))
    parts = [
        some("images", 1, 6, lambda: '<image type="secondary" uri="" uri150="" width="600" height="595"/>'),
        some("artists", 1, 2, artist),
        _tag("title", words(6)),
        some("labels", 1, 2, lambda: f'<label name="{words(2)}" catno="SK 26" id="{draw.randint(1, 9999)}"/>'),
        some("extraartists", 0, 7, credit),
        _tag("formats", f'<format name="Vinyl" qty="1" text="">{descriptions}</format>'),
        some("genres", 1, 2, lambda: _tag("genre", draw.choice(["Electronic", "Rock", "Jazz"]))),
        some("styles", 1, 3, lambda: _tag("style", draw.choice(STYLES))),
        _tag("country", draw.choice(["US", "UK", "Germany", "Japan"])),
        _tag("released", f"{draw.randint(1960, 2024)}-06-00"),
        _tag("notes", words(60)),
        _tag("data_quality", "Needs Vote"),
        f'<master_id is_main_release="true">{draw.randint(1, 2_000_000)}</master_id>',
        some("tracklist", 2, 16, track),
        some("identifiers", 0, 4, lambda: f'<identifier type="Matrix / Runout" value="{words(4)}"/>'),
        some("videos", 0, 4, video),
        some("companies", 0, 5, company),
    ]
    return "".join(parts)
