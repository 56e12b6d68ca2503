"""Medians with their spread, and the tables and verdicts made of them."""

import math
import statistics
from dataclasses import dataclass


class Figure:
    """A median, and half the distance between the quartiles."""

    def __init__(self, values):
        self.median = statistics.median(values) if values else math.nan
        quartiles = statistics.quantiles(values, method="inclusive") if len(values) > 1 else [0]
        self.spread = (quartiles[-1] - quartiles[0]) / 2


@dataclass
class Sample:
    cost: Figure
    added: Figure


def print_table(title, rows, scale=1):
    """`rows` maps a label to a Sample for each tool. The first tool is the baseline."""
    tools = list(dict.fromkeys(tool for samples in rows.values() for tool in samples))

    def cell(samples, tool):
        if tool not in samples:
            return "-"
        figure, sign = (samples[tool].cost, "") if tool == tools[0] else (samples[tool].added, "+")
        return f"{figure.median / scale:{sign},.0f} ±{figure.spread / scale:,.0f}"

    lines = [[title, *tools]]
    lines += [[label, *(cell(samples, tool) for tool in tools)] for label, samples in rows.items()]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print()
    for label, *cells in lines:
        print(label.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ", flush=True)


@dataclass
class Target:
    name: str
    value: float
    limit: float
    unit: str
    spread: float = 0

    @property
    def met(self):
        return self.value <= self.limit

    def __str__(self):
        spread = f" ±{self.spread:,.2f}" if self.spread else ""
        doubt = " (within the spread)" if abs(self.value - self.limit) < self.spread else ""
        return (
            f"{'met   ' if self.met else 'MISSED'}  {self.name}: "
            f"{self.value:,.2f}{spread} {self.unit}, limit {self.limit:,.2f}{doubt}"
        )
