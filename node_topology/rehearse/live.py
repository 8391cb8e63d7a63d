"""The real cluster, through a client that can neither write nor read a Secret."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from ..errors import Problem, ProblemsError
from ..kube.cluster import ApiError, Cluster, ClusterError, ForbiddenError
from ..kube.kinds import (
    ACCESS_REVIEW,
    CLAIM,
    NAMESPACE,
    NODE,
    POD,
    PRIORITY_CLASS,
    SECRET,
    STORAGE_CLASS,
    VOLUME,
)
from ..kube.objects import is_finished, is_terminating, key_of
from ..names import Json
from ..nodes import published
from ..plan import make_plan
from ..preflight.access import NO_RIGHTS
from ..preflight.facts import Stack
from ..records.installation import Record
from ..settings import Settings
from . import copies

_SECRETS = re.compile(f"({SECRET.path()}|{SECRET.path('[^/]+')})(?P<one>/[^/]+)?")
_ASK = "Ask for the right to get and list everything but Secrets."


class ReadOnlyCluster(Cluster):
    """It seems to hold no Secrets, grant every right and admit everything, so preflight needs only to read."""

    def dry_run(self, collection: str, body: Mapping[str, Any]) -> None:
        """Even a dry run takes the right to create, so admission is left to `pulumi preview`."""

    def _request(self, method: str, url: str, body: Mapping[str, Any] | None = None, **options: Any) -> Json:
        path = url.partition("?")[0]
        if path == ACCESS_REVIEW.path():
            return {"status": {"allowed": True}}
        if method != "GET":
            raise RuntimeError(f"a rehearsal must not {method} {path}")
        if secrets := _SECRETS.fullmatch(path):
            if secrets["one"]:
                raise ApiError(404, "a rehearsal reads no Secrets")
            return {"items": []}
        return super()._request(method, url, body, **options)


@dataclass(frozen=True)
class LiveObjects:
    """What bears on scheduling. Pods are cut down as they are read, so no environment value is kept."""

    nodes: list[Json]
    pods: list[Json]
    claims: dict[tuple[str, str], Json]
    volumes: dict[str, Json]
    storage_classes: list[Json]
    priority_classes: list[Json]
    namespaces: list[Json]
    policy: Json | None
    record: Record

    @classmethod
    def read(cls, cluster: Cluster) -> Self:
        try:
            nodes = [{**node, "kind": "Node"} for node in cluster.items(NODE.path())]
            present = {None, *(node["metadata"]["name"] for node in nodes)}
            live = cls(
                nodes,
                [
                    copies.cut_down(pod)
                    for pod in cluster.items(POD.path())
                    if pod["spec"].get("nodeName") in present
                    and not (is_finished(pod) or is_terminating(pod))
                ],
                {key_of(claim): claim for claim in cluster.items(CLAIM.path())},
                {volume["metadata"]["name"]: volume for volume in cluster.items(VOLUME.path())},
                list(cluster.items(STORAGE_CLASS.path())),
                list(cluster.items(PRIORITY_CLASS.path())),
                list(cluster.items(NAMESPACE.path(), metadata_only=True)),
                cluster.find(published.PATH),
                Record.read(cluster),
            )
        except ForbiddenError as error:
            raise ClusterError(f"The cluster refused: {error}. {_ASK}") from None
        if not nodes:
            raise ClusterError(f"The cluster at {cluster.server} has no nodes. Check the context.")
        return live

    def volume_of(self, namespace: str, claim: str) -> Json | None:
        return self.volumes.get(self.claims.get((namespace, claim), {}).get("spec", {}).get("volumeName", ""))


def preflight(cluster: Cluster, settings: Settings, stack: str) -> list[Problem]:
    """What the real `up` would refuse or warn of, asked of the real cluster."""
    try:
        return make_plan(settings, cluster, Stack(stack, lambda: None)).warnings
    except ProblemsError as error:
        for problem in error.problems:
            if problem.code == NO_RIGHTS:
                raise ClusterError(f"The cluster cannot be read in full: {problem.found}. {_ASK}") from None
        return list(error.problems)
