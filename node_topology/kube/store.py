"""A watched copy of each kind, so that stand-ins react at once and reading costs the API server nothing."""

import logging
import threading
import time
from collections.abc import Callable

from ..names import Json
from .cluster import ApiError, Cluster, ClusterError
from .kinds import API_SERVICE, Kind
from .objects import key_of as key_of

Key = tuple[str, str]
"""Namespace, which is empty for a cluster-wide object, and name."""

Listener = Callable[[Json | None, Json | None], None]
"""Called with an object before and after a change. None is absence."""

_log = logging.getLogger("store")


def _version(item: Json) -> int:
    return int(item["metadata"]["resourceVersion"])


class Store:
    """The objects of one kind. They are shared: never change one in place."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self.listeners: list[Listener] = []
        self._spaces: dict[str, dict[str, Json]] = {}
        self._seen = 0
        self._lock = threading.RLock()

    def get(self, namespace: str, name: str) -> Json | None:
        return self._spaces.get(namespace, {}).get(name)

    def all(self, namespace: str | None = None) -> list[Json]:
        with self._lock:
            spaces = self._spaces.values() if namespace is None else [self._spaces.get(namespace, {})]
            return [item for space in spaces for item in space.values()]

    def written(self, item: Json) -> Json:
        """Take in the answer to our own write, so that the next read is not behind it."""
        self._change(item, seen=False)
        return item

    def follow(self, cluster: Cluster) -> None:
        """List, then watch until the server ends the stream."""
        try:
            page = cluster.get(self.kind.path())
        except ApiError as error:
            if error.status == 404:
                self._reset([], self._seen)
            raise
        self._reset(page["items"] or [], _version(page))
        for event in cluster.watch(self.kind.path(), str(_version(page))):
            if event["type"] == "ERROR":
                return
            self._change(event["object"], gone=event["type"] == "DELETED")

    def _reset(self, items: list[Json], version: int) -> None:
        listed = set(map(key_of, items))
        for item in self.all():
            if key_of(item) not in listed:
                self._change(item, gone=True)
        for item in items:
            self._change(item)
        self._seen = version

    def _change(self, item: Json, *, gone: bool = False, seen: bool = True) -> None:
        item["metadata"].pop("managedFields", None)
        item.update(apiVersion=self.kind.api_version, kind=self.kind.name)
        namespace, name = key_of(item)
        with self._lock:
            space = self._spaces.setdefault(namespace, {})
            before = space.get(name)
            if seen:
                self._seen = max(self._seen, _version(item))
            elif _version(item) <= self._seen:
                return
            if before and _version(before) >= _version(item) + gone:
                return
            if gone:
                space.pop(name, None)
            else:
                space[name] = item
        for listener in self.listeners:
            listener(before, None if gone else item)


class Stores:
    """One store a kind. Ask for each, and add listeners, before `start`."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._stores: dict[Kind, Store] = {}
        self._groups_changed = threading.Condition()
        self[API_SERVICE].listeners.append(self._wake)

    def __getitem__(self, kind: Kind) -> Store:
        if kind not in self._stores:
            self._stores[kind] = Store(kind)
        return self._stores[kind]

    def start(self) -> None:
        for store in self._stores.values():
            threading.Thread(target=self._follow, args=[store], daemon=True).start()

    def _wake(self, *_: object) -> None:
        with self._groups_changed:
            self._groups_changed.notify_all()

    def _follow(self, store: Store) -> None:
        # An APIService appears with a group's first CRD, and is a thousandth of its size to watch.
        service = f"{store.kind.api_version.rpartition('/')[2]}.{store.kind.group}"
        pause = 0.05
        while True:
            if store.kind.custom and not store.all():
                with self._groups_changed:
                    if not self[API_SERVICE].get("", service):
                        self._groups_changed.wait_for(lambda: self[API_SERVICE].get("", service))
                        pause = 0.05
            try:
                store.follow(self._cluster)
                pause = 0.05
            except ClusterError as error:
                if not (isinstance(error, ApiError) and error.status in (404, 429)):
                    _log.warning("%s: %s", store.kind.plural, error)
                pause = min(pause * 1.5, 1)
            time.sleep(pause)
