"""Seeded random clusters, all synthetic: nodes of mixed sizes, and workloads with every kind of rule."""

import random
from dataclasses import dataclass, field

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
from node_topology.nodes.roles import ROLE_TAINTS, role_class
from node_topology.sandbox import shapes

NAMESPACE = "default"
RUNTIME_CLASS = "heavy"
STORAGE_CLASSES = {"by-node": HOSTNAME_LABEL, "by-zone": ZONE_LABEL, "network": ""}
"""Each with the node label that ties its volumes down."""

_GPU = "nvidia.com/gpu"
_DRIVER = "disk.csi.example.com"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_CONTROL_PLANES: tuple[tuple[dict[str, str], list[str]], ...] = (
    ({CONTROL_PLANE_LABEL: ""}, [f"{CONTROL_PLANE_LABEL}:NoSchedule"]),
    ({CONTROL_PLANE_LABEL: ""}, []),
    ({CONTROL_PLANE_LABEL: "true"}, ["CriticalAddonsOnly=true:NoExecute"]),
    ({"node-role.kubernetes.io/controlplane": "true"}, []),
    ({"kubernetes.azure.com/mode": "system"}, []),
)


@dataclass(frozen=True)
class Scenario:
    """`objects` are made while the `away` nodes are cordoned, which causes strays. Then `changes` happen."""

    nodes: list[Json]
    away: list[str]
    objects: list[Json]
    changes: dict[str, str]
    """By node: `cordon`, `fail`, `taint`, `soft-taint` or `unlabel`."""
    latecomers: list[Json]
    """Other people's pods, bound once the nodes are back."""
    storage: list[Json] = field(default_factory=list)
    """CSINodes, volumes and claims, which are there before any pod."""


def random_nodes(seed: int) -> list[Json]:
    """One to three control-plane nodes and two to six workers, with no class labels."""
    rng = random.Random(f"nodes {seed}")
    role, taints = rng.choice(_CONTROL_PLANES)
    zones = rng.choice(("", "a", "ab", "abc"))

    def labels(number: int) -> dict[str, str]:
        zone = {ZONE_LABEL: f"zone-{zones[number % len(zones)]}"} if zones else {}
        return {**zone, "disk": rng.choice(("ssd", "ssd", "hdd")), "generation": str(rng.randint(1, 5))}

    nodes = []
    for number in range(rng.choice((1, 2, 3, 3))):
        cpu, pods = rng.choice((2, 4, 8, 16, 32)), rng.choice((6, 110, 110, 110))
        memory, own = f"{cpu * rng.choice((2, 4))}Gi", {**role, **labels(number)}
        nodes.append(
            shapes.node(f"s{seed}-cp-{number}", cpu=cpu, memory=memory, labels=own, taints=taints, pods=pods)
        )
    for number in range(rng.randint(2, 6)):
        cpu, gpus = rng.choice((8, 16, 32, 64)), rng.choice((0, 0, 0, 1, 2))
        nodes.append(
            shapes.node(
                f"s{seed}-worker-{number}",
                cpu=cpu,
                memory=f"{cpu * 4}Gi",
                labels=labels(number),
                taints=[f"{_GPU}=present:NoSchedule"] if gpus and rng.random() < 0.5 else [],
                devices={_GPU: gpus} if gpus else None,
            )
        )
    return nodes


