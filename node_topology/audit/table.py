"""The report for people. Lines are never wrapped or cut, so that grep finds a pod, its node and its cause."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import click

from ..errors import listed
from ..kube.quantity import show
from ..names import CLASSES
from .causes import CAUSES
from .report import NodeFinding, PodFinding, Report
from .summary import counted, verdict

_MOST_NODES = 12
_MOST_PODS = 60


def table_text(report: Report, *, everything: bool = False) -> str:
    """With colours, which `click.echo` removes in a pipe. Long lists are folded unless `everything`."""
    pods = _pods(report.pods) if everything or len(report.pods) <= _MOST_PODS else _components(report.pods)
    sections = [
        _nodes(report.nodes, everything),
        pods if report.pods else [],
        _labels(report.nodes),
        *_causes(report.pods),
        [
            *(f"Note: {note}" for note in report.notes),
            _policy(report),
            click.style(verdict(report), bold=True, fg="red" if report.exit_code else "green"),
        ],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def columns(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Aligned lines under a bold header. A column with nothing in it is left out."""
    widths = [
        max(len(name), *map(len, cells)) if any(cells) else 0
        for name, *cells in zip(header, *rows, strict=True)
    ]
    lines = [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width).rstrip()
        for row in (header, *rows)
    ]
    return [click.style(lines[0], bold=True), *lines[1:]]


def _policy(report: Report) -> str:
    if not report.enabled:
        return "Policy: off, so any node will do."
    return f"Policy: {report.enforcement}" + ("." if report.published else " (assumed: none was found).")


def _nodes(nodes: Sequence[NodeFinding], everything: bool) -> list[str]:
    rows = []
    for node_class in (*CLASSES, None):
        group = [node for node in nodes if node.node_class == node_class]
        if not everything and len(group) > _MOST_NODES:
            group.sort(key=lambda node: (node.state == "ready", not node.mislabelled))
        shown = group if everything else group[:_MOST_NODES]
        for node in shown:
            rows.append([node.name, node_class or "-", node.state, *_room([node]), node.label_problem or ""])
        if rest := group[len(shown) :]:
            states = ", ".join(f"{count} {state}" for state, count in Counter(n.state for n in rest).items())
            rows.append([f"({len(rest)} more)", node_class or "-", states, *_room(rest), ""])
    return columns(
        ("NODE", "CLASS", "STATE", "CPU FREE", "MEMORY FREE", "PODS FREE", "DEVICES FREE", "LABEL"), rows
    )


def _room(nodes: Sequence[NodeFinding]) -> list[str]:
    free: Counter[str] = Counter()
    total: Counter[str] = Counter()
    for node in nodes:
        free.update(node.free)
        total.update(node.allocatable)

    def share(resource: str) -> str:
        return f"{show(resource, free[resource])}/{show(resource, total[resource])}"

    devices = ", ".join(f"{share(name)} {name}" for name in sorted(total) if "/" in name and total[name])
    return [share("cpu"), share("memory"), share("pods"), devices]


def _labels(nodes: Sequence[NodeFinding]) -> list[str]:
    by_problem = defaultdict(list)
    for node in nodes:
        if node.mislabelled:
            by_problem[node.label_problem].append(node.name)
    if not by_problem:
        return []
    return [
        click.style(f"labels: {counted(sum(map(len, by_problem.values())), 'node')}", bold=True, fg="red"),
        *(f"  {problem}: {listed(names)}" for problem, names in by_problem.items()),
        "  Fix: Run `pulumi up`, which sets the labels and restarts nothing.",
    ]


def _pods(pods: Sequence[PodFinding]) -> list[str]:
    rows = [
        [
            pod.component,
            pod.node_class,
            f"{pod.namespace}/{pod.name}",
            pod.node or "(Pending)",
            pod.cause or "placed",
        ]
        for pod in sorted(pods, key=_order)
    ]
    return columns(("COMPONENT", "CLASS", "POD", "NODE", "PLACEMENT"), rows)


def _components(pods: Sequence[PodFinding]) -> list[str]:
    groups = defaultdict(list)
    for pod in pods:
        groups[_order(pod)].append(pod)
    rows = []
    for (_, component), group in sorted(groups.items()):
        causes = Counter(pod.cause for pod in group if pod.cause)
        rows.append(
            [
                component,
                group[0].node_class,
                f"{len(group) - causes.total()}/{len(group)}",
                listed(sorted({pod.node for pod in group if pod.node}), 3) or "-",
                ", ".join(f"{count} {cause}" for cause, count in causes.most_common()),
            ]
        )
    return columns(("COMPONENT", "CLASS", "PLACED", "NODES", "NOT PLACED"), rows)


def _order(pod: PodFinding) -> tuple[int, str]:
    return CLASSES.index(pod.node_class), pod.component


def _causes(pods: Sequence[PodFinding]) -> Iterator[list[str]]:
    """Every pod that is not placed, under its cause. A fix is said once, after the pods that share it."""
    groups: dict[str, dict[str | None, list[PodFinding]]] = {cause: defaultdict(list) for cause in CAUSES}
    for pod in pods:
        if pod.cause:
            groups[pod.cause][pod.fix].append(pod)
    for cause, by_fix in groups.items():
        if count := sum(map(len, by_fix.values())):
            colour = "yellow" if cause == "kept-apart" else "red"
            lines = [click.style(f"{cause}: {counted(count, 'pod')}", bold=True, fg=colour)]
            for fix, group in by_fix.items():
                for pod in group:
                    where = f"on {pod.node}" if pod.node else "Pending"
                    lines.append(f"  {pod.namespace}/{pod.name} ({where}, {cause}): {pod.detail}")
                    lines += [f"    Cost: {pod.cost}"] * bool(pod.cost)
                lines.append(f"  Fix: {fix}")
            yield lines
