"""The report in Prometheus's text format. No series names a pod, so restarts make no new ones."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import get_args

from ..drift.fault import FaultName
from ..kube.text import printable
from .causes import CAUSES
from .domains import FINDINGS
from .report import Report, in_units

_Samples = Iterable[tuple[Mapping[str, str], int | float]]
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\""})


def prometheus_text(report: Report) -> str:
    pods = Counter((pod.component, pod.node_class, pod.state) for pod in report.pods)
    components = sorted({key[:2] for key in pods})
    causes = Counter(pod.cause for pod in report.pods)
    faults = Counter(fault.fault for fault in report.faults)
    by_domain = Counter(one.finding for one in report.domains if one.needs_doing)
    nodes = Counter(node.node_class or "none" for node in report.nodes)
    free: Counter[tuple[str, str]] = Counter()
    for node in report.nodes:
        if node.state == "ready":
            free.update(
                {(node.node_class or "none", name): max(0, node.free[name]) for name in node.allocatable}
            )
    families = (
        _gauge("ok", "1 when nothing needs doing.", [({}, 1 - report.exit_code)]),
        _gauge(
            "faults",
            "What is wrong apart from where pods are, by kind of fault.",
            (({"fault": name}, faults[name]) for name in get_args(FaultName)),
        ),
        _gauge("enabled", "1 when node_topology_enabled is true.", [({}, int(report.enabled))]),
        _gauge(
            "pods",
            "Pods by component that are placed, stray or pending.",
            (
                (
                    {"component": component, "class": node_class, "state": state},
                    pods[component, node_class, state],
                )
                for component, node_class in components
                for state in ("placed", "stray", "pending")
            ),
        ),
        _gauge(
            "unplaced_pods", "Stray and pending pods by cause.", (({"cause": c}, causes[c]) for c in CAUSES)
        ),
        _gauge(
            "domain_findings",
            "Copies of models that are split, and workloads with every replica in one rack.",
            (({"finding": name}, by_domain[name]) for name in FINDINGS),
        ),
        _gauge(
            "nodes",
            "Nodes by their class label.",
            (({"class": name}, nodes[name]) for name in ("platform", "inference", "none")),
        ),
        _gauge(
            "mislabelled_nodes",
            "Nodes whose class label is missing or wrong.",
            [({}, sum(node.mislabelled for node in report.nodes))],
        ),
        _gauge(
            "free",
            "What no pod requests on the ready nodes of a class, in cores, bytes, or numbers of pods and devices.",
            (
                ({"class": c, "resource": name}, in_units(amount))
                for (c, name), amount in sorted(free.items())
            ),
        ),
    )
    return "\n".join(line for family in families for line in family)


def _gauge(name: str, meaning: str, samples: _Samples) -> Iterator[str]:
    yield f"# HELP node_topology_{name} {meaning}"
    yield f"# TYPE node_topology_{name} gauge"
    for labels, value in samples:
        pairs = ",".join(f'{key}="{printable(text).translate(_ESCAPES)}"' for key, text in labels.items())
        yield f"node_topology_{name}{f'{{{pairs}}}' if pairs else ''} {value}"