def random_scenario(seed: int) -> Scenario:
    rng, nodes = random.Random(f"scenario {seed}"), random_nodes(seed)
    for node in nodes:
        node["metadata"]["labels"][CLASS_LABEL] = role_class(node)
    names = [node["metadata"]["name"] for node in nodes]
    absent = rng.choice(("-cp-", "-cp-", "-cp-", "-worker-"))
    objects = []
    for number in range(rng.randint(4, 8)):
        node_class: NodeClass = PLATFORM if rng.random() < (0.8 if absent == "-cp-" else 0.4) else INFERENCE
        objects += _workload(rng, f"s{seed}-{node_class}-{number}", node_class, f"s{seed}-{PLATFORM}-0")
    kinds = ("cordon", "fail", "taint", "soft-taint", "soft-taint", "unlabel")
    scenario = Scenario(
        nodes=nodes,
        away=[name for name in names if absent in name and rng.random() < 0.9],
        objects=objects,
        changes={name: rng.choice(kinds) for name in names if rng.random() < 0.2},
        latecomers=[_latecomer(rng, node) for node in nodes if rng.random() < 0.4],
    )
    for add in (_add_gpu_pool, _add_volume_limits, _drop_zone_labels):
        if (own := random.Random(f"{add.__name__} {seed}")).random() < 0.4:
            add(own, scenario, f"s{seed}", PLATFORM if absent == "-cp-" else INFERENCE)
    return scenario


def _add_gpu_pool(rng: random.Random, scenario: Scenario, prefix: str, _: NodeClass) -> None:
    """Tainted or not, with a device unhealthy or not. A GPU on the control plane lets a model stray."""
    taints = ["sku=gpu:NoSchedule"] if rng.random() < 0.6 else []
    for number in range(rng.randint(1, 2)):
        name, gpus = f"{prefix}-gpu-{number}", rng.choice((1, 2, 4))
        labels = {CLASS_LABEL: INFERENCE, "pool": "gpu"}
        node = shapes.node(name, cpu=16, labels=labels, taints=taints, devices={_GPU: gpus})
        node["status"]["allocatable"][_GPU] = str(gpus - (rng.random() < 0.3))
        scenario.nodes.append(node)
        scenario.away.append(name)
    for part in ("capacity", "allocatable"):
        scenario.nodes[0]["status"][part][_GPU] = "4"
    for number in range(2):
        keys = [*ROLE_TAINTS, *["sku"] * (rng.random() < 0.6)]
        item = _simple("Deployment", f"{prefix}-{INFERENCE}-gpu{number}", INFERENCE, rng.randint(1, 3), keys)
        spec = item["spec"]["template"]["spec"]
        spec["containers"][0]["resources"]["limits"] = {_GPU: rng.choice((1, 1, 2))}
        if rng.random() < 0.2:
            spec["nodeSelector"] = {"pool": "gpu"}
        scenario.objects.append(item)


def _add_volume_limits(rng: random.Random, scenario: Scenario, prefix: str, node_class: NodeClass) -> None:
    """Network volumes of a driver that attaches at most three to a node."""
    for node in scenario.nodes:
        name = node["metadata"]["name"]
        driver = {"name": _DRIVER, "nodeID": name, "allocatable": {"count": rng.choice((1, 1, 2, 3))}}
        scenario.storage.append(
            {"kind": "CSINode", "metadata": {"name": name}, "spec": {"drivers": [driver]}}
        )
    name, replicas = f"{prefix}-{node_class}-disks", rng.randint(3, 6)
    templates = ("data", "log")[: rng.choice((1, 1, 2))]
    size, common = {"storage": "1Gi"}, {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    claim = {**common, "resources": {"requests": size}}
    for each in (f"{template}-{name}-{number}" for template in templates for number in range(replicas)):
        volume = {**common, "capacity": size, "csi": {"driver": _DRIVER, "volumeHandle": each}}
        scenario.storage.append({"kind": "PersistentVolume", "metadata": {"name": each}, "spec": volume})
        bound = {**claim, "volumeName": each}
        scenario.storage.append({"kind": "PersistentVolumeClaim", "metadata": {"name": each}, "spec": bound})
    item = _simple("StatefulSet", name, node_class, replicas, [*ROLE_TAINTS])
    item["spec"]["podManagementPolicy"] = "Parallel"
    item["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": each}, "spec": claim} for each in templates]
    scenario.objects.append(item)


