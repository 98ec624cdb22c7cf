"""Reads job files: YAML whose values stay as written, with a line for every key."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from fastclick.errors import UsageError
from fastclick.jobs.model import Job, Match, OutputRules, Place, Rule, suggest
from fastclick.options import JobText
lazy from fastclick.jobs.mistakes import validate

_BUILT_IN = Path(__file__).with_name("builtin")
# Aliases can make a small file describe a huge or endless document.
_MOST_NODES = 200_000
_DEEPEST = 16


@dataclass(frozen=True)
class JobFile:
    job: Job
    name: str | None = None  # of a built-in job, or the path as given; None for a job made of flags alone
    built_in: bool = False
    lines: Mapping[Place, int] = field(default_factory=dict)

    def locate(self, place: Place) -> str:
        return f"{self.name}, line {line_of(self.lines, place)}"

    @property
    def users(self) -> bool:
        return self.name is not None and not self.built_in


def line_of(lines: Mapping[Place, int], place: Place) -> int:
    """The line of a place, or of the nearest one around it that is written out."""
    return next((lines[place[:end]] for end in range(len(place), 0, -1) if place[:end] in lines), 1)


@functools.cache
def built_in_names() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.yaml"))


def built_in_text(name: str) -> str:
    if name not in built_in_names():
        raise UsageError(f"there is no built-in job {name!r}{suggest(name, built_in_names())}")
    return (_BUILT_IN / f"{name}.yaml").read_text(encoding="utf-8")


def load_job(name: str) -> JobFile:
    """A built-in job by its name, or a job file by its path."""
    if isinstance(name, JobText):
        return parse_job(str(name), name.content)
    if name in built_in_names():
        return _built_in(name)
    try:
        content = Path(name).read_bytes()
    except OSError as error:
        hint = suggest(name, built_in_names()) if name.isidentifier() else ""
        raise UsageError(f"the job {name!r} is not built in, and as a file: {error.strerror}{hint}") from None
    return parse_job(name, content)


@functools.lru_cache(maxsize=16)
def parse_job(name: str, content: bytes) -> JobFile:
    document = _Document(name, content)
    job, mistakes = validate(document.data)
    found = sorted(document.mistakes + [(line_of(document.lines, place), text) for place, text in mistakes])
    if found or job is None:
        raise UsageError("\n".join(f"{name}, line {line}: {text}" for line, text in dict.fromkeys(found)))
    return JobFile(job, name, lines=document.lines)


@functools.cache
def _built_in(name: str) -> JobFile:
    """The tests validate the built-in jobs, so that using one does not pay for importing pydantic."""
    document = _Document(name, built_in_text(name).encode())

    def output(keys: dict[str, Any]) -> OutputRules:
        columns = {column: Rule(**rule) for column, rule in keys["columns"].items()}
        return OutputRules(**{**keys, "columns": columns, "each": Rule(**keys["each"]) if "each" in keys else None})

    data = document.data
    match = Match(**data["match"]) if "match" in data else None
    job = Job(**{**data, "outputs": [output(keys) for keys in data["outputs"]], "match": match})
    return JobFile(job, name, built_in=True, lines=document.lines)


class _Document:
    """A job file as lists, dicts and strings, with the short forms expanded."""

    def __init__(self, name: str, content: bytes) -> None:
        self.lines: dict[Place, int] = {}
        self.mistakes: list[tuple[int, str]] = []
        self._name = name
        try:
            root = yaml.compose(content, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise UsageError(f"{name}, line {line}: this is not YAML: {error.problem}") from None
        except yaml.YAMLError:
            raise UsageError(f"{name}: this is not YAML in UTF-8") from None
        self.data = _expand_job(self._plain(root, ()) if root else {})

    def _plain(self, node: yaml.Node, place: Place) -> Any:
        self.lines.setdefault(place, node.start_mark.line + 1)
        if len(place) > _DEEPEST or len(self.lines) > _MOST_NODES:
            raise UsageError(f"{self._name}, line {node.start_mark.line + 1}: too deep or too large for a job")
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.value or node.style else None
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*place, position)) for position, item in enumerate(node.value)]
        mapping: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                self.mistakes.append((line, 'expected a name; a template needs quotes, as in "{id}"'))
            elif key.value in mapping:
                self.mistakes.append((line, f"{key.value!r} is given twice"))
            else:
                self.lines[(*place, key.value)] = line
                mapping[key.value] = self._plain(value, (*place, key.value))
        return mapping


# The expanders pass on whatever has the wrong shape, for validation to report.
Expander = Callable[[Any], Any]


def _keys(data: Any, **expanders: Expander) -> Any:
    if not isinstance(data, dict):
        return data
    return {key: expanders[key](value) if key in expanders else value for key, value in data.items()}


def _values(expand: Expander) -> Expander:
    return lambda data: {key: expand(value) for key, value in data.items()} if isinstance(data, dict) else data


def _items(expand: Expander) -> Expander:
    return lambda data: [expand(item) for item in data] if isinstance(data, list) else data


def _listed(value: Any) -> Any:
    return value if value is None or isinstance(value, list) else [value]


def _switch(value: Any) -> Any:
    return {"true": True, "false": False}.get(value, value) if isinstance(value, str) else value


def _expand_job(data: Any) -> Any:
    return _keys(
        data,
        outputs=_items(_expand_output),
        keep_raw=_switch,
        needs=_listed,
        match=lambda match: _keys(match, fields=_items(_listed)),
        bots=_values(lambda operator: _keys(operator, domains=_listed, ranges=_listed)),
    )


def _expand_output(data: Any) -> Any:
    return _keys(
        data,
        columns=_values(_expand_rule),
        each=_expand_rule,
        where=_expand_conditions,
        unless=_expand_conditions,
        key=_listed,
        time=_listed,
    )


def _expand_rule(data: Any) -> Any:
    if not isinstance(data, dict):
        return {"from_": _listed(data) or []}
    steps = _items(lambda step: {step: None} if isinstance(step, str) else step)
    rule = {"from_" if key == "from" else key: value for key, value in data.items()}
    return _keys(rule, from_=_listed, apply=lambda value: steps(_listed(value)), required=_switch, rescue=_switch)


def _expand_conditions(data: Any) -> Any:
    names = _listed(data) or []
    return dict.fromkeys(names) if all(isinstance(name, str) for name in names) else _values(_listed)(data)
