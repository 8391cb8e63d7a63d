"""Synthetic objects for the audit's tests."""

from benchmarks.clusters import class_affinity
from node_topology.audit import Snapshot, audit
from node_topology.names import CLASS_LABEL, CONTROL_PLANE_LABEL, HOSTNAME_LABEL
from node_topology.sandbox import shapes

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def control_plane(name="cp", *, cpu=4, labels=None, **options):
    labels = {CONTROL_PLANE_LABEL: "", CLASS_LABEL: "platform", **(labels or {})}
    return shapes.node(name, cpu=cpu, memory="16Gi", labels=labels, **options)


def worker(name="w1", *, cpu=16, labels=None, **options):
    return shapes.node(name, cpu=cpu, labels={CLASS_LABEL: "inference", **(labels or {})}, **options)


def spec(node_class="platform", *, cpu="500m", affinity=None, **more):
    wish = {"nodeAffinity": class_affinity(node_class)} if node_class else {}
    container = {"name": "main", "image": "synthetic", "resources": {"requests": {"cpu": cpu}}}
    return {"containers": [container], "affinity": {**wish, **(affinity or {})}, **more}


def pod(
    name="web-1",
    node="w1",
    node_class="platform",
    *,
    namespace="default",
    labels=None,
    owner="ReplicaSet",
    **more,
):
    """Its workload is its name up to the last hyphen."""
    app = name.rpartition("-")[0]
    owners = [{"apiVersion": "apps/v1", "kind": owner, "name": app, "uid": app, "controller": True}]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": {"app": app, **(labels or {})},
            "ownerReferences": owners if owner else [],
        },
        "spec": {**spec(node_class, **more), **({"nodeName": node} if node else {})},
        "status": {"phase": "Running" if node else "Pending"},
    }


def model(name="qwen-1", node="w1", **more):
    return pod(name, node, "inference", labels={"serving.kserve.io/inferenceservice": "qwen"}, **more)


def siblings(app="web", topology=HOSTNAME_LABEL):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": topology}


def report_of(*objects):
    return audit(Snapshot.from_objects(objects))


def finding(*objects, name="web-1"):
    return next(found for found in report_of(*objects).pods if found.name == name)
