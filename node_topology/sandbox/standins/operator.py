"""What every stand-in shares: a work queue fed by watches, and writes that skip what is already so."""

import logging
import threading
from collections.abc import Callable, Collection, Mapping
from typing import Any, ClassVar

from ...kube.cluster import ApiError, Cluster
from ...kube.kinds import DEPLOYMENT, Kind
from ...kube.objects import dig, is_terminating
from ...kube.store import Key, Stores, key_of
from ...names import Json
from ..folder import SandboxRecord
from .objects import labelled

_MANAGER = "stand-in"


class _Queue:
    """Keys in order, each at most once, and never with two workers at a time."""

    def __init__(self) -> None:
        self._waiting: dict[Key, None] = {}
        self._busy: set[Key] = set()
        self._changed = threading.Condition()

    def add(self, key: Key) -> None:
        with self._changed:
            self._waiting[key] = None
            self._changed.notify()

    def serve(self, work: Callable[[Key], None]) -> None:
        while True:
            with self._changed:
                while (key := next((each for each in self._waiting if each not in self._busy), None)) is None:
                    self._changed.wait()
                del self._waiting[key]
                self._busy.add(key)
            work(key)
            with self._changed:
                self._busy.remove(key)


class Operator:
    """Reconciles the objects of `kind`: when one changes, or a child of it, or anything that it `reads`."""

    kind: ClassVar[Kind]
    owns: ClassVar[tuple[Kind, ...]] = ()
    reads: ClassVar[tuple[Kind, ...]] = ()
    controller: ClassVar[Mapping[str, str]] = {}
    """Pod labels of the real operator's Deployment. The stand-in acts only while that exists."""
    finalizer: ClassVar[str | None] = None
    workers: ClassVar[int] = 1

    def __init__(self, cluster: Cluster, stores: Stores, record: SandboxRecord) -> None:
        self.cluster, self.stores, self.record, self.queue = cluster, stores, record, _Queue()
        self._applied: dict[tuple[Kind, Key], tuple[Json, object]] = {}
        self._failures: dict[Key, int] = {}

    def reconcile(self, item: Json) -> None:
        raise NotImplementedError

    def finalize(self, item: Json) -> bool:
        """Act on an object that is being deleted. True lets the finalizer go."""
        return True

    def start(self) -> None:
        self.stores[self.kind].listeners.append(
            lambda _, item: self.queue.add(key_of(item)) if item else None
        )
        for kind in self.owns:
            self.stores[kind].listeners.append(self._child_changed)
        for kind in self.reads:
            self.stores[kind].listeners.append(self.revisit_all)
        if self.controller:
            self.stores[DEPLOYMENT].listeners.append(self._deployment_changed)
        for _ in range(self.workers):
            threading.Thread(target=self.queue.serve, args=[self._work], daemon=True).start()

    def revisit_all(self, *_: object) -> None:
        for item in self.stores[self.kind].all():
            self.queue.add(key_of(item))

    def installed(self, labels: Mapping[str, str]) -> Json | None:
        """The Deployment whose pods have these labels."""
        found = (each for each in self.stores[DEPLOYMENT].all() if labelled(each["spec"]["template"], labels))
        return next(found, None)

    def children(self, owner: Json, kind: Kind) -> list[Json]:
        uid = owner["metadata"]["uid"]
        return [
            child
            for child in self.stores[kind].all(owner["metadata"].get("namespace"))
            if any(each["uid"] == uid for each in child["metadata"].get("ownerReferences") or ())
        ]

    def ensure(self, kind: Kind, child: Json, owner: Json | None) -> Json:
        """Apply a child, by default in its owner's namespace, unless it is as we last left it."""
        metadata = dict(child["metadata"])
        if owner:
            metadata.setdefault("namespace", owner["metadata"].get("namespace"))
            metadata["ownerReferences"] = [reference(owner)]
        body = {**child, "apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
        key = key_of(body)
        live = self.stores[kind].get(*key)
        if live and (is_terminating(live) or self._applied.get((kind, key)) == (body, _revision(live))):
            return live
        live = self.stores[kind].written(self.cluster.apply(kind.path(*key), body, manager=_MANAGER))
        self._applied[kind, key] = (body, _revision(live))
        return live

    def prune(self, owner: Json, kind: Kind, keep: Collection[str] = ()) -> None:
        for child in self.children(owner, kind):
            if child["metadata"]["name"] not in keep:
                self.remove(kind, child)

    def remove(self, kind: Kind, item: Json) -> None:
        if not is_terminating(item):
            options = {"propagationPolicy": "Background", "preconditions": {"uid": item["metadata"]["uid"]}}
            self.cluster.delete(kind.path(*key_of(item)), options)

    def set_status(self, item: Json, status: Json) -> None:
        """Merge fields into the status of an object of `kind`, unless only a time would change."""
        if any(_timeless(dig(item, "status", key)) != _timeless(value) for key, value in status.items()):
            patch = {"metadata": {"uid": item["metadata"]["uid"]}, "status": status}
            path = self.kind.path(*key_of(item))
            self.stores[self.kind].written(self.cluster.patch(f"{path}/status", patch))

    def _child_changed(self, before: Json | None, after: Json | None) -> None:
        child = after or before or {}
        for owner in child["metadata"].get("ownerReferences") or ():
            if owner["kind"] == self.kind.name:
                self.queue.add((key_of(child)[0], owner["name"]))

    def _deployment_changed(self, before: Json | None, after: Json | None) -> None:
        if after and not before and labelled(after["spec"]["template"], self.controller):
            self.revisit_all()

    def _work(self, key: Key) -> None:
        try:
            item = self.stores[self.kind].get(*key)
            if item and (not self.controller or self.installed(self.controller)):
                self._visit(item)
            self._failures.pop(key, None)
        except Exception as error:  # one bad object must not end the worker
            failures = self._failures[key] = self._failures.get(key, 0) + 1
            if failures == 3 or not isinstance(error, ApiError):  # a lost race or two is ordinary
                log = logging.getLogger(type(self).__name__)
                log.warning("%s: %s", "/".join(key), error, exc_info=not isinstance(error, ApiError))
            retry = threading.Timer(0.05 * 2 ** min(failures, 6), self.queue.add, [key])
            retry.daemon = True
            retry.start()

    def _visit(self, item: Json) -> None:
        held = item["metadata"].get("finalizers") or []
        if is_terminating(item):
            if self.finalize(item) and self.finalizer in held:
                self._set_finalizers(item, [each for each in held if each != self.finalizer])
        elif self.finalizer and self.finalizer not in held:
            self.reconcile(self._set_finalizers(item, [*held, self.finalizer]))
        else:
            self.reconcile(item)

    def _set_finalizers(self, item: Json, finalizers: list[str]) -> Json:
        metadata = {"finalizers": finalizers, "resourceVersion": item["metadata"]["resourceVersion"]}
        return self.cluster.patch(self.kind.path(*key_of(item)), {"metadata": metadata})


def reference(owner: Json) -> Json:
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    kind = {key: owner[key] for key in ("apiVersion", "kind")}
    return {**kind, **identity, "controller": True, "blockOwnerDeletion": True}


def _revision(item: Json) -> object:
    metadata = item["metadata"]
    return metadata["uid"], metadata.get("generation") or metadata["resourceVersion"]


def _timeless(value: Any) -> Any:
    """Without times, and without what a CRD's schema may prune from a condition or leave empty."""
    if isinstance(value, dict):
        return {
            k: _timeless(v) for k, v in value.items() if k != "lastTransitionTime" and v not in ("", None)
        }
    return [_timeless(each) for each in value] if isinstance(value, list) else value
