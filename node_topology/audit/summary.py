"""A report in a few sentences: the head of the table, and the last word of `pulumi up`."""

from collections import Counter

from ..errors import listed
from ..kube.cluster import Cluster
from ..names import CLASSES
from ..scheduler.snapshot import Snapshot
from .report import PodFinding, Report, audit

_MOST_WARNINGS = 10


def summarise(cluster: Cluster) -> tuple[str, list[str]]:
    """A summary of a few plain lines, and a warning for each pod that needs something done, up to a cap."""
    report = audit(Snapshot.from_cluster(cluster))
    lines = [verdict(report), *_by_class(report), *report.notes]
    if mislabelled := [f"{node.name} {node.label_problem}" for node in report.nodes if node.mislabelled]:
        lines.append(f"Labels: {listed(mislabelled, 3)}.")
    troubled = [pod for pod in report.pods if pod.needs_doing or pod.state == "pending"]
    warnings = [_warning(pod) for pod in troubled[:_MOST_WARNINGS]]
    if rest := len(troubled) - len(warnings):
        warnings.append(f"{counted(rest, 'more pod')} not placed. `node-topology status` lists them all.")
    return "\n".join(lines), warnings


def verdict(report: Report) -> str:
    counts, total = report.counts(), len(report.pods)
    apart = sum(pod.cause == "kept-apart" and pod.state == "stray" for pod in report.pods)
    strays = counts["stray"] - apart
    parts = [
        f"{counts['placed']} of {counted(total, 'pod')} placed"
        if total
        else "No platform or model pods found"
    ]
    parts += [counted(strays, "stray")] * bool(strays)
    parts += [f"{apart} kept apart by design"] * bool(apart)
    parts += [f"{counts['pending']} Pending"] * bool(counts["pending"])
    parts += [f"{counted(counts['mislabelled_nodes'], 'node')} mislabelled"] * bool(
        counts["mislabelled_nodes"]
    )
    return ", ".join(parts) + "."


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _by_class(report: Report) -> list[str]:
    if not report.enabled:
        return ["node_topology_enabled is false, so any node will do."]
    if len(report.nodes) == 1:
        return ["The cluster has one node, so everything runs there."]
    total = Counter(pod.node_class for pod in report.pods)
    placed = Counter(pod.node_class for pod in report.pods if pod.placed)
    return [
        f"{name}: {placed[name]} of {counted(total[name], 'pod')} on "
        + (listed((node.name for node in report.nodes if node.node_class == name), 5) or "no labelled node")
        for name in CLASSES
    ]


def _warning(pod: PodFinding) -> str:
    where = f"is on {pod.node}, not on the {pod.node_class} nodes" if pod.node else "is Pending"
    return f"{pod.namespace}/{pod.name} {where} ({pod.cause}): {pod.detail}.\n  Fix: {pod.fix}"
