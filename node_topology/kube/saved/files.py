"""Opens files and folders, drops the log sections of a dump, and says what a file is if it is not objects."""

import contextlib
import io
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO, Final

from ...errors import UserError
from ...names import Json
from ..text import printable
from .documents import DocumentEnd, ListItem, Unreadable
from .objects import KINDS, NotObjects, objects

MOST_BYTES: Final = 4 * 2**30
SAVE_AGAIN: Final = "Save the cluster with `kubectl get nodes,pods,pvc,pv -A -o json > cluster.json`."

_MOST_OBJECT_BYTES = 32 * 2**20  # the API server stores 1.5 MiB at most, so this allows any indentation
_CHUNK = 2**18
_TABLE = re.compile(r"(NAMESPACE|NAME)\s")
_DESCRIPTION = re.compile(r"Name:\s")
_YAML = re.compile(r"""---|%YAML|-(\s|$)|[{\[]|["']?[\w./-]+["']?\s*:(\s|$)""")
_LOG_START = re.compile(r"^==== START (logs for .* ====)$", re.M)
_DUMP_END = re.compile(r"^Cluster info dumped to .*\s*\Z", re.M)
_KIND_OF_FILE = {kind.plural: kind.name for kind in KINDS}


class _TooLarge(Unreadable):
    def __init__(self) -> None:
        super().__init__(f"it is over the limit of {MOST_BYTES >> 30} GiB")


def read_objects(paths: Iterable[str | os.PathLike[str]]) -> Iterator[Json]:
    """Every object in the files and folders, one at a time, with a `kind` and a name. `-` is standard input."""
    for path in dict.fromkeys(map(str, paths)):
        if path != "-" and os.path.isdir(path):
            yield from _folder(Path(path))
        else:
            with _explained("standard input" if path == "-" else path):
                yield from _file(path, None)


def _folder(folder: Path) -> Iterator[Json]:
    """A bundle holds much else. That is passed over, but never a file of nodes or pods that is damaged."""
    for path in sorted(folder.rglob("*")):
        if path.suffix.lower() not in (".json", ".yaml", ".yml") or not path.is_file():
            continue
        kind, needed = _KIND_OF_FILE.get(path.stem), path.stem in ("nodes", "pods")
        with _explained(str(path)):
            try:
                for item in _file(str(path), kind or "Unknown"):
                    needed = needed or item["kind"] in _KIND_OF_FILE.values()
                    yield item
            except Unreadable as error:
                if needed or (path.parent.name in ("nodes", "pods") and not isinstance(error, NotObjects)):
                    raise


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        why, fix = error.strerror, "Name a file that kubectl saved, or the folder of a dump."
    except RecursionError:
        why, fix = "it is nested too deeply", SAVE_AGAIN
    except _TooLarge as error:
        why, fix = str(error), "Save a file for each namespace, or leave out --from to read the cluster."
    except Unreadable as error:
        why, fix = str(error), SAVE_AGAIN
    else:
        return
    raise UserError(printable(f"Cannot read {name}: {why}. {fix}"))


def _file(path: str, otherwise: str | None) -> Iterator[Json]:
    from .formats import read_json, read_yaml  # a run that reads no file need not import the parsers

    unparsed = 0

    def counted(chunks: Iterable[str]) -> Iterator[str]:
        nonlocal unparsed
        for chunk in chunks:
            if (unparsed := unparsed + len(chunk)) > _MOST_OBJECT_BYTES:
                raise Unreadable(f"one object in it is over {_MOST_OBJECT_BYTES >> 20} MiB")
            yield chunk

    def pieces(chunks: Iterator[str]) -> Iterator[ListItem | DocumentEnd]:
        nonlocal unparsed
        head = next(chunks, "")
        for piece in (read_json if _is_json(head) else read_yaml)(counted(chain([head], chunks))):
            unparsed = 0
            yield piece

    if path != "-" and os.path.getsize(path) > MOST_BYTES:
        raise _TooLarge
    with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
        yield from objects(pieces(filter(None, _without_logs(_text(file)))), otherwise)


def _text(file: BinaryIO) -> Iterator[str]:
    """In chunks that end where a line does, unless it is a very long one."""
    buffered = io.BufferedReader(file)  # type: ignore[type-var]
    text = io.TextIOWrapper(buffered, json.detect_encoding(buffered.peek(4)), errors="replace")
    size = 0
    while chunk := text.read(_CHUNK) + text.readline(_CHUNK):
        if (size := size + len(chunk)) > MOST_BYTES:
            raise _TooLarge
        yield chunk.replace("\ufeff", "").rstrip("\x1a")  # joined files keep their marks; `copy` adds ^Z


def _without_logs(chunks: Iterable[str]) -> Iterator[str]:
    """`kubectl cluster-info dump` prints each container's log between the lists."""
    end = None
    for chunk in chunks:
        at = 0
        while True:
            if end:
                if (at := chunk.find(end, at)) < 0:
                    break
                at, end = at + len(end), None
            if chunk.find("==== START ", at) < 0 or not (start := _LOG_START.search(chunk, at)):
                yield _DUMP_END.sub("", chunk[at:]) if "Cluster info dumped" in chunk else chunk[at:]
                break
            yield chunk[at : start.start()]
            at, end = start.end(), f"==== END {start[1]}"
    if end:
        raise Unreadable("it is cut off inside a container's log")


def _is_json(head: str) -> bool:
    """False for YAML. Anything else is refused."""
    head = head[: 2**16].lstrip()
    if "\0" in head:
        raise NotObjects("it is not text. If it is compressed, unpack it first")
    if head.startswith(("{", "[")):
        return True
    lines = (line.strip() for line in head.splitlines())
    first = next((line for line in lines if line and not line.startswith("#")), "---")
    if _TABLE.match(first):
        raise NotObjects("it is a table, such as `-o wide` prints, which has no taints or requests")
    if _DESCRIPTION.match(first):
        raise NotObjects("it is the output of `kubectl describe`")
    if not _YAML.match(first):
        raise NotObjects(f"it is neither JSON nor YAML: it begins {first[:40]!r}")
    return False
