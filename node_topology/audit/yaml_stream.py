"""YAML of any length in bounded memory, built from the parser's events.

Scalars are read as Kubernetes would want them: timestamps, `1e3` and `no` all stay text.
"""

import re
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import yaml

from ..names import Json
from .documents import CUT_OFF, End, Item, Unreadable

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_ALIAS_ALLOWANCE = 1_000_000
_ALIAS_GROWTH = 100


def read_yaml(read: Callable[[int], str]) -> Iterator[Item | End]:
    events = _Events(read)
    try:
        while type(event := events.next()) is not yaml.StreamEndEvent:
            if type(event) is yaml.MappingStartEvent:
                yield from _document(events)
            elif type(event) is yaml.SequenceStartEvent:
                yield from (Item(value, {}) for value in events.sequence())
                yield End({}, was_list=True)
            elif type(event) is yaml.ScalarEvent and events.value(event) is not None:
                raise Unreadable(f"line {_line(event)} is plain text, not an object")
    except yaml.MarkedYAMLError as error:
        if "end of stream" in (error.problem or ""):
            raise Unreadable(CUT_OFF) from None
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Unreadable(f"it is cut off or is not valid YAML at line {line} ({error.problem})") from None
    except yaml.YAMLError:
        raise Unreadable("it holds characters that YAML does not allow") from None


def _document(events: "_Events") -> Iterator[Item | End]:
    head: Json = {}
    was_list = typed_items = False
    for key in events.keys():  # noqa: SIM118 - not a dict
        if key in head and key == next(iter(head)):  # kubectl's outputs appended with no `---` between
            yield _end(head, was_list, typed_items)
            head, was_list, typed_items = {}, False, False
        event = events.next()
        if key == "items" and type(event) is yaml.SequenceStartEvent:
            was_list = True
            for value in events.sequence():
                typed_items = typed_items or (isinstance(value, dict) and "apiVersion" in value)
                yield Item(value, head)
        else:
            head[key] = events.value(event)
    yield _end(head, was_list, typed_items)


def _end(head: Json, was_list: bool, typed_items: bool) -> End:
    """Half a YAML list is still YAML. What gives it away is that kubectl writes the list's `kind` last."""
    if was_list and typed_items and list(head) == ["apiVersion"]:
        raise Unreadable(f"{CUT_OFF}: kubectl ends a list with `kind: List`, and that line is missing")
    return End(head, was_list)


class _Events:
    def __init__(self, read: Callable[[int], str]) -> None:
        loader: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
        source = SimpleNamespace(read=lambda size: read(size).replace("\ufeff", ""))
        self.next: Callable[[], Any] = loader(source).get_event
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0
        self._aliased = 0

    def keys(self) -> Iterator[str]:
        while type(event := self.next()) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent:
                raise Unreadable(f"line {_line(event)} has a key that is not text")
            yield event.value

    def sequence(self) -> Iterator[Any]:
        while type(event := self.next()) is not yaml.SequenceEndEvent:
            yield self.value(event)

    def value(self, event: Any) -> Any:
        kind, before = type(event), self._size
        self._size += 1
        value: Any
        if kind is yaml.ScalarEvent:
            value = event.value
            if event.implicit[0]:
                value = int(value) if _INTEGER.fullmatch(value) else _WORDS.get(value, value)
        elif kind is yaml.MappingStartEvent:
            value = {key: self.value(self.next()) for key in self.keys()}
            if "<<" in value:
                value = _merged(value)
        elif kind is yaml.SequenceStartEvent:
            value = list(self.sequence())
        else:
            return self._alias(event)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._size - before)
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise Unreadable(f"line {_line(event)} uses *{event.anchor}, which is not defined")
        value, size = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > _ALIAS_ALLOWANCE + _ALIAS_GROWTH * (self._size - self._aliased):
            raise Unreadable(f"its aliases make it over {_ALIAS_GROWTH} times larger")
        return value


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _merged(mapping: Json) -> Json:
    bases = mapping.pop("<<")
    for base in bases if isinstance(bases, list) else [bases]:
        if isinstance(base, dict):
            mapping = {**base, **mapping}
    return mapping
