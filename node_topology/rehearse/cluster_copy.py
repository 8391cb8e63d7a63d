"""Copies into a sandbox what the real cluster has: its storage, its services and other people's pods."""

import json
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor

import yaml

from .. import names
from ..catalog import versions
from ..kube.cluster import ApiError, Cluster, ForbiddenError
from ..kube.kinds import CLAIM, CRD, DEPLOYMENT, NAMESPACE, NODE, POD, PRIORITY_CLASS, STORAGE_CLASS, VOLUME
from ..kube.objects import condition, is_ready, key_of, node_of, taints_of
from ..names import Json
from ..nodes import published
from ..nodes.roles import ROLE_TAINTS, Owned
from ..sandbox import Sandbox, charts, nodes_file
from ..sandbox.standins.volumes import DEFAULT_CLASS
from ..scheduler.scheduling import allocatable
from ..settings import Settings
from . import copies, other_pods
from .live import LiveObjects
from .other_pods import OtherPods

_EVERY_CRD = {"crds": {"enabled": True, "gatewayAPI": {"enabled": True}, "envoyGateway": {"enabled": True}}}


def healthy(node: Json) -> Json:
    """The node as it was at the install: ready, open, and with no taints but its role's and ours."""
    ours = Owned.of(node).taints
    taints = [t for t in taints_of(node) if t["key"] in ROLE_TAINTS or f"{t['key']}:{t['effect']}" in ours]
    return {**node, "spec": {"taints": taints}, "status": {**node["status"], "conditions": []}}


class ClusterCopy:
    def __init__(self, sandbox: Sandbox, cluster: Cluster, live: LiveObjects) -> None:
        self._sandbox, self._cluster, self._live = sandbox, cluster, live
        anchor = cluster.get(NAMESPACE.path(name="kube-system"))["metadata"]
        self._owner = {
            "apiVersion": "v1",
            "kind": "Namespace",
            "controller": True,
            "name": anchor["name"],
            "uid": anchor["uid"],
        }

    def copy_objects(self) -> None:
        """What the stack needs to find there."""
        live = self._live
        self._cluster.delete(STORAGE_CLASS.path(name=DEFAULT_CLASS))
        self._add(
            STORAGE_CLASS.path(),
            (copies.storage_class(each, live.volumes.values()) for each in live.storage_classes),
        )
        self._add(NAMESPACE.path(), map(copies.namespace, live.namespaces))
        foreign = (
            each
            for each in live.priority_classes
            if not each["metadata"]["name"].startswith(("system-", f"{names.PROJECT}-"))
        )
        self._add(PRIORITY_CLASS.path(), map(copies.priority_class, foreign))
        free = (each for each in live.volumes.values() if not each["spec"].get("claimRef"))
        self._add(VOLUME.path(), map(copies.volume, free))
        self._add_claims(
            key for key in live.claims if key[0] in (names.LLM_NAMESPACE, names.PREDICTOR_NAMESPACE)
        )
        if live.policy:
            policy = published.PublishedPolicy.from_config_map(live.policy)
            self._cluster.apply(published.PATH, policy.config_map())

    def add_existing_services(self, *stacks: Settings) -> None:
        """For each service that the stack uses but does not install: its kinds, and a stand-in with no pods."""
        existing = {
            key for settings in stacks for key, service in settings.services.items() if not service.install
        }
        if not any(settings.metallb.addresses for settings in stacks):
            existing.discard("metallb")  # the sandbox then acts as a cloud's load balancer
        for chart in (chart for chart in versions.CHARTS if chart.service in existing):
            template = [
                "helm",
                "template",
                chart.release,
                str(charts.stand_ins() / chart.name),
                "-n",
                chart.namespace,
            ]
            text = self._sandbox.run(*template, "--values=-", input=json.dumps(_EVERY_CRD)).stdout
            self._add(NAMESPACE.path(), [{"metadata": {"name": chart.namespace}}])
            for item in filter(None, yaml.safe_load_all(text)):
                if item["kind"] == CRD.name:
                    self._add(CRD.path(), [item])
                elif item["kind"] == DEPLOYMENT.name:
                    self._add(
                        DEPLOYMENT.path(chart.namespace), [{**item, "spec": {**item["spec"], "replicas": 0}}]
                    )

    def restore_nodes(self) -> None:
        """Undo `healthy`."""
        for node in nodes_file.registrable(self._live.nodes):
            path = NODE.path(name=node["metadata"]["name"])
            withheld = [taint for taint in taints_of(node) if taint not in taints_of(healthy(node))]
            if withheld or node["spec"].get("unschedulable"):
                taints = {
                    (t["key"], t["effect"]): t for t in (*taints_of(self._cluster.get(path)), *withheld)
                }
                self._cluster.patch(path, {"spec": {**node["spec"], "taints": list(taints.values())}})
            if condition(node, "Ready") and not is_ready(node):
                self._cluster.patch(
                    f"{path}/status", {"status": {"conditions": node["status"]["conditions"]}}
                )

    def copy_pods(self, others: OtherPods, drained: Collection[str]) -> None:
        """Pods that have a node come first, so that the room is taken before any other is scheduled."""
        moving = (pod for pod in others.single if other_pods.may_move(pod, drained))
        self._add_claims({(key_of(pod)[0], name) for pod in moving for name in copies.claims_of(pod)})
        crowded = [node for node in self._live.nodes if key_of(node)[1] in others.merged]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda node: self._add_placeholder(node, others), crowded))
            list(pool.map(self.add_pod, (pod for pod in others.single if node_of(pod))))
            list(pool.map(self.add_pod, (pod for pod in others.single if not node_of(pod))))

    def add_pod(self, original: Json) -> None:
        copy = copies.pod(original, self._owner)
        try:
            self._add(POD.path(key_of(copy)[0]), [copy])
        except ForbiddenError:
            if not copy["spec"].pop("priorityClassName", None):
                raise
            self._add(POD.path(key_of(copy)[0]), [copy])  # its class has been deleted since it started

    def _add_placeholder(self, node: Json, others: OtherPods) -> None:
        name = node["metadata"]["name"]
        pods = others.merged[name]
        self._add(POD.path("kube-system"), [copies.placeholder(name, pods, self._owner)])
        slots = allocatable(node).get("pods", 0) // 1000 - len(pods) + 1
        self._cluster.patch(
            f"{NODE.path(name=name)}/status", {"status": {"allocatable": {"pods": str(max(slots, 1))}}}
        )

    def _add_claims(self, keys: Iterable[tuple[str, str]]) -> None:
        for key in (key for key in keys if key in self._live.claims):
            if volume := self._live.volume_of(*key):
                self._add(VOLUME.path(), [copies.volume(volume)])
            self._add(CLAIM.path(key[0]), [copies.claim(self._live.claims[key])])

    def _add(self, collection: str, items: Iterable[Json]) -> None:
        for item in items:
            try:
                self._cluster.create(collection, item)
            except ApiError as error:
                if error.status != 409:
                    raise
