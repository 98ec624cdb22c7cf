"""Compares fastclick with its peers, and prints each ratio beside its target."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from bench.race import API, Failure
from bench.rig import Rig, temporary_server
from bench.scenarios import SCENARIOS

HERE = Path(__file__).parent
FEWEST_ROWS = 1000


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m bench", description=__doc__, epilog="Scenarios: " + ", ".join(SCENARIOS)
    )
    parser.add_argument("scenarios", nargs="*", help="names, or their beginnings; else all")
    parser.add_argument("--rows", type=int, default=2_000_000, help="the size; some scenarios take a share of it")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2, help="connections, for everyone who can use several")
    parser.add_argument("--peers", type=Path, default=HERE / ".venv", help="the peers' environment; made if missing")
    parser.add_argument("--without", nargs="+", default=[], metavar="PEER", help="leave out some peers, or api")
    parser.add_argument("--json", type=Path, help="write the results here too")
    given = parser.parse_args()
    if unknown := [name for name in given.scenarios if not any(each.startswith(name) for each in SCENARIOS)]:
        parser.error(f"no scenario starts with {unknown[0]}")
    if given.workers < 2 or given.rows < FEWEST_ROWS:
        parser.error(f"it takes at least 2 workers and {FEWEST_ROWS} rows")
    return given


def peers_python(environment: Path) -> Path:
    python = environment.absolute() / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", HERE / "requirements.txt"], check=True)
    return python


def show(name: str, result: dict) -> None:
    if "error" in result:
        return print(f"\n{name}: FAILED\n{result['error']}", flush=True)
    print(f"\n{name}: {result['records']:,} records ({result['took']:.0f} s in all)")
    for each in result["contenders"]:
        sizes = "".join(f"{each[key]:8.0f} MB {key[:-3]}" for key in each if key.endswith("_mb"))
        runs = f"{len(each['runs'])} of {min(each['runs']):.2f} to {max(each['runs']):.2f} s"
        print(f"  {each['name']:34}{each['seconds']:8.3f} s{sizes}   {runs}{', same rows' * each['same_rows']}")
    for goal in result["goals"]:
        verdict = f"target {'<=' if goal['at_most'] else '>='} {goal['target']}: {'met' if goal['met'] else 'MISSED'}"
        print(f"  > {goal['name']}: {goal['value']:,.2f}   {verdict if goal['target'] else ''}", flush=True)


def measure(name: str, given: argparse.Namespace, rig: Rig) -> dict:
    share, scenario = SCENARIOS[name]
    started = time.monotonic()
    try:
        with contextmanager(scenario)(rig, max(round(given.rows * share), FEWEST_ROWS)) as race:
            race.contenders = [each for each in race.contenders if each.group != API or "api" not in rig.left_out]
            rig.drop_unused()
            os.sync()  # or the inputs would still be on their way to disk
            return race.hold(given.rounds) | {"took": time.monotonic() - started}
    except Failure as failure:
        return {"error": str(failure)}


def main() -> int:
    given = arguments()
    python = peers_python(given.peers)
    results = {}
    with temporary_server() as server, tempfile.TemporaryDirectory(prefix="fastclick-inputs-") as folder:
        rig = Rig(Path(folder), server, given.workers, python, tuple(given.without))
        rig.make_wal(min(max(given.rows // 1000, 80), 8000))
        machine = {"system": platform.platform(), "cores": os.cpu_count(), "postgresql": server.version}
        print(json.dumps(machine))
        for name in dict.fromkeys(n for start in given.scenarios or [""] for n in SCENARIOS if n.startswith(start)):
            results[name] = measure(name, given, rig)
            show(name, results[name])
            if given.json:
                given.json.write_text(json.dumps({"machine": machine, "scenarios": results}, indent=1))
    return any("error" in result for result in results.values())


if __name__ == "__main__":
    sys.exit(main())
