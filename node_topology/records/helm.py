"""Helm's records of a release, which are Secrets. Reading them tells what a release holds with no chart.

Pulumi can neither upgrade nor uninstall a release whose records are gone or stuck, so they are mended here.
"""

import base64
import gzip
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Final

import yaml

from .. import catalog
from ..kube.cluster import Cluster
from ..kube.kinds import SECRET, Kind
from ..kube.objects import is_terminating, labels_of
from ..names import Json
from .inventory import Item

_LOADER: Final = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_SEPARATOR: Final = re.compile(r"^---\s*$", re.MULTILINE)
_IS_CRD: Final = re.compile(r"^kind: CustomResourceDefinition\s*$", re.MULTILINE)
_SPEC: Final = re.compile(r"^spec:\n(?:[ #].*\n?|\n)*+", re.MULTILINE)
_SERVICES: Final = {f"{chart.namespace}/{chart.release}": chart.service for chart in catalog.CHARTS}


def component(release: str) -> str:
    """The service that a release belongs to. A user's chart is a component under its own name."""
    return _SERVICES.get(release) or release.partition("/")[2]


def is_users(release: str) -> bool:
    return release not in _SERVICES


def records(cluster: Cluster, releases: Collection[str]) -> dict[str, list[Json]]:
    """The metadata of each release's records, oldest first. A release with none is left out."""
    selector = f"owner=helm,name in ({','.join(release.partition('/')[2] for release in releases)})"

    def of_namespace(namespace: str) -> list[Json]:
        return list(cluster.items(SECRET.path(namespace), labels=selector, metadata_only=True))

    with ThreadPoolExecutor(4) as pool:
        lists = pool.map(of_namespace, {release.partition("/")[0] for release in releases})
    found = defaultdict(list)
    for record in sorted((one for each in lists for one in each if not is_terminating(one)), key=revision):
        found[f"{record['metadata']['namespace']}/{labels_of(record)['name']}"].append(record)
    return {release: found[release] for release in releases if release in found}


def revision(record: Json) -> int:
    return int(labels_of(record).get("version", 0))


def status(record: Json) -> str:
    return labels_of(record)["status"]


def is_stuck(record: Json) -> bool:
    """Helm refuses to touch a release that has such a record."""
    return status(record).startswith("pending")


def is_usable(history: Iterable[Json]) -> bool:
    """Whether Helm can upgrade the release, once the stuck records are gone."""
    statuses = [status(record) for record in history if not is_stuck(record)]
    return bool(statuses) and not statuses[-1].startswith("uninstall")


def path(record: Json) -> str:
    return SECRET.path(record["metadata"]["namespace"], record["metadata"]["name"])


class Manifests:
    """Reads the objects in records."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._resources = cache(self._discover)

    def objects(self, release: str, record: Json) -> list[tuple[Item, Json]]:
        """Each object whose kind the cluster serves, with its manifest. A CRD's has no spec."""
        texts = _documents(_payload(self._cluster, record).get("manifest", "")).values()
        return [(item, body) for _, body in texts if (item := self._item(release, body))]

    def fold(self, release: str, history: list[Json]) -> None:
        """Make the last good record say what upgrades that broke off have applied.

        Helm removes a field only if its last good manifest has it. Without this, whatever a killed upgrade
        added would survive the change being reverted.
        """
        usable = [record for record in history if not is_stuck(record)]
        good = ([record for record in usable if status(record) == "deployed"] or usable)[-1]
        payload = _payload(self._cluster, good)
        documents = before = _documents(payload.get("manifest", ""))
        for later in history[history.index(good) + 1 :]:
            for key, (text, body) in _documents(_payload(self._cluster, later).get("manifest", "")).items():
                differs = text != documents.get(key, ("",))[0]
                if differs and self._reached(release, body, later["metadata"]["creationTimestamp"]):
                    documents = documents | {key: (text, body)}
        if documents is not before:
            manifest = "".join(f"---\n{text}\n" for text, _ in documents.values())
            self._cluster.patch(path(good), {"data": _packed({**payload, "manifest": manifest})})

    def _reached(self, release: str, body: Json, since: str) -> bool:
        item = self._item(release, body)
        live = self._cluster.find(item.key, metadata_only=True) if item else None
        writes = live["metadata"].get("managedFields", ()) if live else ()
        return any(
            one["manager"].startswith(("pulumi", "helm")) and one.get("time", "") >= since for one in writes
        )

    def _item(self, release: str, body: Json) -> Item | None:
        if not (resource := self._resources(body["apiVersion"]).get(body["kind"])):
            return None
        namespace = (body["metadata"].get("namespace") or release.partition("/")[0]) * resource["namespaced"]
        kind = Kind(body["apiVersion"], body["kind"], resource["name"])
        return Item(kind, namespace, body["metadata"]["name"], component(release), release)

    def _discover(self, api_version: str) -> dict[str, Json]:
        found = self._cluster.find(Kind(api_version, "", "").path().rstrip("/")) or {}
        return {one["kind"]: one for one in found.get("resources", ()) if "/" not in one["name"]}


def start_afresh(cluster: Cluster, release: str, history: Iterable[Json]) -> None:
    """Leave one record, of a failed install of nothing. An upgrade then creates or adopts every object."""
    for record in history:
        cluster.delete(path(record))
    namespace, _, name = release.partition("/")
    chart = {"metadata": {"apiVersion": "v2", "name": name, "version": "0.0.0"}}
    info = {"status": "failed", "description": "The release was missing"}
    payload = {"name": name, "namespace": namespace, "version": 1, "info": info, "chart": chart}
    labels = {"owner": "helm", "name": name, "status": "failed", "version": "1"}
    metadata = {"name": f"sh.helm.release.v1.{name}.v1", "labels": labels}
    body = {"metadata": metadata, "type": "helm.sh/release.v1", "data": _packed(payload)}
    cluster.create(SECRET.path(namespace), body)


def _payload(cluster: Cluster, record: Json) -> Json:
    packed = (cluster.get(path(record)).get("data") or {}).get("release")
    return dict(json.loads(gzip.decompress(base64.b64decode(base64.b64decode(packed))))) if packed else {}


def _packed(payload: Json) -> Json:
    return {
        "release": base64.b64encode(base64.b64encode(gzip.compress(json.dumps(payload).encode()))).decode()
    }


def _documents(manifest: str) -> dict[tuple[str, ...], tuple[str, Json]]:
    """Each object's text and fields. The specs of CRDs are megabytes, and are not parsed."""
    found: dict[tuple[str, ...], tuple[str, Json]] = {}
    for text in map(str.strip, _SEPARATOR.split(manifest)):
        try:
            body = yaml.load(_SPEC.sub("", text) if _IS_CRD.search(text) else text, _LOADER)
        except yaml.YAMLError:  # Go's parser accepts more, and such an object only goes unwatched
            continue
        if isinstance(body, dict) and (metadata := body.get("metadata") or {}).get("name"):
            found[body["apiVersion"], body["kind"], metadata.get("namespace", ""), metadata["name"]] = (
                text,
                body,
            )
    return found
