"""The changes for a terminal, and as Markdown for a pull request."""

import re
from collections.abc import Iterator

from ..audit.layout import columns, heading, paragraphs, wrapped
from ..kube.text import printable
from .changes import Changes

_HEADER = ("RESOURCE", "DIFF", "RULES (WEIGHT)")


def rule_lines(changes: Changes) -> list[str]:
    return columns(_HEADER, _rows(changes), width=200) if changes.placement else []


def table_text(changes: Changes) -> str:
    lists = ([heading(title), *(wrapped(line, 2) for line in lines)] for title, lines in _lists(changes))
    return paragraphs([[changes.summary], *lists, rule_lines(changes)])


def markdown_text(changes: Changes) -> str:
    lists = (
        [f"**{title}**", "", *(f"- {_literal(line)}" for line in lines)] for title, lines in _lists(changes)
    )
    rows = [map(str.capitalize, _HEADER), ["---"] * 3, *(map(_literal, row) for row in _rows(changes))]
    table = [f"| {' | '.join(row)} |" for row in rows] if changes.placement else []
    return paragraphs([[changes.summary], *lists, table])


def _rows(changes: Changes) -> list[list[str]]:
    return [
        [one.resource, f"{'+' if one.change == 'add' else '-'} {one.path}", "; ".join(one.rules)]
        for one in changes.placement
    ]


def _lists(changes: Changes) -> Iterator[tuple[str, list[str]]]:
    found = {
        "Warnings": [" ".join(warning.split()) for warning in changes.warnings],
        "Labels and taints": changes.nodes,
        "Pods that restart": [", ".join(changes.restarts)] if changes.restarts else [],
    }
    return ((title, lines) for title, lines in found.items() if lines)


def _literal(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&@#~]", r"\\\g<0>", printable(text))
