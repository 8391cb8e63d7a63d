"""Values from a cluster or a file, as text."""

from typing import Any


def text(value: Any) -> str:
    """What the API would hold, for a value that YAML took for a number, a boolean or null."""
    return str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)


def printable(words: str) -> str:
    """With control characters escaped, so that a name cannot add a line or steer the terminal."""
    if words.isprintable():
        return words
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in words)
