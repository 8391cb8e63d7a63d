"""The default scheduler's scores: whether a preference would win, among the nodes that could take the pod.

A pod can fit on its nodes and still never go there, because anti-affinity, spread or a `PreferNoSchedule`
taint outscores the preference. Evicting it would only loop. Images on nodes are not scored.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Final, Literal, NamedTuple

from ..names import HOSTNAME_LABEL, ZONE_LABEL
from .filters import SchedulingCycle
from .nodes import NodeSet, members, union
from .pod_index import DomainCounts

ScorePlugin = Literal["taint", "anti-affinity", "spread", "affinity", "preference", "resources"]

ALL_SCORED_UP_TO: Final = 100
"""In a larger cluster the scheduler stops looking once it has found enough nodes."""

_DEFAULT_SPREAD = ((HOSTNAME_LABEL, 3), (ZONE_LABEL, 5))
_SPREAD_BY_DEFAULT = ("ReplicaSet", "StatefulSet", "ReplicationController")


class Ranking(NamedTuple):
    """The best preferred node and, unless it wins outright, the node that beats it and why."""

    node: int
    winner: int | None = None
    plugin: ScorePlugin | None = None
    scores: tuple[int, int] = (0, 0)


class _SpreadCounts(NamedTuple):
    counts: DomainCounts
    topology: str
    max_skew: int


def nodes_scored(cluster_size: int) -> int:
    """How many feasible nodes the scheduler looks for."""
    return max(ALL_SCORED_UP_TO, cluster_size * max(5, 50 - cluster_size // 125) // 100)


class Scoring:
    """The scores of the nodes for one pod. Some of the `feasible` nodes must be preferred."""

    def __init__(self, cycle: SchedulingCycle, feasible: NodeSet, preferred: NodeSet | None = None) -> None:
        """By default, the nodes of the pod's class are the preferred ones."""
        self._cycle, self._cache = cycle, cycle.cache
        self._feasible = feasible
        self._preferred = feasible & (
            cycle.cache.preferred_nodes(cycle.pod) if preferred is None else preferred
        )
        self._others = feasible & ~self._preferred
        self.soft_taints = {t: n for t, n in cycle.allowed.soft_taints.items() if n & feasible}
        self._affinities = [(weight, counts) for weight, counts in self._peer_weights() if counts.levels]
        self._spreads, self._spread_nodes = self._spread_counts()
        self._unpenalised = self._without_penalty()

    def preference_always_wins(self) -> bool:
        """Whether the preference wins by its full 200 points, which free room, worth 150, cannot make up."""
        best = self._preferred & self._unpenalised
        for _, nodes in self._cycle.allowed.preferences:
            best &= nodes if not nodes & self._others else 0
        unopposed = best and all(weight < 0 for weight, _ in self._affinities)
        return bool(not self._others or (unopposed and self._cycle.allowed.preferences))

    def rank(self) -> Ranking:
        exact = self._feasible.bit_count() <= ALL_SCORED_UP_TO
        preferred, others = (
            list(members(s)) if exact else self._sample(s) for s in (self._preferred, self._others)
        )
        nodes = preferred + others
        peers = self._peer_scores(nodes)
        repelled = any(
            weight < 0 and counts.occupied & self._preferred for weight, counts in self._affinities
        )
        columns: dict[ScorePlugin, list[int]] = {
            "taint": [3 * (100 - s) for s in _scaled(nodes, [(1, n) for n in self.soft_taints.values()])],
            "anti-affinity" if repelled else "affinity": peers,
            "spread": self._spread_scores(nodes),
            "preference": [2 * score for score in _scaled(nodes, self._cycle.allowed.preferences)],
            "resources": [self._resource_score(node) for node in nodes],
        }
        totals = [sum(row) for row in zip(*columns.values(), strict=True)]
        ours = max(range(len(preferred)), key=totals.__getitem__)
        theirs = max(range(len(preferred), len(nodes)), key=totals.__getitem__, default=None)
        if theirs is None or totals[ours] > totals[theirs]:
            return Ranking(nodes[ours])
        lead = {
            plugin: column[theirs] - column[ours]
            for plugin, column in columns.items()
            if plugin != "resources"
        }
        plugin = max(lead, key=lead.__getitem__)
        return Ranking(
            nodes[ours],
            nodes[theirs],
            plugin if lead[plugin] > 0 else "resources",
            (totals[ours], totals[theirs]),
        )

    def _without_penalty(self) -> NodeSet:
        """The nodes, if any, that no other beats on taints, anti-affinity or spread."""
        nodes = self._spread_nodes & ~union(self.soft_taints.values())
        for weight, counts in self._affinities:
            if weight < 0:
                nodes &= counts.emptiest(self._feasible)
        for counts, topology, _ in self._spreads:  # a node without the label escapes the constraint
            unlabelled = self._spread_nodes & ~self._cache.nodes.labelled(topology)
            nodes &= unlabelled or counts.emptiest(self._spread_nodes)
        return nodes

    def _sample(self, among: NodeSet) -> list[int]:
        """Of many nodes, those likely to score highest, and some others to give the scores their range."""
        picked: set[int] = set()
        least_used = (spread.counts.emptiest(among) for spread in self._spreads)
        favoured = (among & nodes for _, nodes in self._cycle.allowed.preferences)
        attracting = (among & counts.occupied for weight, counts in self._affinities if weight > 0)
        for part in {
            among & self._unpenalised,
            among & ~self._unpenalised,
            *least_used,
            *favoured,
            *attracting,
        }:
            if part.bit_count() > 3:
                picked.add(self._cache.room.roomiest("cpu", part))
            else:
                picked.update(members(part))
        return sorted(picked)

    def _peer_weights(self) -> Iterator[tuple[int, DomainCounts]]:
        pod_index, pod, gone = self._cache.pod_index, self._cycle.pod, self._cycle.gone
        for term in pod.peer_rules.terms:
            if not term.required:
                yield term.weight, pod_index.counts(term.pods, term.topology, without=gone)
        for term in self._cycle.terms_about_it:
            if not term.required or term.weight > 0:
                yield term.weight, pod_index.counts(term, term.topology, without=gone)

    def _peer_scores(self, nodes: Sequence[int]) -> list[int]:
        raw = [sum(weight * counts.at(node) for weight, counts in self._affinities) for node in nodes]
        low, high = min(raw), max(raw)
        return [2 * (100 * (score - low) // (high - low or 1)) for score in raw]

    def _spread_counts(self) -> tuple[list[_SpreadCounts], NodeSet]:
        """The soft constraints, and the nodes that have their labels."""
        cycle, pod, nodes = self._cycle, self._cycle.pod, self._feasible
        if not pod.peer_rules.spreads and pod.owner and pod.owner.kind in _SPREAD_BY_DEFAULT:
            count, within = self._cache.pod_index.counts, cycle.allowed.selected
            return [
                _SpreadCounts(count(pod.owner, key, without=pod, within=within), key, skew)
                for key, skew in _DEFAULT_SPREAD
            ], nodes
        soft = [spread for spread in pod.peer_rules.spreads if not spread.required]
        for spread in soft:
            nodes &= self._cache.nodes.labelled(spread.topology)
        return [_SpreadCounts(cycle.spread_over(s, soft)[0], s.topology, s.max_skew) for s in soft], nodes

    def _spread_scores(self, nodes: Sequence[int]) -> list[int]:
        labels = self._cache.nodes.labels
        raw = {node: 0.0 for node in nodes if self._spread_nodes & 1 << node}
        for counts, topology, max_skew in self._spreads:
            if topology == HOSTNAME_LABEL:
                domains = min(self._spread_nodes.bit_count(), nodes_scored(len(labels)))
            else:
                domains = len({labels[node].get(topology) for node in raw})
            weight = math.log(domains + 2)
            for node in raw:
                if topology in labels[node]:
                    raw[node] += counts.at(node) * weight + max_skew - 1
        whole = {node: int(score + 0.5) for node, score in raw.items()}
        low, high = min(whole.values(), default=0), max(whole.values(), default=0)
        return [
            0 if node not in whole else 2 * (100 * (high + low - whole[node]) // high if high else 100)
            for node in nodes
        ]

    def _resource_score(self, node: int) -> int:
        """Least allocated, plus balanced allocation."""
        room, pod = self._cache.room, self._cycle.pod
        arrives = node != self._cycle.vacated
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
