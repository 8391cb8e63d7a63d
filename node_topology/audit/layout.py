"""Lines and tables for a terminal of 120 columns. Whatever a cluster said is escaped on its way through."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Final

import click

from ..kube.text import printable

WIDTH: Final = 120

_COMMAND = re.compile(r"`[^`]{1,110}`")
_UNBROKEN_SPACE = "\0"  # free for this, since `printable` has escaped any other


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:].rstrip('.')}."


@lru_cache(maxsize=1024)
def wrapped(words: str, indent: int = 0) -> str:
    """Broken at spaces, but not inside a command, so that it can be copied."""
    words, margin = printable(words), " " * indent
    if indent + len(words) <= WIDTH:
        return margin + words
    words = _COMMAND.sub(lambda command: command[0].replace(" ", _UNBROKEN_SPACE), words)
    lines = textwrap.fill(
        words, WIDTH, initial_indent=margin, subsequent_indent=f"{margin}  ", break_on_hyphens=False
    )
    return lines.replace(_UNBROKEN_SPACE, " ")


def heading(words: str, colour: str | None = None) -> str:
    """With colours, which `click.echo` removes in a pipe."""
    return click.style(wrapped(words), bold=True, fg=colour)


def paragraphs(sections: Iterable[Sequence[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def fits(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    return _total(_widths(header, rows)) <= WIDTH


def columns(header: Sequence[str], rows: Sequence[Sequence[str]], width: int = WIDTH) -> list[str]:
    """Aligned lines under a bold header. An empty column is left out, and a cell too wide loses its middle."""
    rows = [list(map(printable, row)) for row in rows]
    widths = _widths(header, rows)
    while _total(widths) > width:
        widths[widths.index(max(widths))] -= 1
    lines = [
        "  ".join(
            cut(cell, most).ljust(most) for cell, most in zip(row, widths, strict=True) if most
        ).rstrip()
        for row in (header, *rows)
    ]
    return [click.style(lines[0], bold=True), *lines[1:]]


def _widths(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[int]:
    return [
        max(len(name), *map(len, cells)) if any(cells) else 0
        for name, *cells in zip(header, *rows, strict=True)
    ]


def _total(widths: Sequence[int]) -> int:
    return sum(width + 2 for width in widths if width) - 2


def cut(cell: str, most: int) -> str:
    if len(cell) <= most:
        return cell
    end = (most - 3) // 2
    return f"{cell[: most - 3 - end]}...{cell[len(cell) - end :]}"