def _drop_zone_labels(rng: random.Random, scenario: Scenario, prefix: str, node_class: NodeClass) -> None:
    """Only some nodes name a zone, and a workload spreads by it."""
    for node in scenario.nodes:
        labels = node["metadata"]["labels"]
        labels.setdefault(ZONE_LABEL, f"zone-{rng.choice('ab')}")
        if rng.random() < 0.45:
            del labels[ZONE_LABEL]
    item = _simple(
        "Deployment", f"{prefix}-{node_class}-zonal", node_class, rng.randint(1, 4), [*ROLE_TAINTS]
    )
    when = rng.choice(("DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"))
    spread = {"topologyKey": ZONE_LABEL, "maxSkew": rng.choice((1, 2)), "whenUnsatisfiable": when}
    item["spec"]["template"]["spec"]["topologySpreadConstraints"] = [
        {**spread, "labelSelector": item["spec"]["selector"]}
    ]
    scenario.objects.append(item)


def _simple(kind: str, name: str, node_class: NodeClass, replicas: int, tolerated: list[str]) -> Json:
    spec = {
        "containers": [{"name": "main", "image": "synthetic", "resources": {"requests": {"cpu": "100m"}}}],
        "affinity": {"nodeAffinity": class_affinity(node_class)},
        "tolerations": [{"key": key, "operator": "Exists"} for key in tolerated],
    }
    template = {"metadata": {"labels": {"app": name}}, "spec": spec}
    body = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return {"kind": kind, "metadata": {"name": name}, "spec": body}


def class_affinity(node_class: NodeClass) -> Json:
    """The reference policy's node affinity."""
    terms = [(100, {"key": CLASS_LABEL, "operator": "In", "values": [node_class]})]
    if node_class == INFERENCE:
        terms.append((90, {"key": CONTROL_PLANE_LABEL, "operator": "DoesNotExist"}))
    return {
        _PREFERRED: [{"weight": weight, "preference": {"matchExpressions": [term]}} for weight, term in terms]
    }


