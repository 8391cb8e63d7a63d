"""A report in a few sentences: the head of the table, and the last word of `pulumi up`."""

from collections import Counter

from ..errors import listed
from ..kube.cluster import Cluster
from ..kube.text import printable
from ..names import CLASSES
from ..scheduler.snapshot import Snapshot
from .layout import counted, sentence
from .report import PodFinding, Report, audit

_MOST_WARNINGS = 10


def summarise(cluster: Cluster) -> tuple[str, list[str]]:
    """A summary of a few plain lines, and a warning for each pod that needs something done, up to a cap."""
    return summary_of(audit(Snapshot.from_cluster(cluster)))


def summary_of(report: Report) -> tuple[str, list[str]]:
    lines = [verdict(report), *_by_class(report), *report.notes]
    if mislabelled := [f"{node.name} {node.label_problem}" for node in report.nodes if node.mislabelled]:
        lines.append(f"Labels: {listed(mislabelled, 3)}.")
    troubles = [(f"{f.kind} {f.namespace}/{f.name} ({f.fault}): {f.detail}", f.fix) for f in report.faults]
    troubles += [(_unplaced(pod), pod.fix or "") for pod in report.pods if pod.needs_doing]
    troubles += [(sentence(one.detail), one.fix) for one in report.domains if one.needs_doing]
    warnings = [f"{printable(what)}\n  Fix: {printable(fix)}" for what, fix in troubles[:_MOST_WARNINGS]]
    if rest := len(troubles) - len(warnings):
        warnings.append(f"{counted(rest, 'more problem')} not shown. `node-topology status` lists them all.")
    return "\n".join(map(printable, lines)), warnings


def verdict(report: Report) -> str:
    counts, total = report.counts(), len(report.pods)
    apart = sum(pod.cause == "kept-apart" and pod.state == "stray" for pod in report.pods)
    strays, mislabelled = counts["stray"] - apart, counts["mislabelled_nodes"]
    parts = [
        f"{counts['placed']} of {counted(total, 'pod')} placed"
        if total
        else "No platform or model pods found"
    ]
    parts += [counted(strays, "stray")] * bool(strays)
    parts += [f"{apart} placed elsewhere to keep replicas apart"] * bool(apart)
    parts += [f"{counts['pending']} Pending"] * bool(counts["pending"])
    parts += [f"{counted(mislabelled, 'node')} mislabelled"] * bool(mislabelled)
    by_domain = Counter(one.finding for one in report.domains if one.needs_doing)
    if split := by_domain["split"]:
        parts.append(f"{split} split {'copy' if split == 1 else 'copies'} of a model")
    if crowded := by_domain["crowded"]:
        parts.append(f"{counted(crowded, 'workload')} with every replica in one rack")
    return f"{counted(len(report.faults), 'fault')} found. " * bool(report.faults) + ", ".join(parts) + "."


def _by_class(report: Report) -> list[str]:
    if not report.enabled:
        return ["node_topology_enabled is false, so any node will do."]
    if len(report.nodes) == 1:
        return ["The cluster has one node, so everything runs there."]
    lines = []
    for name in CLASSES:
        if pods := [pod for pod in report.pods if pod.node_class == name]:
            nodes = [pod.node for pod in pods if pod.placed and pod.node]
            where = listed(sorted({*nodes}), 5) or f"{name} nodes"
            lines.append(f"{name}: {len(nodes)} of {counted(len(pods), 'pod')} on {where}")
    return lines


def _unplaced(pod: PodFinding) -> str:
    where = f"is on {pod.node}, not on the {pod.node_class} nodes" if pod.node else "is Pending"
    return f"{pod.namespace}/{pod.name} {where} ({pod.cause}): {pod.detail}."
