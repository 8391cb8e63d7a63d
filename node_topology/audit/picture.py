"""The cluster at a glance: each rack's nodes, how full they are, and what runs there."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import click

from ..kube.quantity import show
from ..kube.text import printable
from ..names import CLASSES
from .layout import WIDTH, columns, counted, cut, heading
from .report import NodeFinding, PodFinding, Report

_MOST_NODES = 20
_MOST_RACKS = 12
_BAR = 8
_LONG_NAME = 24
_LEAST_FOR_RUNS = 30
_GPUS = ("nvidia.com/gpu", "nvidia.com/mig-", "amd.com/gpu", "habana.ai/gaudi", "gpu.intel.com/i915")
_NO_RACK = "(none)"

_Pods = Mapping[str | None, Sequence[PodFinding]]


def picture(report: Report, *, everything: bool = False) -> list[str]:
    """A line for each node, or in a large cluster for each rack. Where no node has a rack, zones stand in."""
    word = "rack" if any(node.rack for node in report.nodes) else "zone"
    racks: dict[str, list[NodeFinding]] = defaultdict(list)
    for node in report.nodes:
        racks[getattr(node, word) or _NO_RACK].append(node)
    pods = defaultdict(list)
    for pod in report.pods:
        pods[pod.node].append(pod)
    racks = {
        name: racks[name] for name in sorted(racks, key=lambda name: (name == _NO_RACK, len(name), name))
    }
    if everything or len(report.nodes) <= _MOST_NODES:
        return _by_node(word, racks, pods)
    # With neither racks nor zones, the table of nodes says as much.
    return _by_rack(word, racks, pods) if list(racks) != [_NO_RACK] else []


def _by_node(word: str, racks: Mapping[str, Sequence[NodeFinding]], pods: _Pods) -> list[str]:
    rows, runs = [], []
    names = {node.name: node.name for nodes in racks.values() for node in nodes}
    hosts = {name: name.partition(".")[0] for name in names}
    if max(map(len, names), default=0) > _LONG_NAME and len({*hosts.values()}) == len(names):
        names = hosts
    for rack, nodes in racks.items():
        in_order = sorted(nodes, key=lambda node: (*CLASSES, None).index(node.node_class))
        for number, node in enumerate(in_order):
            name = names[node.name] + f" ({node.state})" * (node.state != "ready")
            first = "" if list(racks) == [_NO_RACK] else "|" if number else rack
            rows.append([first, name, node.node_class or "-", *_room([node])])
            runs.append(_runs([node], pods))
    return _with_runs((word.upper(), "NODE", "CLASS", "GPUS FREE", "CPUS FREE"), rows, runs)


def _by_rack(word: str, racks: Mapping[str, Sequence[NodeFinding]], pods: _Pods) -> list[str]:
    """Racks that hold the platform's nodes, or a node that is not ready, are the last to be left out."""

    def is_ordinary(name: str) -> bool:
        return all(node.state == "ready" and node.node_class != "platform" for node in racks[name])

    first = set(sorted(racks, key=is_ordinary)[:_MOST_RACKS])
    groups = [(name, nodes) for name, nodes in racks.items() if name in first]
    if rest := [node for name, nodes in racks.items() if name not in first for node in nodes]:
        groups.append((f"({len(racks) - len(first)} more)", rest))
    rows = [[name, *_counts(nodes), *_room(nodes)] for name, nodes in groups]
    header = (word.upper(), "PLATFORM", "INFERENCE", "NO CLASS", "UNAVAILABLE", "GPUS FREE", "CPUS FREE")
    return _with_runs(header, rows, [_runs(nodes, pods) for _, nodes in groups])


def _counts(nodes: Sequence[NodeFinding]) -> list[str]:
    classes = Counter(node.node_class for node in nodes)
    counts = (*(classes[name] for name in (*CLASSES, None)), sum(node.state != "ready" for node in nodes))
    return [str(count or "") for count in counts]


def _room(nodes: Sequence[NodeFinding]) -> list[str]:
    gpus = [(node, name) for node in nodes for name in node.allocatable if name.startswith(_GPUS)]
    return [_bar(gpus), _bar((node, "cpu") for node in nodes)]


def _bar(resources: Iterable[tuple[NodeFinding, str]]) -> str:
    """`#` is what no new pod can have, which on a node that is cordoned or not ready is everything."""
    free = total = 0
    for node, name in resources:
        total += node.allocatable.get(name, 0)
        free += max(0, node.free.get(name, 0)) * (node.state == "ready")
    if not total:
        return ""
    empty = min(max(round(_BAR * free / total), bool(free)), _BAR - (free < total))
    amounts = (show("cpu", one - one % 1000 if total >= 100_000 else one) for one in (free, total))
    return f"[{'#' * (_BAR - empty)}{'.' * empty}] {'/'.join(amounts)}"


def _runs(nodes: Sequence[NodeFinding], pods: _Pods) -> list[str]:
    """Strays first, then models, then the platform's components, then a count of everybody else's pods."""
    here = [pod for node in nodes for pod in pods.get(node.name, ())]
    counts = Counter((pod.placed, pod.node_class == "platform", pod.component) for pod in here)
    names = [
        component + f" x{count}" * (count > 1) + " (stray)" * (not placed)
        for (placed, _, component), count in sorted(
            counts.items(), key=lambda one: (one[0][:2], -one[1], one)
        )
    ]
    others = sum(node.allocatable["pods"] - node.free["pods"] for node in nodes) // 1000 - len(here)
    return names + [counted(others, "other pod")] * (others > 0)


def _with_runs(header: Sequence[str], rows: Sequence[Sequence[str]], runs: Sequence[list[str]]) -> list[str]:
    """The last column gets the width that the others leave."""
    top, *lines = map(click.unstyle, columns(header, rows, WIDTH - _LEAST_FOR_RUNS))
    start = max(map(len, (top, *lines))) + 2
    return [
        heading(top.ljust(start) + "RUNS" if any(runs) else top),
        *(
            (line.ljust(start) + _within(list(map(printable, names)), WIDTH - start)).rstrip()
            for line, names in zip(lines, runs, strict=True)
        ),
    ]


def _within(names: Sequence[str], room: int) -> str:
    for count in range(min(len(names), room // 3), 0, -1):
        text = ", ".join(names[:count]) + f", +{len(names) - count} more" * (count < len(names))
        if len(text) <= room:
            return text
    more = f", +{len(names) - 1} more" * (len(names) > 1)
    return cut(names[0], room - len(more)) + more if names else ""
