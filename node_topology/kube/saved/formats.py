"""JSON and YAML, parsed by ijson and PyYAML, with their errors put in a user's words."""

import re
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import ijson
import yaml

from .documents import CUT_OFF, DocumentEnd, Events, ListItem, Unreadable, built, documents

_SURROGATE = "it holds a lone surrogate, such as \\ud800, which is only half of a character"
# ijson would read this one as a question mark. It refuses the other half by itself.
_LONE_HIGH_SURROGATE = re.compile(r"\\(?<!\\\\)u[dD][89abAB]\w\w(?:[^\\]|\\[^u]|\\u[^dD]|\\u[dD][^c-fC-F])")

# As Kubernetes reads YAML for its string fields: timestamps, `1e3` and `no` all stay text.
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_BRACKETS = {
    yaml.MappingStartEvent: "start_map",
    yaml.MappingEndEvent: "end_map",
    yaml.SequenceStartEvent: "start_array",
    yaml.SequenceEndEvent: "end_array",
}
_ALIAS_ALLOWANCE = 2_000_000
_ALIAS_GROWTH = 100


def read_json(chunks: Iterator[str]) -> Iterator[ListItem | DocumentEnd]:
    ended = False

    def read(size: int) -> bytes:
        nonlocal ended
        chunk = next(chunks, "") if size else ""
        ended = bool(size and not chunk)
        if _LONE_HIGH_SURROGATE.search(chunk):
            raise Unreadable(_SURROGATE)
        return chunk.encode()

    try:
        events = ijson.basic_parse(SimpleNamespace(read=read), multiple_values=True, use_float=True)
        yield from documents(events)
    except UnicodeDecodeError:
        raise Unreadable(_SURROGATE) from None
    except ijson.JSONError as error:
        said = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        why, near, *_ = (*said.splitlines(), "")
        if ended:
            raise Unreadable(CUT_OFF) from None
        why = why.rpartition("error: ")[2].rstrip(".")
        raise Unreadable(f"it is not valid JSON near {' '.join(near.split())!r} ({why})") from None


def read_yaml(chunks: Iterator[str]) -> Iterator[ListItem | DocumentEnd]:
    try:
        typed_items = False
        for piece in documents(_YamlEvents(chunks).events()):
            if isinstance(piece, ListItem):
                typed_items = isinstance(piece.value, dict) and "apiVersion" in piece.value
            elif piece.was_list and typed_items and list(piece.head) == ["apiVersion"]:
                # Half a YAML list is still YAML. What gives it away is that kubectl writes `kind` last.
                raise Unreadable(
                    f"{CUT_OFF}: kubectl ends a list with `kind: List`, and that line is missing"
                )
            yield piece
    except yaml.MarkedYAMLError as error:
        if "end of stream" in (error.problem or ""):
            raise Unreadable(CUT_OFF) from None
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Unreadable(f"it is cut off or is not valid YAML at line {line} ({error.problem})") from None
    except yaml.YAMLError:
        raise Unreadable("it holds characters that YAML does not allow") from None


class _YamlEvents:
    """PyYAML's events in ijson's spelling. Sizes are in characters, so a long string weighs what it costs."""

    def __init__(self, chunks: Iterator[str]) -> None:
        loader: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
        self._next = loader(SimpleNamespace(read=lambda _: next(chunks, ""))).get_event
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = self._aliased = 0

    def events(self) -> Events:
        while (kind := type(event := self._next())) is not yaml.StreamEndEvent:
            before, name, value = self._size, "value", None
            if kind is yaml.ScalarEvent:
                value = event.value
                self._size += 1 + len(value)
                if event.implicit[0]:
                    value = int(value) if _INTEGER.fullmatch(value) else _WORDS.get(value, value)
            elif kind in _BRACKETS:
                name = _BRACKETS[kind]
                self._size += 1
            else:
                if kind is yaml.AliasEvent:
                    yield name, self._alias(event)
                continue
            if anchor := getattr(event, "anchor", None):
                name, value = "value", built(name, value, self.events())
                self._anchors[anchor] = value, self._size - before
            yield name, value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise Unreadable(f"line {event.start_mark.line + 1} uses *{event.anchor}, which is not defined")
        value, size = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > _ALIAS_ALLOWANCE + _ALIAS_GROWTH * (self._size - self._aliased):
            raise Unreadable(f"its aliases make it over {_ALIAS_GROWTH} times larger")
        return value
