"""What the JSON and YAML readers share: a list is handed over an item at a time, never held whole."""

from dataclasses import dataclass
from typing import Any, Final

from ..names import Json

MOST_OBJECT_BYTES: Final = 32 * 2**20
"""One object's text. The API server stores 1.5 MiB at most, so this leaves room for any indentation."""

CUT_OFF: Final = "it is cut off"


class Unreadable(Exception):
    """Why the text is not Kubernetes objects, as a clause that follows the file's name."""


@dataclass(frozen=True)
class Item:
    """A member of a list. `head` is what the list has said of itself so far."""

    value: Any
    head: Json


@dataclass(frozen=True)
class End:
    """The end of a document: a bare object, or a list's own fields."""

    head: Json
    was_list: bool
