"""Can the config's placement rules be followed: does each chart take them, and do the nodes have their labels?"""

from collections.abc import Iterator
from dataclasses import replace

from ..errors import Problem
from ..kube.objects import labels_of
from ..names import RACK, Json
from ..policy import UNSUPPORTED_FIELD
from ..scheduler.terms import REQUIRED
from . import changes
from .facts import Facts
from .packing import nodes_open_to


def rules(facts: Facts) -> Iterator[Problem]:
    problems = [problem for one in facts.every_workload for problem in facts.policy.problems(one)]
    # Nothing can be done about a field that a chart lacks, so that is said only when the placement changes.
    news = not all(problem.warning for problem in problems) or changes.platform_changes(facts)
    return (one for one in problems if news or one.code != UNSUPPORTED_FIELD)


def topology_labels(facts: Facts) -> Iterator[Problem]:
    """A required spread or pod affinity rules out every node that lacks its topology key."""
    settings, new = facts.settings, {pods.workload.component for pods in changes.new_pods(facts)}
    new |= {
        c.name for c in settings.workloads if f"{c.namespace or c.name}/{c.name}" not in facts.record.finished
    }
    for workload in facts.every_workload:
        spec = facts.policy.placement(replace(workload, copy=None))  # keep_within has a check of its own
        for field, label in _required_labels(spec):
            nodes = nodes_open_to(spec, facts.nodes_with_devices)
            if not nodes or any(label in labels_of(node) for node in nodes):
                continue
            own = settings.topology.overrides.get(workload.component)
            terms = () if not own else own.spread if field == "spread" else own.pod_affinity.required
            overridden = any(settings.topology.label_of(term.topology_key) == label for term in terms)
            section = f"overrides.{workload.component}" if overridden else workload.node_class
            found = (
                f"requires the node label {label}, which no usable node has, so the pods would stay Pending"
            )
            softer = (
                "set when_unsatisfiable: ScheduleAnyway" if field == "spread" else "make the term preferred"
            )
            fix = f"Label the nodes, choose another topology_key, or {softer}."
            fix += " For `rack` to stand for another label, set topology.rack_label." * (label == RACK)
            refused = workload.component in new and settings.preflight.check_fit
            yield Problem(f"topology.{section}.{field}", found, fix, not refused, "no-topology-label")


def _required_labels(spec: Json) -> Iterator[tuple[str, str]]:
    for constraint in spec.get("topologySpreadConstraints", ()):
        if constraint["whenUnsatisfiable"] == "DoNotSchedule":
            yield "spread", constraint["topologyKey"]
    for term in spec.get("affinity", {}).get("podAffinity", {}).get(REQUIRED, ()):
        yield "pod_affinity", term["topologyKey"]
