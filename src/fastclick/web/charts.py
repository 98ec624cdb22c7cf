"""Lays out stacked bar charts. Places are percentages, so the SVG fills any width and its text keeps its size."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fastclick.postgres.views import Row

MOST_LABELS = 5
FEWEST_SLOTS = 14  # a few bars must not grow as wide as the page
_GAP = 0.22  # of a slot


class Block(NamedTuple):
    series: str
    top: float
    height: float


class Bar(NamedTuple):
    row: Row
    left: float
    blocks: list[Block]
    labelled: bool


@dataclass(frozen=True)
class Chart:
    bars: list[Bar]
    width: float  # of a bar
    ticks: list[tuple[float, float]]  # a value and its place


def bar_chart(rows: Sequence[Row], series: Sequence[str]) -> Chart:
    """Negative values, such as refunds, hang below the zero line."""
    values = [[float(row[name]) for name in series] for row in rows]
    highest = max((sum(value for value in stack if value > 0) for stack in values), default=0)
    lowest = min((sum(value for value in stack if value < 0) for stack in values), default=0)
    step = _round_up(max(highest - lowest, 4) / 4)
    steps = range(math.floor(lowest / step), max(math.ceil(highest / step), 1) + 1)
    top, unit = steps[-1] * step, 100 / ((len(steps) - 1) * step)

    def blocks(stack: list[float]) -> Iterator[Block]:
        above = below = 0.0
        for name, value in zip(series, stack, strict=True):
            if value > 0:
                above += value
                yield Block(name, (top - above) * unit, value * unit)
            elif value < 0:
                yield Block(name, (top - below) * unit, -value * unit)
                below += value

    slots = max(len(rows), FEWEST_SLOTS)
    slot, every = 100 / slots, math.ceil(slots / MOST_LABELS)
    first_label = min(every // 2, len(rows) - 1)
    bars = [
        Bar(row, (place + _GAP / 2) * slot, list(blocks(stack)), place % every == first_label)
        for place, (row, stack) in enumerate(zip(rows, values, strict=True))
    ]
    return Chart(bars, slot * (1 - _GAP), [(number * step, (top - number * step) * unit) for number in steps])


def _round_up(step: float) -> float:
    power = 10.0 ** math.floor(math.log10(step))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= step)
