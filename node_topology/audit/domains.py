"""What is wrong by rack, zone or node: a copy of a model that is `split`, and replicas that are `crowded`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Final, Literal, get_args

from ..errors import listed
from ..names import GROUP_LABEL, ZONE_LABEL, Json
from ..scheduler.cache import SchedulerCache
from ..scheduler.pods import Pod
from . import copies
from .layout import counted
from .replicas import Crowded, crowded

Finding = Literal["split", "crowded"]
FINDINGS: Final[tuple[Finding, ...]] = get_args(Finding)


@dataclass(frozen=True, slots=True)
class DomainFinding:
    """`values` are those of the node label `label` where the pods are. `word` is what one such domain is called."""

    finding: Finding
    pods: Sequence[Pod]
    word: str
    label: str
    values: Sequence[str | None]
    detail: str
    fix: str
    needs_doing: bool
    is_every_replica: bool = False

    @property
    def component(self) -> str:
        return self.pods[0].component

    def as_json(self) -> Json:
        return {
            "finding": self.finding,
            "namespace": self.pods[0].namespace,
            "component": self.component,
            "pods": [pod.name for pod in self.pods],
            "label": self.label,
            "values": list(self.values),
            "needs_doing": self.needs_doing,
            "detail": self.detail,
            "fix": self.fix,
        }


def findings(cache: SchedulerCache) -> list[DomainFinding]:
    every = copies.copies(cache) if cache.policy.rack_label or cache.policy.kept else ()
    split = [found for pods in every if (found := _split(cache, pods))]
    return [*split, *(_crowded(cache, one) for one in crowded(cache))]


def notes(found: Sequence[DomainFinding]) -> Iterator[str]:
    """Those that need nothing done, with all that are alike in one sentence."""
    alike: dict[tuple[Finding, str, bool], list[DomainFinding]] = defaultdict(list)
    for one in found:
        if not one.needs_doing:
            alike[one.finding, one.word, one.is_every_replica].append(one)
    for (finding, word, every), group in alike.items():
        names = listed(sorted({one.component for one in group}), 5)
        if finding == "split":
            yield f"A copy of {names} has pods in several racks. {group[0].fix}"
        else:
            yield (
                f"{'All' if every else 'Some'} replicas of {names} share one {word}, although another {word} "
                "has room. `node-topology rebalance --spread` shows which can be moved."
            )


def _split(cache: SchedulerCache, pods: Sequence[Pod]) -> DomainFinding | None:
    first, kept = pods[0], copies.kept(cache, pods[0])
    if not (label := kept.label if kept else cache.policy.rack_label):
        return None
    by_value: dict[str | None, list[str]] = defaultdict(list)
    for pod in pods:
        if pod in cache.where:
            by_value[cache.nodes.labels[cache.where[pod]].get(label)].append(pod.name)
    waiting = [pod.name for pod in pods if pod.verdict] if kept and by_value else []
    if len(by_value) < 2 and not waiting:
        return None
    word = {ZONE_LABEL: "zone", cache.policy.rack_label: "rack"}.get(label, label)
    places = [
        f"{listed(names, 3)} {f'on nodes with no {word}' if value is None else f'in {word} {value}'}"
        for value, names in by_value.items()
    ]
    places += [f"{listed(waiting, 3)} Pending"] * bool(waiting)
    detail = f"a copy of {first.component} has {'; '.join(places)}"
    again = f"the leader's pod, {first.name}, which restarts that copy"
    if not kept:
        fix = "To keep each copy in one rack, set `keep_within: rack` on the model."
    elif kept.as_one or GROUP_LABEL not in first.labels:
        fix = f"Run `pulumi up`, which looks for a {word} with room. Then delete the model's pods at a quiet time."
    else:
        fix = f"Run `pulumi up`, which looks for a {word} with room. Then delete {again}."
    return DomainFinding("split", pods, word, label, list(by_value), detail, fix, needs_doing=bool(kept))


def _crowded(cache: SchedulerCache, one: Crowded) -> DomainFinding:
    pod, every = one.pods[-1], one.is_every_replica
    detail = (
        f"{'all' if every else f'{len(one.pods)} of the'} {counted(one.replicas, 'replica')} of {pod.component} are "
        f"{'on' if one.word == 'node' else 'in'} {one.word} {one.value}, although "
        f"{cache.nodes.named(one.elsewhere & -one.elsewhere)} has room"
        + f" in another {one.word}"
        * (one.word != "node")
    )
    if one.label not in pod.peer_rules.topologies and one.word == "rack":
        fix = (
            f"Its pods have no rule that keeps them in different racks. Give them a `spread` by {one.label}."
        )
    elif GROUP_LABEL in pod.labels:
        fix = f"At a quiet time, delete the pod {pod.name}, which restarts that copy."
    else:
        fix = f"Run `node-topology rebalance{' --spread' * (not cache.policy.rack_label)} --yes`."
    needs_doing = every and one.word == "rack"
    return DomainFinding(
        "crowded", one.pods, one.word, one.label, [one.value], detail, fix, needs_doing, every
    )
