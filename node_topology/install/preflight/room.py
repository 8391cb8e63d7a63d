"""The room left on each node, and whether more pods would find any.

It packs as tightly as it can and ignores rules between pods, so "does not fit" is certain and "fits" is not.
"""

from collections import Counter
from collections.abc import Iterable

from ...errors import listed
from ...kube import quantity
from ...names import Json
from ...nodes.roles import labelled_class
from ...scheduler import scheduling
from ...scheduler.terms import REQUIRED
from ...serving.model_pods import Pods


class Room:
    def __init__(self, nodes: Iterable[Json], pods: Iterable[Json]) -> None:
        self._nodes = {node["metadata"]["name"]: node for node in nodes if scheduling.is_available(node)}
        self._free = {name: Counter(scheduling.allocatable(node)) for name, node in self._nodes.items()}
        self._classes = {labelled_class(node) for node in self._nodes.values()}
        for pod in pods:
            if (free := self._free.get(pod["spec"]["nodeName"])) is not None:
                free.subtract(scheduling.pod_requests(pod["spec"]))

    def take(self, pods: Pods, count: int, *, at_home: bool) -> int:
        """Give room to as many of `count` pods as fit, and return how many are left without."""
        needs = scheduling.pod_requests(pods.spec)
        names = self._open_to(pods.spec)
        if at_home and pods.workload.node_class in self._classes:
            names = [name for name in names if labelled_class(self._nodes[name]) == pods.workload.node_class]
        for name in sorted(names, key=lambda name: self._free[name]["cpu"]):
            while count and all(self._free[name][resource] >= amount for resource, amount in needs.items()):
                self._free[name].subtract(needs)
                count -= 1
        return count

    def obstacle(self, spec: Json) -> tuple[str, str]:
        """Why one more pod of this spec finds no room, and the fix."""
        needs = {resource: amount for resource, amount in scheduling.pod_requests(spec).items() if amount}
        selected = [name for name, node in self._nodes.items() if scheduling.selects_node(spec, node)]
        if not selected:
            wanted = ", ".join(f"{key}={value}" for key, value in spec["nodeSelector"].items())
            terms = " and its required terms" * (REQUIRED in scheduling.node_affinity(spec))
            return f"no ready node matches {wanted}{terms}", "Loosen them, or add such a node."
        usable = self._open_to(spec)
        roomy = [name for name in selected if all(self._free[name][key] >= needs[key] for key in needs)]
        if roomy or not usable:
            return self._tainted(spec, roomy or selected, usable)
        short = {name: [key for key in needs if self._free[name][key] < needs[key]] for name in usable}
        best = min(usable, key=lambda name: (len(short[name]), -self._free[name][short[name][0]]))
        figures = [
            f"{quantity.show(key, needs[key])} {key} and {best} has "
            f"{quantity.show(key, max(0, self._free[best][key]))} free"
            for key in short[best]
        ]
        return f"it needs {'; it needs '.join(figures)}", "Ask for less, or add a node."

    def _tainted(self, spec: Json, names: list[str], usable: list[str]) -> tuple[str, str]:
        key = scheduling.blocking_taints(spec, self._nodes[names[0]])[0]["key"]
        which = "the only room is on" if usable else "the only nodes are"
        fix = f"Add a worker, or remove the taint: `kubectl taint node {names[0]} {key}-`."
        return f"{which} {listed(names)}, behind the taint {key}", fix

    def _open_to(self, spec: Json) -> list[str]:
        return [
            name
            for name, node in self._nodes.items()
            if scheduling.selects_node(spec, node) and not scheduling.blocking_taints(spec, node)
        ]


def largest_first(groups: Iterable[Pods]) -> list[Pods]:
    def size(pods: Pods) -> tuple[bool, int, int]:
        needs = scheduling.pod_requests(pods.spec)
        return len(pods.spec["nodeSelector"]) > 1, len(needs), needs.get("cpu", 0)

    return sorted(groups, key=size, reverse=True)
