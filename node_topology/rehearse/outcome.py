"""What a rehearsal found: the cluster afterwards, as `status` would report it, and what changed on the way."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Literal

from ..audit import Report
from ..catalog.recognise import identify
from ..errors import Problem
from ..kube.objects import key_of, node_of
from ..names import Json
from .binding import by_pod_key

Action = Literal["start", "restart", "stop"]


@dataclass(frozen=True)
class Change:
    """`component` is None for a pod that is not the platform's. A missing node is Pending, or no pod."""

    action: Action
    namespace: str
    name: str
    component: str | None
    before: str | None
    after: str | None

    @property
    def pending(self) -> bool:
        return self.action != "stop" and not self.after

    def as_json(self) -> Json:
        who = {"namespace": self.namespace, "name": self.name, "component": self.component}
        return {"action": self.action, **who, "from": self.before, "to": self.after}


@dataclass(frozen=True)
class Rehearsal:
    """After a refusal nothing runs, and `report` is of the cluster as it is."""

    report: Report
    problems: Sequence[Problem] = ()
    finished: bool = False
    """Whether `pulumi up` would come to its end."""
    changes: Sequence[Change] = ()
    relabelled: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)
    """Each node whose class label changes: from, to."""
    blocked: Sequence[str] = ()
    """The pods whose disruption budget would hold up the drain."""
    notes: Sequence[str] = ()
    added: dict[str, str] = field(default_factory=dict)
    """The pool of each node that an autoscaler would add."""

    @property
    def refused(self) -> bool:
        return any(not problem.warning for problem in self.problems)

    @property
    def exit_code(self) -> int:
        """A restart is news, not trouble. 1 is a refusal, a wait that would not end, a stray or a Pending pod."""
        stuck = not self.finished or self.blocked or any(change.pending for change in self.changes)
        return int(bool(stuck or self.report.exit_code))

    def as_json(self) -> Json:
        status = self.report.as_json()
        return {
            **status,
            "ok": self.exit_code == 0,
            "notes": [*self.notes, *status["notes"]],
            "up": "refused" if self.refused else "finishes" if self.finished else "waits",
            "problems": [
                {"key": each.key, "found": each.found, "fix": each.fix, "warning": each.warning}
                for each in self.problems
            ],
            "changes": [change.as_json() for change in self.changes],
            "labels": [
                {"node": node, "from": old, "to": new} for node, (old, new) in self.relabelled.items()
            ],
            "blocked": list(self.blocked),
            "added_nodes": [{"node": node, "pool": pool} for node, pool in self.added.items()],
        }


def changes(gone: Iterable[tuple[Json, Json]], new: Iterable[Json]) -> Iterator[Change]:
    """Pair the pods that went with those that took their place. Each gone pod comes with its real original."""
    originals = {pod["metadata"]["uid"]: original for pod, original in gone}
    before, after = by_pod_key(pod for pod, _ in gone), by_pod_key(new)
    for key in sorted({*before, *after}):
        olds, news = [originals[pod["metadata"]["uid"]] for pod in before.get(key, ())], after.get(key, [])
        shared = {*map(node_of, olds)} & {*map(node_of, news)}
        for pods in (olds, news):  # those that stay on their node line up first
            pods.sort(key=lambda pod: (node_of(pod) not in shared, node_of(pod) or ""))
        for old, fresh in zip_longest(olds, news):
            if not (old and fresh) or node_of(old) or node_of(fresh):
                yield change(old, fresh)


def change(old: Json | None, new: Json | None) -> Change:
    """A pod that exists goes by its real name."""
    pod = old or new or {}
    identity = identify(pod)
    action: Action = "stop" if not new else "restart" if old and node_of(old) else "start"
    nodes = (node_of(each) if each else None for each in (old, new))
    return Change(action, *key_of(pod), identity.component if identity else None, *nodes)
