"""JSON of any length in bounded memory. Only the outer brackets are walked here; `json` parses each item."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from ..names import Json
from .documents import CUT_OFF, MOST_OBJECT_BYTES, End, Item, Unreadable

_CHUNK = 2**20
_NOT_SPACE = re.compile(r"[^ \t\r\n\ufeff\x1a]")  # joined files keep their marks; Windows `copy` adds ^Z
_LONGEST_LITERAL = 12


def read_json(read: Callable[[int], str]) -> Iterator[Item | End]:
    """Any number of documents, one after another."""
    text = _Text(read)
    while mark := text.peek():
        head: Json = {}
        was_list = mark == "["
        if was_list:
            yield from (Item(text.value(), head) for _ in text.members("[", "]"))
        else:
            for _ in text.members("{", "}"):
                key = str(text.value())
                text.take(":")
                if key == "items" and text.peek() == "[":
                    was_list = True
                    yield from (Item(text.value(), head) for _ in text.members("[", "]"))
                else:
                    head[key] = text.value()
        yield End(head, was_list)


class _Text:
    """A window that slides over the input."""

    def __init__(self, read: Callable[[int], str]) -> None:
        self._read = read
        self._decode = json.JSONDecoder().raw_decode
        self._window = ""
        self._at = 0
        self._lines_before = 0

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while not (found := _NOT_SPACE.search(self._window, self._at)):
            self._at = len(self._window)
            if not self._slide():
                return ""
        self._at = found.start()
        return found.group()

    def take(self, marks: str) -> str:
        mark = self.peek()
        if not mark:
            raise Unreadable(CUT_OFF)
        if mark not in marks:
            raise self._invalid(f"expected {' or '.join(marks)} but found {mark!r}", self._at)
        self._at += 1
        return mark

    def members(self, opening: str, closing: str) -> Iterator[None]:
        """Stops before each member of an array or object, for the caller to read it."""
        self.take(opening)
        if self.peek() == closing:
            self.take(closing)
            return
        yield
        while self.take("," + closing) == ",":
            yield

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decode(self._window, self._at)
            except json.JSONDecodeError as error:
                at_edge = error.pos > len(self._window) - _LONGEST_LITERAL
                misplaced = self._window.startswith(("}", "]", ","), error.pos)
                if misplaced or not (at_edge or error.msg.startswith("Unterminated")):
                    raise self._invalid(error.msg.removesuffix(" at").lower(), error.pos) from None
                if not self._slide():
                    raise Unreadable(CUT_OFF) from None
            except ValueError:
                raise self._invalid("a number is too long", self._at) from None
            else:
                at_edge = end > len(self._window) - _LONGEST_LITERAL  # a number may go on in the next chunk
                if not (at_edge and self._slide()):
                    self._at = end
                    return value

    def _slide(self) -> bool:
        pending = len(self._window) - self._at
        if pending > MOST_OBJECT_BYTES:
            raise Unreadable(f"one object in it is over {MOST_OBJECT_BYTES >> 20} MiB")
        more = self._read(max(_CHUNK, pending))
        if more:
            self._lines_before += self._window.count("\n", 0, self._at)
            self._window, self._at = self._window[self._at :] + more, 0
        return bool(more)

    def _invalid(self, why: str, position: int) -> Unreadable:
        line = self._lines_before + self._window.count("\n", 0, position) + 1
        return Unreadable(f"line {line} is not valid JSON ({why})")
