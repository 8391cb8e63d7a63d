"""The report for people: the answer, then what is wrong, then the picture, the nodes and the pods that are placed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ..drift.fault import Fault
from ..errors import listed
from ..kube.kinds import SECURITY_POLICY
from ..kube.quantity import show
from ..names import CLASSES
from .causes import CAUSES
from .domains import FINDINGS, DomainFinding
from .layout import columns, counted, fits, heading, paragraphs, sentence, wrapped
from .picture import picture
from .report import NodeFinding, PodFinding, Report
from .summary import verdict

_MOST_NODES = 12
_MOST_PODS = 60
_TITLES = {
    "split": "pods that `keep_within` should keep together",
    "crowded": "replicas that the loss of one rack would stop",
}


def table_text(report: Report, *, everything: bool = False) -> str:
    """With colours, which `click.echo` removes in a pipe. Long lists are folded unless `everything`."""
    return paragraphs([*findings(report), *tables(report, everything=everything)])


def findings(report: Report, lead_in: str = "") -> Iterator[list[str]]:
    """The verdict and all that is wrong. Only a gateway that may be open comes before the verdict."""
    faults = list(report.faults)
    if faults and faults[0].kind == SECURITY_POLICY.name and faults[0].fault != "orphaned":
        gateway = faults.pop(0)
        yield [heading(sentence(gateway.detail), "red"), wrapped(_title(gateway), 2), _fix(gateway.fix)]
    yield [
        heading(lead_in + verdict(report), "red" if report.exit_code else "green"),
        *["A stray is a pod that runs outside the nodes meant for it, such as Keycloak on a worker."]
        * bool(report.counts()["stray"]),
        _policy(report),
        *(wrapped(f"Note: {note}") for note in report.notes),
    ]
    for fault in faults:
        yield [heading(_title(fault), "red"), wrapped(sentence(fault.detail), 2), _fix(fault.fix)]
    yield _labels(report.nodes)
    yield from _causes(report.pods)
    yield from _domains(report.domains)


def tables(report: Report, *, everything: bool = False) -> Iterator[list[str]]:
    yield picture(report, everything=everything)
    yield _nodes(report.nodes, everything)
    stopped = {(fault.namespace, fault.name) for fault in report.faults if fault.fault == "not-running"}
    if placed := [pod for pod in report.pods if pod.placed]:
        yield _pods(placed, stopped) if everything or len(placed) <= _MOST_PODS else _components(report.pods)


def _title(fault: Fault) -> str:
    name = "/".join(filter(None, (fault.namespace, fault.name)))
    return f"{fault.fault}: {fault.kind} {name}" + f", of {fault.component}" * bool(fault.component)


def _fix(fix: str | None) -> str:
    return wrapped(f"Fix: {fix}", 2)


def _policy(report: Report) -> str:
    if not report.enabled:
        return "The placement policy is off, so any node will do."
    if not report.published:
        return f"The ConfigMap node-topology-policy was not found, so {report.enforcement} enforcement is assumed."
    return f"Enforcement is {report.enforcement}."


def _nodes(nodes: Sequence[NodeFinding], everything: bool) -> list[str]:
    rows = []
    for node_class in (*CLASSES, None):
        group = [node for node in nodes if node.node_class == node_class]
        if not everything and len(group) > _MOST_NODES:
            group.sort(key=lambda node: (node.state == "ready", not node.mislabelled))
        shown = group if everything else group[:_MOST_NODES]
        rows += [[node.name, node_class or "-", node.state, *_room([node])] for node in shown]
        if rest := group[len(shown) :]:
            states = ", ".join(f"{count} {state}" for state, count in Counter(n.state for n in rest).items())
            rows.append([f"({len(rest)} more)", node_class or "-", states, *_room(rest)])
    return columns(("NODE", "CLASS", "STATE", "CPU FREE", "MEMORY FREE", "PODS FREE", "DEVICES FREE"), rows)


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
        heading(f"mislabelled: {counted(sum(map(len, by_problem.values())), 'node')}", "red"),
        *(wrapped(f"{listed(names)}: {problem}", 2) for problem, names in by_problem.items()),
        _fix("Run `pulumi up`, which sets the labels and restarts nothing."),
    ]


def _pods(pods: Sequence[PodFinding], stopped: set[tuple[str, str]]) -> list[str]:
    header = ("COMPONENT", "CLASS", "POD", "NODE", "STATE")
    rows = [
        [
            pod.component,
            pod.node_class,
            f"{pod.namespace}/{pod.name}",
            pod.node or "",
            "not-running" if (pod.namespace, pod.name) in stopped else "placed",
        ]
        for pod in sorted(pods, key=_order)
    ]
    if not fits(header, rows):
        for row in rows:
            row[2] = row[2].partition("/")[2]
    return columns(header, rows)


def _components(pods: Sequence[PodFinding]) -> list[str]:
    groups = defaultdict(list)
    for pod in pods:
        groups[_order(pod)].append(pod)
    rows = []
    for (_, component), group in sorted(groups.items()):
        nodes = [pod.node for pod in group if pod.placed and pod.node]
        rows.append(
            [component, group[0].node_class, f"{len(nodes)}/{len(group)}", listed(sorted({*nodes}), 3) or "-"]
        )
    return columns(("COMPONENT", "CLASS", "PLACED", "NODES"), rows)


def _order(pod: PodFinding) -> tuple[int, str]:
    return CLASSES.index(pod.node_class), pod.component


def _causes(pods: Sequence[PodFinding]) -> Iterator[list[str]]:
    """Every pod that is not placed, under its cause. A fix is said once, after the pods that share it."""
    groups: dict[str, dict[str | None, list[PodFinding]]] = {cause: defaultdict(list) for cause in CAUSES}
    for pod in pods:
        if pod.cause:
            groups[pod.cause][pod.fix].append(pod)
    for cause, by_fix in groups.items():
        if every := [pod for group in by_fix.values() for pod in group]:
            colour = "red" if any(pod.needs_doing for pod in every) else "yellow"
            lines = [heading(f"{cause}: {counted(len(every), 'pod')}", colour)]
            for fix, group in by_fix.items():
                lines += [*(line for pod in group for line in _unplaced(pod)), _fix(fix)]
            yield lines


def _domains(found: Sequence[DomainFinding]) -> Iterator[list[str]]:
    for finding in FINDINGS:
        by_fix = defaultdict(list)
        for one in found:
            if one.needs_doing and one.finding == finding:
                by_fix[one.fix].append(wrapped(sentence(one.detail), 2))
        if by_fix:
            title = heading(f"{finding}: {_TITLES[finding]}", "red")
            yield [title, *(line for fix, lines in by_fix.items() for line in (*lines, _fix(fix)))]


def _unplaced(pod: PodFinding) -> Iterator[str]:
    """Its name, node and cause share a line, for grep."""
    yield wrapped(
        f"{pod.namespace}/{pod.name} ({f'on {pod.node}' if pod.node else 'Pending'}, {pod.cause})", 2
    )
    yield wrapped(sentence(pod.detail or ""), 4)
    if pod.scheduler_message and pod.scheduler_message not in (pod.detail or ""):
        yield wrapped(f"The scheduler says: {pod.scheduler_message}.", 4)
    if pod.cost:
        yield wrapped(sentence(pod.cost), 4)
