"""Reads Helm's records of a release, which are Secrets. They tell what a release holds with no chart."""

import base64
import gzip
import json
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Final

import yaml

from .. import catalog
from ..kube.cluster import Cluster
from ..kube.kinds import JOB, POD, SECRET, Kind
from ..kube.objects import annotations_of, is_terminating, labels_of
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


def is_usable(history: Iterable[Json]) -> bool:
    """Whether Helm can upgrade the release, if need be after a rollback."""
    statuses = [status(record) for record in history if not status(record).startswith("pending")]
    return bool(statuses) and not statuses[-1].startswith("uninstall")


def last_good(history: list[Json]) -> Json:
    """Of a usable release: the revision that is deployed, or else the last that has ended."""
    ended = [record for record in history if not status(record).startswith("pending")]
    return ([record for record in ended if status(record) == "deployed"] or ended)[-1]


def item(record: Json) -> Item:
    return Item(SECRET, record["metadata"]["namespace"], record["metadata"]["name"])


def refresh_command(urns: Iterable[str]) -> str:
    """What makes Pulumi drop releases that Helm does not have. It can neither upgrade nor uninstall those."""
    return shlex.join(["pulumi", "refresh", "--yes", *(f"--target={urn}" for urn in urns)])


class Manifests:
    """Reads the objects in records."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._resources = cache(self._discover)

    def objects(self, release: str, record: Json) -> list[Item]:
        """Those whose kind the cluster serves."""
        packed = (self._cluster.get(item(record).key).get("data") or {}).get("release")
        payload = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(packed)))) if packed else {}
        return [one for body in _documents(payload.get("manifest", "")) if (one := self._item(release, body))]

    def lasting(self, release: str, record: Json) -> list[Item]:
        return [one for one in self.objects(release, record) if one.kind not in (JOB, POD)]

    def left(self, release: str, history: Iterable[Json]) -> list[Item]:
        """The objects of these revisions that exist, and that Helm would delete with the release."""

        def belongs(one: Item) -> bool:
            notes = annotations_of(self._cluster.find(one.key, metadata_only=True) or {"metadata": {}})
            owner = "/".join(notes.get(f"meta.helm.sh/release-{key}", "") for key in ("namespace", "name"))
            return owner == release and notes.get("helm.sh/resource-policy") != "keep"

        found = {one.key: one for record in history for one in self.objects(release, record)}
        return list(filter(belongs, found.values()))

    def _item(self, release: str, body: Json) -> Item | None:
        if not (resource := self._resources(body["apiVersion"]).get(body["kind"])):
            return None
        namespace = (body["metadata"].get("namespace") or release.partition("/")[0]) * resource["namespaced"]
        kind = Kind(body["apiVersion"], body["kind"], resource["name"])
        return Item(kind, namespace, body["metadata"]["name"], component(release), release)

    def _discover(self, api_version: str) -> dict[str, Json]:
        found = self._cluster.find(Kind(api_version, "", "").path().rstrip("/")) or {}
        return {one["kind"]: one for one in found.get("resources", ()) if "/" not in one["name"]}


def _documents(manifest: str) -> Iterator[Json]:
    """The specs of CRDs are megabytes, and are not parsed."""
    for text in _SEPARATOR.split(manifest):
        try:
            body = yaml.load(_SPEC.sub("", text) if _IS_CRD.search(text) else text, _LOADER)
        except yaml.YAMLError:  # Go's parser accepts more, and such an object only goes unwatched
            continue
        if isinstance(body, dict) and (body.get("metadata") or {}).get("name"):
            yield body
