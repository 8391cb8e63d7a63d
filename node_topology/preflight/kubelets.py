"""Would the kubelets pin a model's CPUs, and would they admit its pods?

The scheduler binds a pod to any node with room. If the kubelet there rejects it, the pod is made again, and is
usually bound to the same node. Only models with `exclusive_cpus` or with several GPUs in a pod can meet that.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, combinations, zip_longest
from typing import NamedTuple

from ..errors import Problem, listed
from ..kube import kubelet, quantity
from ..kube.kubelet import SINGLE_NUMA_NODE, Kubelet, NumaNode
from ..kube.objects import labels_of
from ..names import INFERENCE, Json
from ..nodes.roles import labelled_class
from ..scheduler.room import Amounts, copies_in
from ..scheduler.scheduling import allocatable, pod_requests
from ..serving.model_pods import Pods
from ..settings import Model
from . import changes
from .facts import Facts
from .packing import nodes_open_to

PINS_NOTHING = "pins-nothing"
REJECTED = "kubelet-rejects"
_THREADS = "feature.node.kubernetes.io/cpu-hardware_multithreading"
_MOST_NUMA_NODES = 8  # the Topology Manager's own limit, unless an option raises it
_RELAX = "set `topologyManagerPolicy: best-effort` in the config of those kubelets."
_LESS = f"Ask for no more than one NUMA node has, or {_RELAX}"


class _Rejection(NamedTuple):
    why: str
    fix: str
    certain: bool = True


def policies(facts: Facts) -> Iterator[Problem]:
    needy = [model for model in facts.settings.running.values() if model.exclusive_cpus or model.gpus > 1]
    new = [model for model in changes.models_with_new_pods(facts) if model in needy] if needy else []
    if not new:
        return
    groups = [
        (model, pods, _candidates(pods, facts.nodes_with_devices))
        for model in new
        for pods in facts.serving_pods[model.name]
    ]
    present = set(map(_name, facts.nodes))  # a pool's nodes may be yet to come
    in_order = _each_kind_first([nodes for _, _, nodes in groups])
    kubelets = kubelet.read(facts.cluster, [node for node in in_order if _name(node) in present])
    for model, pods, nodes in groups:
        key = changes.config_key(facts, model.name)
        if model.exclusive_cpus:
            yield from _unpinned(f"{key}.exclusive_cpus", model, nodes, kubelets)
        yield from _rejected(key, model, pods, nodes, kubelets, facts.settings.preflight.check_fit)


def _candidates(pods: Pods, nodes: Sequence[Json]) -> list[Json]:
    requests = pod_requests(pods.spec)
    return [node for node in nodes_open_to(pods.spec, nodes) if copies_in(allocatable(node), requests)]


def _each_kind_first(candidates: Sequence[Sequence[Json]]) -> list[Json]:
    """Only the first kubelets are asked, so those must include one of each size of node for each model."""
    kinds: dict[object, list[Json]] = defaultdict(list)
    for number, nodes in enumerate(candidates):
        for node in nodes:
            size = allocatable(node)
            kinds[number, labelled_class(node), size.get("cpu"), *sorted(size)].append(node)
    in_turn = (node for row in zip_longest(*kinds.values()) for node in row if node)
    return list({_name(node): node for node in in_turn}.values())


def _unpinned(
    key: str, model: Model, nodes: Sequence[Json], kubelets: Mapping[str, Kubelet]
) -> Iterator[Problem]:
    workers = [node for node in nodes if labelled_class(node) == INFERENCE] or nodes
    known = {name: kubelets[name].pins_cpus for name in map(_name, workers) if name in kubelets}
    if loose := [name for name, pins in known.items() if pins is False]:
        found = (
            f"{model.name}'s CPUs would not be pinned on {listed(loose, 3)}, where the kubelet's CPU manager "
            f"policy is not static{_unread(len(workers) - len(known))}"
        )
        fix = "Set `cpuManagerPolicy: static` in the config of those kubelets, "
        if pinning := [name for name, pins in known.items() if pins]:
            fix += f"or keep the model to nodes that have it, such as {pinning[0]}."
        else:
            fix += "or remove the key. If an NRI plugin pins CPUs there instead, nothing needs doing."
        yield Problem(key, found, fix, warning=True, code=PINS_NOTHING)


def _rejected(
    key: str, model: Model, pods: Pods, nodes: Sequence[Json], kubelets: Mapping[str, Kubelet], refuse: bool
) -> Iterator[Problem]:
    requests = pod_requests({"containers": pods.spec["containers"]})
    known = [node for node in nodes if _name(node) in kubelets]
    rejections = {
        _name(node): rejection
        for node in known
        if (rejection := _rejection(model, requests, node, kubelets[_name(node)]))
    }
    if not rejections:
        return
    certain = [name for name, rejection in rejections.items() if rejection.certain]
    names, everywhere = certain or list(rejections), len(certain) == len(nodes)
    where = "every node that could take it" if everywhere else listed(names, 3)
    found = (
        f"a pod of {model.name} {'would' if certain else 'may'} be rejected by the kubelet of {where}, and made "
        f"again without end. On {names[0]}, {rejections[names[0]].why}{_unread(len(nodes) - len(known))}"
    )
    yield Problem(key, found, rejections[names[0]].fix, not (everywhere and refuse), REJECTED)


def _rejection(model: Model, requests: Amounts, node: Json, its: Kubelet) -> _Rejection | None:
    """Why the kubelet would reject the pod even on an empty node."""
    aligned = {name: amount for name, amount in requests.items() if name == model.device}
    if model.exclusive_cpus and its.pins_cpus:
        aligned["cpu"] = cpus = requests["cpu"]
        if its.whole_cores_only and labels_of(node).get(_THREADS) == "true" and cpus % 2000:
            why = f"the kubelet gives out only whole cores (full-pcpus-only), and {cpus // 1000} CPUs are not"
            return _Rejection(f"{why} a whole number of cores", "Ask for an even number of CPUs.")
    if its.topology_policy == SINGLE_NUMA_NODE:
        if model.exclusive_cpus and its.pins_memory:
            aligned["memory"] = requests["memory"]
        if not its.numa_nodes:
            return _over_half(aligned, node, its)
    elif its.topology_policy != "restricted":
        return None
    # A device that its plugin ties to no NUMA node is not listed, and goes with any.
    aligned = {
        name: amount
        for name, amount in aligned.items()
        if name in ("cpu", "memory") or _total(its.numa_nodes, name) >= allocatable(node)[name]
        if _total(its.numa_nodes, name)
    }
    if not aligned or len(its.numa_nodes) > _MOST_NUMA_NODES:
        return None
    return _misaligned(aligned, its)


def _misaligned(aligned: Amounts, its: Kubelet) -> _Rejection | None:
    """Every resource must come from the same NUMA nodes, and from as few as its amount could ever fit on."""
    single = its.topology_policy == SINGLE_NUMA_NODE
    widths = {name: 1 if single else _fewest(its.numa_nodes, name, aligned[name]) for name in aligned}
    policy, width = f"the Topology Manager's policy {its.topology_policy}", max(widths.values())
    if len(set(widths.values())) > 1:
        spans = " and ".join(f"{_amounts({name: aligned[name]})} on {widths[name]}" for name in aligned)
        why = f"{policy} wants everything on the same NUMA nodes, but would put {spans}"
        return _Rejection(why, f"Ask for CPUs and GPUs that take the same number of NUMA nodes, or {_RELAX}")
    choices = [{name: _total(some, name) for name in aligned} for some in combinations(its.numa_nodes, width)]
    if any(copies_in(choice, aligned) for choice in choices):
        return None
    best = max(choices, key=lambda choice: min(choice[name] / aligned[name] for name in aligned))
    within = "one NUMA node" if width == 1 else f"{width} NUMA nodes"
    why = f"{policy} wants {_amounts(aligned)} within {within}, and the most on offer is {_amounts(best)}"
    return _Rejection(why, f"Ask for no more than that, or {_RELAX}")


def _over_half(aligned: Amounts, node: Json, its: Kubelet) -> _Rejection | None:
    """With no NodeResourceTopology. A socket has at most half of the CPUs, and usually half of the rest."""
    whole = allocatable({"status": {"capacity": node["status"].get("capacity")}}) or allocatable(node)
    large = {name: amount for name, amount in aligned.items() if 0 < whole.get(name, 0) < 2 * amount}
    if not large:
        return None
    certain = its.has_several_sockets and "cpu" in large
    why = (
        f"the Topology Manager's policy {SINGLE_NUMA_NODE} wants {_amounts(large)} within one NUMA node. That is "
        f"over half of the node's {_amounts({name: whole[name] for name in large})}"
    )
    if certain:
        return _Rejection(f"{why}, and it has several sockets", _LESS)
    return _Rejection(why, f"{_LESS} If the nodes have one NUMA node each, nothing needs doing.", False)


def _fewest(numa_nodes: Sequence[NumaNode], resource: str, amount: int) -> int:
    """The kubelet counts the CPUs that it reserves here, although it then gives them to no pod."""
    sums = accumulate(sorted((one.capacity.get(resource, 0) for one in numa_nodes), reverse=True))
    return next((count for count, total in enumerate(sums, 1) if total >= amount), len(numa_nodes))


def _total(numa_nodes: Sequence[NumaNode], resource: str) -> int:
    return sum(one.allocatable.get(resource, 0) for one in numa_nodes)


def _amounts(amounts: Amounts) -> str:
    return " and ".join(f"{quantity.show(name, amount)} {name}" for name, amount in amounts.items())


def _unread(count: int) -> str:
    return f". The policies of {count} other node{' were' if count == 1 else 's were'} not read" * bool(count)


def _name(node: Json) -> str:
    return str(node["metadata"]["name"])
