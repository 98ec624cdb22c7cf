"""Access logs in the combined format."""

from collections.abc import Iterator
from urllib.parse import quote

import numpy as np
import pyarrow.compute as pc

from fastclick.generate import draw, words
from fastclick.generate.draw import Vocabulary, join


def access_log(
    rows: int, *, paths: int = 5000, agents: int = 240, distinct_urls: bool = False, start: int = 0, seed: int = 0
) -> Iterator[bytes]:
    """Yields a log in pieces, in time order. A tenth of its requests carry tracking parameters."""
    random = np.random.default_rng([seed, start])
    quoted = [quote(page) for page in words.pages(paths)]
    pages = Vocabulary(quoted)
    user_agents = Vocabulary(words.agents(agents))
    methods = Vocabulary(["GET", "POST", "HEAD"], [94, 4, 2])
    tracking = Vocabulary(["", "?utm_source=newsletter&utm_medium=email", "?gclid=Cj0KCQiA5rGuBhCn"], [90, 6, 4])
    protocols = Vocabulary(["HTTP/1.1", "HTTP/2.0", "HTTP/1.0"], [55, 44, 1])
    statuses = Vocabulary(["200", "304", "404", "301", "302", "500"], [84, 7, 4, 3, 1.5, 0.5])
    internal = [f"https://shop.example{page}" for page in quoted[:200]]
    referers = Vocabulary(["-", "https://www.google.com/", *internal], [200, 60] + [1] * len(internal))
    for numbers in draw.chunks(start, rows):
        count = len(numbers)
        page = pages.draw(random, count)
        if distinct_urls:
            page = join(page, "/", draw.decimal(numbers))
        status = statuses.draw(random, count)
        size = pc.if_else(pc.equal(status, "304"), "-", draw.decimal(random.lognormal(9, 1.3, count).astype(np.int64)))
        time = draw.spell_seconds(draw.moments(random, numbers), "%d/%b/%Y:%H:%M:%S +0000")
        request = (methods.draw(random, count), " ", page, tracking.draw(random, count), " ")
        yield draw.contents(
            join(
                draw.addresses(random, count), " - - [", time, '] "', *request, protocols.draw(random, count), '" ',
                status, " ", size, ' "', referers.draw(random, count), '" "', user_agents.draw(random, count), '"\n',
            )
        )  # fmt: skip
