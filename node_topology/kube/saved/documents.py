"""Hands over a list an item at a time, so that it is never held whole. The events are ijson's or PyYAML's."""

from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from ...names import Json
from ..text import text

CUT_OFF: Final = "it is cut off"

Events = Iterator[tuple[str, Any]]
"""As `ijson.basic_parse` gives them: `start_map`, `end_map`, `start_array`, `end_array`, or a value."""


class Unreadable(Exception):
    """Why the file cannot be read, as a clause that follows its name."""


class ListItem(NamedTuple):
    """`head` has those of the list's own fields that came before the item."""

    value: Any
    head: Json


class DocumentEnd(NamedTuple):
    """`head` is a bare object, or a list's own fields."""

    head: Json
    was_list: bool


def documents(events: Events) -> Iterator[ListItem | DocumentEnd]:
    for event, value in events:
        if event == "start_map":
            yield from _document(events)
        elif event == "start_array":
            yield from (ListItem(item, {}) for item in _array(events))
            yield DocumentEnd({}, was_list=True)
        elif value is not None:
            yield from (ListItem(item, {}) for item in (value if isinstance(value, list) else [value]))
            yield DocumentEnd({}, was_list=True)


def built(event: str, value: Any, events: Events) -> Any:
    """The value that begins with this event. `ijson.ObjectBuilder` is slower, and takes any depth."""
    if event == "start_array":
        return list(_array(events))
    if event != "start_map":
        return value
    mapping = {}
    for event, key in events:
        if event == "end_map":
            break
        if type(key) is not str:
            key = text(built(event, key, events))
        event, value = next(events)
        mapping[key] = built(event, value, events) if value is None else value
    return _merged(mapping) if "<<" in mapping else mapping


def _array(events: Events) -> Iterator[Any]:
    for event, value in events:
        if event == "end_array":
            return
        yield built(event, value, events)


def _document(events: Events) -> Iterator[ListItem | DocumentEnd]:
    head: Json = {}
    was_list = False
    for event, value in events:
        if event == "end_map":
            break
        key = text(built(event, value, events))
        if key in head and key == next(iter(head)):  # kubectl's YAML, appended with no `---` between
            yield DocumentEnd(head, was_list)
            head, was_list = {}, False
        event, value = next(events)
        if key == "items" and event == "start_array":
            was_list = True
            yield from (ListItem(item, head) for item in _array(events))
        else:
            head[key] = built(event, value, events)
    yield DocumentEnd(_merged(head) if "<<" in head else head, was_list)


def _merged(mapping: Json) -> Json:
    """YAML's merge key."""
    bases = mapping.pop("<<")
    for base in bases if isinstance(bases, list) else [bases]:
        if isinstance(base, dict):
            mapping = {**base, **mapping}
    return mapping
