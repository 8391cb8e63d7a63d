"""The default scheduler's scores: whether a preference would win, among the nodes that could take the pod.

A pod can fit on its nodes and still never go there, because anti-affinity, spread or a `PreferNoSchedule`
taint outvotes the preference. Evicting it would only loop. Images on nodes are not scored.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Final, Literal, NamedTuple

from ..names import HOSTNAME_LABEL, ZONE_LABEL
from .census import Tally
from .filters import Attempt
from .nodes import NodeSet, members, union

Force = Literal["taint", "anti-affinity", "spread", "affinity", "preference", "resources"]

ALL_SCORED_UP_TO: Final = 100
"""In a larger cluster the scheduler stops looking once it has found enough nodes."""

_DEFAULT_SPREAD = ((HOSTNAME_LABEL, 3), (ZONE_LABEL, 5))
_SPREAD_BY_DEFAULT = ("ReplicaSet", "StatefulSet", "ReplicationController")


class Vote(NamedTuple):
    """The best preferred node and, unless it wins outright, the node that beats it and why."""

    node: int
    rival: int | None = None
    force: Force | None = None
    scores: tuple[int, int] = (0, 0)


class _Crowd(NamedTuple):
    tally: Tally
    topology: str
    max_skew: int


def nodes_scored(cluster_size: int) -> int:
    """How many feasible nodes the scheduler looks for."""
    return max(ALL_SCORED_UP_TO, cluster_size * max(5, 50 - cluster_size // 125) // 100)


class Ballot:
    """The forces on one pod. Some of the `feasible` nodes must be preferred."""

    def __init__(self, attempt: Attempt, feasible: NodeSet) -> None:
        self._attempt, self._world = attempt, attempt.world
        self._feasible = feasible
        self._home = feasible & attempt.world.home(attempt.pod)
        self._away = feasible & ~self._home
        self.soft_taints = {t: n for t, n in attempt.allowed.untolerated.items() if n & feasible}
        self._leanings = [(weight, tally) for weight, tally in self._peer_weights() if tally.levels]
        self._crowds, self._spread_nodes = self._spread_counts()
        self._calm = self._calmest()

    def is_foregone(self) -> bool:
        """Whether the preference wins by its full 200 points, which free room, worth 150, cannot make up."""
        best = self._home & self._calm
        for _, nodes in self._attempt.allowed.preferences:
            best &= nodes if not nodes & self._away else 0
        unopposed = best and all(weight < 0 for weight, _ in self._leanings)
        return bool(not self._away or (unopposed and self._attempt.allowed.preferences))

    def count(self) -> Vote:
        exact = self._feasible.bit_count() <= ALL_SCORED_UP_TO
        home, away = (list(members(s)) if exact else self._sample(s) for s in (self._home, self._away))
        nodes = home + away
        peers = self._peer_scores(nodes)
        repelled = any(weight < 0 and tally.occupied & self._home for weight, tally in self._leanings)
        columns: dict[Force, list[int]] = {
            "taint": [3 * (100 - s) for s in _scaled(nodes, [(1, n) for n in self.soft_taints.values()])],
            "anti-affinity" if repelled else "affinity": peers,
            "spread": self._spread_scores(nodes),
            "preference": [2 * score for score in _scaled(nodes, self._attempt.allowed.preferences)],
            "resources": [self._resource_score(node) for node in nodes],
        }
        totals = [sum(row) for row in zip(*columns.values(), strict=True)]
        ours = max(range(len(home)), key=totals.__getitem__)
        theirs = max(range(len(home), len(nodes)), key=totals.__getitem__, default=None)
        if theirs is None or totals[ours] > totals[theirs]:
            return Vote(nodes[ours])
        lead = {
            force: column[theirs] - column[ours] for force, column in columns.items() if force != "resources"
        }
        force = max(lead, key=lead.__getitem__)
        return Vote(
            nodes[ours],
            nodes[theirs],
            force if lead[force] > 0 else "resources",
            (totals[ours], totals[theirs]),
        )

    def _calmest(self) -> NodeSet:
        """The nodes, if any, that no other beats on taints, anti-affinity or spread."""
        calm = self._spread_nodes & ~union(self.soft_taints.values())
        for weight, tally in self._leanings:
            if weight < 0:
                calm &= _emptiest(tally, self._feasible)
        for tally, topology, _ in self._crowds:  # a node without the label escapes the constraint
            unlabelled = self._spread_nodes & ~self._world.nodes.labelled(topology)
            calm &= unlabelled or _emptiest(tally, self._spread_nodes)
        return calm

    def _sample(self, among: NodeSet) -> list[int]:
        """Of many nodes, those likely to score highest, and some others to give the scores their range."""
        picked: set[int] = set()
        least_crowded = (_emptiest(crowd.tally, among) for crowd in self._crowds)
        favoured = (among & nodes for _, nodes in self._attempt.allowed.preferences)
        attracting = (among & tally.occupied for weight, tally in self._leanings if weight > 0)
        for part in {among & self._calm, among & ~self._calm, *least_crowded, *favoured, *attracting}:
            if part.bit_count() > 3:
                picked.add(self._world.room.roomiest("cpu", part))
            else:
                picked.update(members(part))
        return sorted(picked)

    def _peer_weights(self) -> Iterator[tuple[int, Tally]]:
        census, pod, gone = self._world.census, self._attempt.pod, self._attempt.gone
        for term in pod.peer_rules.terms:
            if not term.required:
                yield term.weight, census.tally(term.pods, term.topology, without=gone)
        for term in self._attempt.terms_about_it:
            if not term.required or term.weight > 0:
                yield term.weight, census.tally(term, term.topology, without=gone)

    def _peer_scores(self, nodes: Sequence[int]) -> list[int]:
        raw = [sum(weight * tally.at(node) for weight, tally in self._leanings) for node in nodes]
        low, high = min(raw), max(raw)
        return [2 * (100 * (score - low) // (high - low or 1)) for score in raw]

    def _spread_counts(self) -> tuple[list[_Crowd], NodeSet]:
        """The soft constraints, and the nodes that have their labels."""
        attempt, pod, nodes = self._attempt, self._attempt.pod, self._feasible
        if not pod.peer_rules.spreads and pod.owner and pod.owner.kind in _SPREAD_BY_DEFAULT:
            tally, within = self._world.census.tally, attempt.allowed.selected
            return [
                _Crowd(tally(pod.owner, key, without=pod, within=within), key, skew)
                for key, skew in _DEFAULT_SPREAD
            ], nodes
        soft = [spread for spread in pod.peer_rules.spreads if not spread.required]
        for spread in soft:
            nodes &= self._world.nodes.labelled(spread.topology)
        return [_Crowd(attempt.spread_over(s, soft)[0], s.topology, s.max_skew) for s in soft], nodes

    def _spread_scores(self, nodes: Sequence[int]) -> list[int]:
        labels = self._world.nodes.labels
        raw = {node: 0.0 for node in nodes if self._spread_nodes & 1 << node}
        for tally, topology, max_skew in self._crowds:
            if topology == HOSTNAME_LABEL:
                domains = min(self._spread_nodes.bit_count(), nodes_scored(len(labels)))
            else:
                domains = len({labels[node].get(topology) for node in raw})
            weight = math.log(domains + 2)
            for node in raw:
                if topology in labels[node]:
                    raw[node] += tally.at(node) * weight + max_skew - 1
        whole = {node: int(score + 0.5) for node, score in raw.items()}
        low, high = min(whole.values(), default=0), max(whole.values(), default=0)
        return [
            0 if node not in whole else 2 * (100 * (high + low - whole[node]) // high if high else 100)
            for node in nodes
        ]

    def _resource_score(self, node: int) -> int:
        """Least allocated, plus balanced allocation."""
        room, pod = self._world.room, self._attempt.pod
        arrives = node != self._attempt.vacated
        spare, shares = [], []
        for slot, resource in enumerate(("cpu", "memory")):
            if total := room.allocatable[node].get(resource):
                free = room.free[node][resource] - arrives * pod.requests.get(resource, 0)
                assumed = room.assumed[node][slot] + arrives * pod.assumed[slot]
                spare.append(max(0, free - assumed) * 100 // total)
                shares.append(min(1.0, 1 - free / total))
        imbalance = abs(shares[0] - shares[1]) / 2 if len(shares) == 2 else 0
        balance = int((1 - imbalance) * 100) if "cpu" in pod.requests or "memory" in pod.requests else 0
        return sum(spare) // (len(spare) or 1) + balance


def _scaled(nodes: Sequence[int], weighted: Sequence[tuple[int, NodeSet]]) -> list[int]:
    """Each node's sum of weights, out of 100 for the highest."""
    raw = [sum(weight for weight, matching in weighted if matching & 1 << node) for node in nodes]
    high = max(raw) or 1
    return [100 * score // high for score in raw]


def _emptiest(tally: Tally, among: NodeSet) -> NodeSet:
    if empty := among & ~tally.occupied:
        return empty
    return next(filter(None, (among & tally.levels[count] for count in sorted(tally.levels))), 0)
