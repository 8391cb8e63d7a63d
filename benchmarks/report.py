"""One shape for every benchmark's results, so that `make bench` prints them as one table."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Row:
    """One measurement beside its baseline and its target, each already in words with its unit."""

    name: str
    measured: str
    baseline: str
    value: str
    target: str
    met: bool

    @classmethod
    def ratio(cls, name: str, measured: float, baseline: float, *, at_most: float, unit: str = "s") -> Self:
        ratio = measured / baseline
        figures = (f"{figure:.2f} {unit}" for figure in (measured, baseline))
        return cls(name, next(figures), next(figures), f"{ratio:.2f}x", f"<= {at_most:g}x", ratio <= at_most)

    @classmethod
    def limit(cls, name: str, measured: float, *, at_most: float, unit: str = "") -> Self:
        figure = f"{round(measured, 2):g} {unit}".strip()
        return cls(name, figure, "", figure, f"<= {at_most:g} {unit}".strip(), measured <= at_most)

    @classmethod
    def share(cls, name: str, right: int, total: int, *, at_least: float) -> Self:
        """`at_least` is a fraction. No cases at all is a miss."""
        share = right / total if total else 0.0
        return cls(name, f"{right} of {total}", "", f"{share:.2%}", f">= {at_least:.0%}", share >= at_least)


def print_table(rows: Iterable[Row]) -> bool:
    """Print the rows as a Markdown table. True if every target was met."""
    every = list(rows)
    lines = [("Benchmark", "Measured", "Baseline", "Result", "Target", "Met")]
    lines += [(r.name, r.measured, r.baseline, r.value, r.target, "yes" if r.met else "NO") for r in every]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in (lines[0], ["-" * width for width in widths], *lines[1:]):
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)), "|")
    return all(row.met for row in every)
