"""Runs contenders in turn, checks that they agree, and sets their ratios beside targets."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

Command = Sequence[str | Path | int]
FASTCLICK = [sys.executable, "-m", "fastclick"]
OURS, API, FLOOR = "fastclick", "fastclick.load()", "the floor"
# After the first round, a contender runs again only if it came this close to the best of its group.
WITHIN_REACH = 1.2
# Of records. Beyond, only the rows of the command and of its peers are compared.
MOST_COMPARED = 1_000_000


class Failure(Exception):
    """A contender failed, or left other rows than the rest."""


def run(*commands: Command, one_core: bool = False) -> dict[str, float]:
    """Measures commands that run side by side. One that prints `seconds N` has timed itself."""
    spelled = [[str(word) for word in command] for command in commands]
    launcher = [sys.executable, "-S", Path(__file__).with_name("launch.py"), json.dumps([spelled, one_core])]
    # fastclick turns numpy's thread pool off to start sooner, so everyone does.
    result = subprocess.run(launcher, capture_output=True, text=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    *printed, last = result.stdout.splitlines() or [""]
    measured = json.loads(last) if result.returncode == 0 else {"codes": [result.returncode]}
    if any(measured.pop("codes")):
        raise Failure(f"{' '.join(spelled[0])[:200]}\n{result.stderr[-1500:]}")
    if printed and printed[0].startswith("seconds "):
        measured["seconds"] = float(printed[0].split()[1])
    return measured


@dataclass
class Contender:
    name: str
    commands: Sequence[Command]  # run side by side
    group: str = "peers"
    rows: Callable[[], object] | None = None  # a digest of what it left; None if it is not meant to leave the same
    repeated: bool = True  # false for one that is far off, and only shown beside the others
    runs: list[dict[str, float]] = field(default_factory=list)

    def median(self, measure: str = "seconds") -> float:
        return median(each[measure] for each in self.runs)


def both_ways(source: Path, rows: Callable[[], object], **options: object) -> list[Contender]:
    """A load by the command, and the same by a program that calls the Python API."""
    flags = [f"--{name.replace('_', '-')}" + f"={value}" * (value is not True) for name, value in options.items()]
    program = f"import fastclick; fastclick.load({str(source)!r}, **{options!r})"
    return [
        Contender(OURS, [[*FASTCLICK, "load", source, *flags]], OURS, rows),
        Contender(API, [[sys.executable, "-c", program]], API, rows),
    ]


@dataclass
class Goal:
    name: str
    value: Callable[[Race], float]
    target: float | None = None
    at_most: bool = False

    def judge(self, race: Race) -> dict[str, object]:
        value = self.value(race)
        met = None if self.target is None else value <= self.target if self.at_most else value >= self.target
        return {"name": self.name, "value": value, "target": self.target, "at_most": self.at_most, "met": met}


def speed(group: str, target: float | None) -> Goal:
    return Goal(f"speed against {group}", lambda race: race.best(group).median() / race.best(OURS).median(), target)


def ratio(name: str, measure: str, group: str, base: str, most: float | None) -> Goal:
    return Goal(name, lambda race: race.best(group).median(measure) / race.best(base).median(measure), most, True)


@dataclass
class Race:
    records: int
    contenders: list[Contender]
    goals: list[Goal]
    reset: Callable[[], None] = lambda: None  # before each run, untimed
    inspect: Callable[[], dict[str, float]] = dict  # more measures, after each run
    one_core: bool = False
    rounds_factor: int = 1  # short runs are noisy and cheap

    def best(self, group: str) -> Contender:
        return min((each for each in self.contenders if each.group == group), key=Contender.median)

    def hold(self, rounds: int) -> dict[str, object]:
        digests = {}
        for contender in self.contenders:
            self._run(contender)
            if contender.rows and (self.records <= MOST_COMPARED or contender.group not in (API, FLOOR)):
                digests[contender.name] = repr(contender.rows())
        if len(set(digests.values())) > 1:
            raise Failure("the rows differ:\n" + "\n".join(f"{name}: {rows}" for name, rows in digests.items()))
        close = [each for each in self.contenders if each.median() <= WITHIN_REACH * self.best(each.group).median()]
        close = [each for each in close if each.repeated]
        for _ in range(rounds * self.rounds_factor - 1):
            close.reverse()  # so that nobody always follows the same neighbour
            for contender in close:
                self._run(contender)
        return {
            "records": self.records,
            "contenders": [
                _summary(each, checked=len(digests) > 1 and each.name in digests) for each in self.contenders
            ],
            "goals": [goal.judge(self) for goal in self.goals],
        }

    def _run(self, contender: Contender) -> None:
        self.reset()
        _warm(contender.commands)
        contender.runs.append(run(*contender.commands, one_core=self.one_core) | self.inspect())


def _warm(commands: Sequence[Command]) -> None:
    """Reads the files that commands name. A system that reclaims idle pages would slow whoever had waited longest."""
    for name in set(re.findall(r"/[^\s'\"]+", " ".join(str(word) for command in commands for word in command))):
        if os.path.isfile(name):
            with open(name, "rb", buffering=0) as file:
                while file.read(1 << 20):
                    pass


def _summary(contender: Contender, checked: bool) -> dict[str, object]:
    medians = {measure: contender.median(measure) for measure in contender.runs[0]}
    times = [each["seconds"] for each in contender.runs]
    return {"name": contender.name, "group": contender.group, "same_rows": checked, **medians, "runs": times}
