"""The asv suite: the time and the peak memory of each path, on inputs of a fixed size."""

import os
import sys
from collections import deque
from contextlib import ExitStack
from pathlib import Path

import fastclick
from bench import inputs, race
from bench.race import FASTCLICK
from bench.rig import Rig, temporary_server
from bench.whole import load

ROWS = int(os.environ.get("FASTCLICK_BENCH_ROWS", 200_000))


def _input(format, **options):
    """Kept in the working folder, which asv shares among a class's benchmarks once it has a `setup_cache`."""
    rows = ROWS // 20 if format == "releases" else ROWS
    return inputs.plain(Rig(Path.cwd()), format, rows, **options)


class _Path:
    """A path is a command. Each sample is one whole run, after a fresh `setup`."""

    number, repeat, rounds, warmup_time, timeout = 1, 5, 2, 0, 600

    def setup_cache(self):
        pass

    def time_command(self, *_):
        race.run(self.command)

    def track_peak_memory(self, *_):
        return race.run(self.command)["peak_mb"]

    track_peak_memory.unit = "MB"


class _Read(_Path):
    def read(self, path):
        self.path = path
        self.command = [sys.executable, "-c", f"import fastclick\nfor _ in fastclick.read({str(path)!r}): pass"]
        next(fastclick.read(path))

    def time_in_process(self, _):
        deque(fastclick.read(self.path), 0)


class Formats(_Read):
    param_names, params = ["format"], ["ndjson", "json", "xml", "csv", "combined"]

    def setup(self, format):
        self.read(_input(format))


class Compression(_Read):
    param_names, params = ["compression"], list(inputs.COMPRESSIONS)

    def setup(self, kind):
        self.read(inputs.packed(Rig(Path.cwd()), _input("ndjson"), kind))


class Outputs(_Path):
    param_names, params = ["output"], ["parquet", "csv", "ndjson", "arrow"]

    def setup(self, suffix):
        self.command = [*FASTCLICK, "convert", _input("ndjson"), "-o", f"converted.{suffix}"]


class _Load(_Path):
    def connect(self):
        self.cleanup = ExitStack()
        self.rig = Rig(Path.cwd(), self.cleanup.enter_context(temporary_server()))
        self.rig.clear()

    def teardown(self, _):
        self.cleanup.close()


class Merges(_Load):
    MODES = {
        "increasing ids": ({}, []),
        "random ids": ({"random_ids": True, "repeats": 0.01}, []),
        "half update": ({"repeats": 0.5}, []),
        "half replace": ({"repeats": 0.5}, ["--on-conflict", "replace"]),
        "half skip": ({"repeats": 0.5}, ["--on-conflict", "skip"]),
        "half newest": ({"repeats": 0.5}, ["--newest", "timestamp"]),
        "postbacks": ({"repeats": 1}, ["--on-missing", "reject"]),
        "atomic": ({}, ["--atomic"]),
    }
    param_names, params = ["mode"], list(MODES)

    def setup(self, mode):
        options, flags = self.MODES[mode]
        self.connect()
        race.run(load(self.rig, _input("ndjson", random_ids=options.get("random_ids", False))))
        self.rig.sql("vacuum analyze", "checkpoint")
        self.command = load(self.rig, _input("ndjson", start=ROWS, **options), *flags)


class Jobs(_Load):
    FORMATS = {"clicks": "ndjson", "access": "combined", "crawl": "combined", "discogs": "releases"}
    param_names, params = ["job"], [*FORMATS, "adserver", "inferred"]

    def setup(self, job):
        self.connect()
        if job == "adserver":
            self.command = load(self.rig, inputs.ad_requests(self.rig, ROWS), "--job", job)
        elif job == "inferred":
            self.command = load(self.rig, _input("releases"), "--table", "inferred")
        else:
            self.command = load(self.rig, _input(self.FORMATS[job]), "--job", job)


class StartUp:
    def time_help(self):
        race.run([*FASTCLICK, "--help"])