def _workload(rng: random.Random, name: str, node_class: NodeClass, friend: str) -> list[Json]:
    kind = rng.choice(("Deployment",) * 5 + ("StatefulSet",) * 3 + ("Pod",))
    replicas, selector = rng.choice((1, 1, 2, 2, 3, 4, 6)), {"matchLabels": {"app": name}}
    labels = {"app": name, **({"role": "primary"} if rng.random() < 0.05 else {})}
    spec = {**_resources(rng, node_class), **_rules(rng, node_class, selector, friend)}
    if kind == "Pod":
        return [{"kind": kind, "metadata": {"name": name, "labels": labels}, "spec": spec}]
    body: Json = {
        "replicas": replicas,
        "selector": selector,
        "template": {"metadata": {"labels": labels}, "spec": spec},
    }
    if kind == "Deployment" and rng.random() < 0.15:
        body["strategy"] = {"type": "Recreate"}
    if kind == "StatefulSet":
        body["podManagementPolicy"] = "Parallel"
        if rng.random() < 0.5:
            claim = {
                "accessModes": ["ReadWriteOnce"],
                "storageClassName": rng.choice(list(STORAGE_CLASSES)),
                "resources": {"requests": {"storage": "1Gi"}},
            }
            body["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
    found = [{"kind": kind, "metadata": {"name": name}, "spec": body}]
    if rng.random() < 0.25:
        budget = {"selector": selector, "minAvailable": replicas - rng.choice((0, 1, 1))}
        found.append({"kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": budget})
    return found


def _resources(rng: random.Random, node_class: NodeClass) -> Json:
    cpu = rng.choice(
        (50, 100, 250, 500, 1000, 2000) if node_class == PLATFORM else (500, 1000, 2000, 4000, 8000)
    )

    def asking(millicores: int) -> Json:
        return {"cpu": f"{millicores}m", "memory": f"{millicores * rng.choice((1, 2, 4))}Mi"}

    def container(name: str, resources: Json, **more: str) -> Json:
        return {"name": name, "image": "synthetic", "resources": resources, **more}

    main = container("main", rng.choice([{"requests": asking(cpu)}] * 6 + [{"limits": asking(cpu)}, {}]))
    spec: Json = {"containers": [main], "initContainers": []}
    if rng.random() < 0.08:
        main["resources"], spec["resources"] = {}, {"requests": asking(cpu)}
        return spec
    if rng.random() < 0.2:
        spec["initContainers"].append(container("sidecar", {"requests": asking(200)}, restartPolicy="Always"))
    if rng.random() < 0.2:
        spec["initContainers"].append(container("setup", {"requests": asking(cpu * 2)}))
    if rng.random() < 0.1:
        spec["runtimeClassName"] = RUNTIME_CLASS
    if rng.random() < 0.08:
        main["ports"] = [{"containerPort": 80, "hostPort": 8080}]
    if node_class == INFERENCE and rng.random() < 0.15:
        main["resources"].setdefault("limits", {})[_GPU] = 1
    return spec


def _rules(rng: random.Random, node_class: NodeClass, selector: Json, friend: str) -> Json:
    affinity: Json = {"nodeAffinity": class_affinity(node_class)}
    keys = [*ROLE_TAINTS] if rng.random() < (0.9 if node_class == PLATFORM else 0.6) else []
    keys += [key for key in (_GPU, "maintenance") if rng.random() < 0.3]
    spec: Json = {"affinity": affinity, "tolerations": [{"key": key, "operator": "Exists"} for key in keys]}
    topology = rng.choice((HOSTNAME_LABEL, HOSTNAME_LABEL, ZONE_LABEL))
    own = {"labelSelector": selector, "topologyKey": topology}
    if rng.random() < 0.3:
        own["matchLabelKeys"] = ["pod-template-hash"]
    beside = {"labelSelector": {"matchLabels": {"app": friend}}, "topologyKey": topology}
    match rng.randrange(16):
        case 0 | 1:
            affinity["podAntiAffinity"] = {_REQUIRED: [own]}
        case 2 | 3 | 4:
            affinity["podAntiAffinity"] = {
                _PREFERRED: [{"weight": rng.choice((1, 100)), "podAffinityTerm": own}]
            }
        case 5 | 6 | 7:
            when = rng.choice(("DoNotSchedule", "ScheduleAnyway"))
            skew = rng.choice((1, 1, 2, 10))
            spec["topologySpreadConstraints"] = [{**own, "maxSkew": skew, "whenUnsatisfiable": when}]
        case 8:
            affinity[rng.choice(("podAffinity", "podAntiAffinity"))] = {_REQUIRED: [beside]}
        case 9:
            affinity["podAffinity"] = {_PREFERRED: [{"weight": 50, "podAffinityTerm": beside}]}
    match rng.randrange(12):
        case 0:
            spec["nodeSelector"] = {"disk": "ssd"}
        case 1:
            newer = {"key": "generation", "operator": rng.choice(("Gt", "Lt", "NotIn")), "values": ["3"]}
            affinity["nodeAffinity"][_REQUIRED] = {"nodeSelectorTerms": [{"matchExpressions": [newer]}]}
        case 2:
            fast = {"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]}
            affinity["nodeAffinity"][_PREFERRED].append({"weight": rng.choice((20, 80)), "preference": fast})
    return spec


def _latecomer(rng: random.Random, node: Json) -> Json:
    name, cores = node["metadata"]["name"], int(node["status"]["allocatable"]["cpu"])
    requests = {
        "cpu": f"{int(cores * rng.uniform(200, 950))}m",
        "memory": f"{int(cores * rng.uniform(0, 1900))}Mi",
    }
    containers = [{"name": "main", "image": "synthetic", "resources": {"requests": requests}}]
    return {
        "kind": "Pod",
        "metadata": {"name": f"other-{name}"},
        "spec": {"nodeName": name, "containers": containers},
    }
