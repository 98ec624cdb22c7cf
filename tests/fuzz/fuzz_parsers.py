"""Feeds mutated inputs to detection and to every tokenizer. `run`, beside this file, does so under sanitizers.

A case fails if it crashes, raises anything but the product's own errors, yields invalid Arrow or JSON, or gives a
result that depends on where blocks are cut or on the SIMD level. `--seed N --rounds 1` repeats case N.
"""

import argparse
import itertools
import json
import random
import sys
import time
from pathlib import Path

from blockwise import pick, read_as, select, simd_levels

from fastclick import formats
from fastclick.errors import FastclickError
from fastclick.options import Reading
from fastclick.plan import Plan

SEEDS = Path(__file__).parent / "seeds"
PIECES = [
    *(bytes([byte]) for byte in b"{}[]\",:;\\<>/&'= \t\r\n\0#%-+.0\x1e\xc3\xff"),
    *rb'\u \ud83d \u0000 \x2 \" "" null true 1e999 <!-- --> <![CDATA[ ]]> <? ?> </ /> &# &amp; &nGt; <!DOCTYPE'.split(),
    *[b"\xef\xbb\xbf", b"\r\n", b"\n#Fields: ", b"9" * 40, b"x" * 70, b" " * 70, b"[" * 520, b"<a>" * 520],
]
PATHS = ["id", "a", "b", "a/b", "a/1", "a/2/b", "//b", "a//a", "/id", ".", "$index", "$record", "timestamp", "ip"]
TYPES = ["text", "text", "varchar(3)", "bigint", "numeric(9,2)", "timestamptz", "inet", "jsonb", "text[]", "uuid"]
LEVELS = simd_levels()


def mutate(rng, data, others):
    data = bytearray(data * rng.choice([1, 1, 1, 5]))
    for _ in range(rng.choice([0, 1, 1, 2, 4, 12])):
        at, size = rng.randint(0, len(data)), rng.choice([0, 1, 1, 2, 10, 80])
        source = rng.choice([bytes(data), rng.choice(others)])
        start = rng.randint(0, len(source))
        pieces = [
            b"",
            rng.choice(PIECES),
            rng.choice(PIECES),
            rng.randbytes(size),
            source[start:][: rng.randint(1, 99)],
        ]
        data[at : at + size] = rng.choice(pieces)
    return bytes(data[: rng.randint(0, len(data))] if rng.random() < 0.3 else data)


def random_plan(rng, format):
    paths = [*PATHS, *format.fields]

    def random_pick():
        flags = {flag: rng.random() < 0.3 for flag in ("rescue", "exact")}
        return pick(*rng.sample(paths, rng.choice([1, 1, 2])), type=rng.choice(TYPES), **flags)

    def random_selection():
        each = rng.choice([None, None, None, "a", "//b", "a/b", "."])
        return select(*(random_pick() for _ in range(rng.randrange(8))), each=each, rest=rng.random() < 0.7)

    return Plan(tuple(random_selection() for _ in range(rng.randint(1, 3))))


def outcome(format, data, plan, block, level):
    try:
        return read_as(format, data, plan, block, level)
    except FastclickError:
        return None


def run_case(number, seeds):
    rng = random.Random(number)
    original = rng.choice(seeds)
    data = mutate(rng, original, seeds)
    try:
        # Mostly the original's format, as for damage that lies past the head.
        format = formats.detect(original if rng.random() < 0.7 else data, True, Reading())
    except FastclickError:
        return
    plan = random_plan(rng, format)
    whole = outcome(format, data, plan, None, None)
    block = rng.randint(max(1, len(data) // 40), len(data) + 1)
    assert outcome(format, data, plan, block, rng.choice(LEVELS)) == whole, f"blocks of {block} change the result"
    for index, selection in enumerate(plan.selections):
        for *_, rest in whole.rows[index] if whole and selection.rest else ():
            assert isinstance(json.loads(rest or "{}", parse_int=str), dict)


def fuzz(first, rounds=None, seconds=None, only="", progress=None):
    seeds = [path.read_bytes() for path in sorted(SEEDS.glob(f"{only}*"))]
    started, done = time.monotonic(), 0
    for number in itertools.islice(itertools.count(first), rounds):
        if seconds is not None and time.monotonic() - started > seconds:
            break
        if progress:
            print(f"\rcase {number} ", end="", file=progress, flush=True)  # a sanitizer leaves no traceback
        try:
            run_case(number, seeds)
        except Exception as error:
            error.add_note(f"repeat with: --seed {number} --rounds 1 --only '{only}'")
            raise
        done += 1
    return done


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the number of the first case")
    parser.add_argument("--only", default="", help="use the seed files whose names start with this")
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--rounds", type=int)
    length.add_argument("--seconds", type=float)
    parser.add_argument("--trace", action="store_true", help="print each case's number before it runs")
    arguments = parser.parse_args()
    progress = sys.stderr if arguments.trace else None
    done = fuzz(arguments.seed, arguments.rounds, arguments.seconds, arguments.only, progress)
    print(f"{done} cases, {time.process_time():.0f} s of CPU time, no failure", file=sys.stderr)


if __name__ == "__main__":
    main()
