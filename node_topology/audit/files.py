"""Kubernetes objects out of the files that people save, whatever their encoding, format or wrapping."""

import codecs
import contextlib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, Final

from ..errors import UserError
from ..names import Json
from .documents import CUT_OFF, End, Item, Unreadable
from .json_stream import read_json
from .objects import kind_by_shape, kind_meant, tidy

MOST_BYTES: Final = 4 * 2**30
SAVE_AGAIN: Final = "Save it with `kubectl get nodes,pods,pvc,pv -A -o json > cluster.json`."

_HEAD = 2**16
_MARKS = (  # UTF-32's begins as UTF-16's does
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_TOO_LARGE = (
    f"it is over the limit of {MOST_BYTES >> 30} GiB. Save a file for each namespace, or read the cluster"
)
_TABLE = re.compile(r"(NAMESPACE|NAME)\s")
_DESCRIPTION = re.compile(r"Name:\s")
_YAML = re.compile(r"""---|%YAML|-(\s|$)|[{\[]|["']?[\w./-]+["']?\s*:(\s|$)""")


def read_objects(paths: Iterable[str | os.PathLike[str]]) -> Iterator[Json]:
    """Every object in the files, one at a time, each with a `kind` and a name. `-` is standard input."""
    for path in map(str, paths):
        name = "standard input" if path == "-" else path
        try:
            with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
                yield from _objects(_pieces(_Source(file)))
        except OSError as error:
            raise UserError(
                f"Cannot read {name}: {error.strerror}. Name a file that kubectl saved."
            ) from None
        except RecursionError:
            raise UserError(f"Cannot read {name}: it is nested too deeply. {SAVE_AGAIN}") from None
        except Unreadable as error:
            advice = "" if str(error) == _TOO_LARGE else f" {SAVE_AGAIN}"
            raise UserError(f"Cannot read {name}: {error}.{advice}") from None


class _Source:
    """A file as text, with its beginning on view."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._tail = b""
        if file.seekable():
            start, size = file.tell(), file.seek(0, os.SEEK_END)
            if size > MOST_BYTES:
                raise Unreadable(_TOO_LARGE)
            file.seek(max(start, size - 256))
            self._tail = file.read(256).replace(b"\0", b"").rstrip(b" \t\r\n\x1a") if size > _HEAD else b""
            file.seek(start)
        data = file.read(_HEAD)
        self._count = len(data)
        self._decode = codecs.getincrementaldecoder(_encoding(data))("replace").decode
        self.head = self._unread = self._decode(data)

    def ends_open(self) -> bool:
        """Whether a long file's last character shows, without reading up to it, that it is not whole JSON."""
        return bool(self._tail) and not self._tail.endswith((b"}", b"]"))

    def read(self, size: int) -> str:
        text, self._unread = self._unread, ""
        while not text and (data := self._file.read(size)):
            self._count += len(data)
            if self._count > MOST_BYTES:
                raise Unreadable(_TOO_LARGE)
            text = self._decode(data)
        return text


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    if len(data) > 1 and (data[0] == 0) != (data[1] == 0):
        return "utf-16-be" if data[0] == 0 else "utf-16-le"
    return "utf-8-sig"


def _pieces(source: _Source) -> Iterator[Item | End]:
    head = source.head.lstrip("\ufeff \t\r\n")
    if "\0" in head:
        raise Unreadable("it is not text. If it is compressed, unpack it first")
    if head.startswith(("{", "[")):
        if source.ends_open():
            raise Unreadable(CUT_OFF)
        return read_json(source.read)
    lines = (line.strip() for line in head.splitlines())
    first = next((line for line in lines if line and not line.startswith("#")), "---")
    if _TABLE.match(first):
        raise Unreadable("it is a table, such as `-o wide` prints, which has no taints or requests")
    if _DESCRIPTION.match(first):
        raise Unreadable("it is the output of `kubectl describe`")
    if not _YAML.match(first):
        raise Unreadable(f"it is neither JSON nor YAML: it begins {first[:40]!r}")
    from .yaml_stream import read_yaml  # importing PyYAML would slow every run that reads no YAML

    return read_yaml(source.read)


def _objects(pieces: Iterator[Item | End]) -> Iterator[Json]:
    waiting: list[Json] = []  # items that only the list's kind, which may come last, can tell apart
    empty = True
    for piece in pieces:
        empty = False
        listed = str(piece.head.get("kind") or "").removesuffix("List")
        if isinstance(piece, Item):
            for item in _unwrapped(piece.value):
                if kind := item.get("kind") or listed or kind_by_shape(item):
                    yield _checked(item, kind)
                else:
                    waiting.append(item)
        elif piece.was_list:
            yield from (_checked(item, listed or _kind_by_scope(item)) for item in waiting)
            waiting.clear()
        else:
            for item in _unwrapped(piece.head):
                yield _checked(item, item.get("kind") or kind_by_shape(item) or _kind_by_scope(item))
    if empty:
        raise Unreadable("it is empty")


def _unwrapped(value: Any) -> Iterator[Json]:
    """The object itself or, from a list inside a list such as `jq -s` makes, its items."""
    if not isinstance(value, dict):
        raise Unreadable(f"it lists {str(value)[:40]!r}, which is not an object")
    if value.get("kind") == "Status":
        raise Unreadable(f"it is the API server's refusal: {value.get('message')}")
    if value.get("kind") == "Table":
        raise Unreadable("it is a table, which has no taints or requests")
    if "items" in value and isinstance(value["items"], list | None):
        for item in value["items"] or ():
            yield from _unwrapped(item)
    else:
        yield value


def _kind_by_scope(item: Json) -> str:
    metadata = item.get("metadata")
    return "Unknown" if isinstance(metadata, dict) and metadata.get("namespace") else "Node"


def _checked(item: Json, kind: object) -> Json:
    metadata = item.get("metadata")
    if not isinstance(metadata, dict) or not isinstance(metadata.get("name"), str | int):
        keys = ", ".join(list(item)[:4]) or "none"
        raise Unreadable(
            f"it is cut off or is not Kubernetes objects: one has no metadata.name (keys: {keys})"
        )
    item["kind"] = kind_meant(str(kind), str(item.get("apiVersion")))
    try:
        tidy(item)
    except (AttributeError, TypeError):
        raise Unreadable(f"the {kind} {metadata['name']} has a field of the wrong type") from None
    return item
