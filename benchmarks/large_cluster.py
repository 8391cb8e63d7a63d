"""A synthetic cluster of any size, with objects about as heavy as real ones and ten pods to a node.

With `strays`, every pod is on a node of the other class. Workloads differ in their requests and rules, and a
third of the nodes are platform nodes, so an audit that compared each stray with each node would show.
"""

from collections.abc import Iterator

from node_topology.names import (
    CLASS_LABEL,
    CONTROL_PLANE_LABEL,
    HOSTNAME_LABEL,
    INFERENCE,
    PLATFORM,
    ZONE_LABEL,
    Json,
    NodeClass,
)
from node_topology.nodes.roles import ROLE_TAINTS
from node_topology.sandbox import shapes

from .clusters import NAMESPACE, class_affinity

PODS_PER_NODE = 10
_REPLICAS = 5


def nodes(count: int) -> Iterator[Json]:
    for number in range(count):
        platform = number % 3 == 0
        labels = {
            CLASS_LABEL: PLATFORM if platform else INFERENCE,
            ZONE_LABEL: f"zone-{number // 3 % 3}",
            **({CONTROL_PLANE_LABEL: ""} if platform else {}),
            **{f"feature.example.com/flag-{flag}": "true" for flag in range(10)},
        }
        node = shapes.node(f"node-{number}", cpu=32 + number % 32, labels=labels)
        node["status"]["images"] = [
            {"names": [f"registry.example.com/image-{image}@sha256:{image:064x}"], "sizeBytes": 10**8}
            for image in range(20)
        ]
        yield node


def pods(node_count: int, *, strays: bool, per_node: int = PODS_PER_NODE) -> Iterator[Json]:
    hosts = {
        PLATFORM: range(0, node_count, 3),
        INFERENCE: [number for number in range(node_count) if number % 3],
    }
    for number in range(node_count * per_node):
        workload = number // _REPLICAS
        node_class: NodeClass = PLATFORM if (workload % 3 == 0) != strays else INFERENCE
        other: NodeClass = INFERENCE if node_class == PLATFORM else PLATFORM
        among = hosts[other if strays else node_class]
        yield _pod(number, workload, node_class, f"node-{among[number * 7919 % len(among)]}")


def _pod(number: int, workload: int, node_class: NodeClass, node: str) -> Json:
    name = f"app-{workload}"
    labels = {
        "app.kubernetes.io/name": name,
        "app.kubernetes.io/part-of": "synthetic",
        "pod-template-hash": "5d8f",
    }
    if node_class == INFERENCE:
        labels["serving.kserve.io/inferenceservice"] = name
    probe = {"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10}
    container = {
        "name": "main",
        "image": f"registry.example.com/{name}:1.0",
        "env": [{"name": f"SETTING_{n}", "value": f"value-{workload}-{n}"} for n in range(8)],
        "ports": [{"name": "http", "containerPort": 8080}],
        "resources": {
            "requests": {"cpu": f"{100 + workload % 1900}m", "memory": f"{256 + workload % 4001}Mi"}
        },
        "livenessProbe": probe,
        "readinessProbe": probe,
        "volumeMounts": [{"name": "config", "mountPath": "/config"}],
    }
    spec: Json = {
        "nodeName": node,
        "containers": [container],
        "volumes": [{"name": "config", "configMap": {"name": name}}],
        "tolerations": [{"key": key, "operator": "Exists"} for key in ROLE_TAINTS if node_class == PLATFORM],
        "affinity": {"nodeAffinity": class_affinity(node_class)},
    }
    _add_rule(spec, workload, {"matchLabels": {k: v for k, v in labels.items() if k.startswith("app.")}})
    owner = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": f"{name}-5d8f",
        "uid": name,
        "controller": True,
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": f"{name}-5d8f-{number}",
            "namespace": NAMESPACE,
            "labels": labels,
            "ownerReferences": [owner],
        },
        "spec": spec,
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    }


def _add_rule(spec: Json, workload: int, selector: Json) -> None:
    by_host = {"labelSelector": selector, "topologyKey": HOSTNAME_LABEL}
    match workload % 7:
        case 0:
            spec["affinity"]["podAntiAffinity"] = {
                "requiredDuringSchedulingIgnoredDuringExecution": [by_host]
            }
        case 1:
            term = {"weight": 100, "podAffinityTerm": by_host}
            spec["affinity"]["podAntiAffinity"] = {"preferredDuringSchedulingIgnoredDuringExecution": [term]}
        case 2:
            spec["topologySpreadConstraints"] = [
                {**by_host, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
            ]
        case 3:
            spec["nodeSelector"] = {HOSTNAME_LABEL: spec["nodeName"]}
