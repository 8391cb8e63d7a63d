"""Sets room aside for whole copies of the models that have `keep_within`.

The scheduler places a leader without a thought for its workers. So in a domain that could run out of room, each
copy that fits gets a place: a numbered set of nodes, which takes one leader. The other nodes take none.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ..names import NO_PLACE
from ..scheduler.room import Amounts, Room

_ARRANGEMENTS = 100


@dataclass(frozen=True, eq=False)
class Copies:
    """What one model needs."""

    name: str
    pods: Sequence[Amounts]
    """The requests of each pod of one copy: the leader's first, or else the largest."""
    count: int
    domain_of: Mapping[str, str]
    """By node, for those that can take its pods now."""
    as_one: bool = False
    """It has one copy and no leader, so its pods may use any node of a domain that has the room."""
    running: Sequence[Sequence[str]] = ()
    """The nodes of each copy that has some, in the order of `pods`."""

    @cached_property
    def domains(self) -> Mapping[str, list[str]]:
        found = defaultdict(list)
        for node, domain in sorted(self.domain_of.items()):
            found[domain].append(node)
        return found

    @cached_property
    def largest(self) -> Amounts:
        return {key: max(pod.get(key, 0) for pod in self.pods) for one in self.pods for key in one}

    def slots(self, room: Room[str], domain: str) -> int:
        return sum(room.copies(node, self.largest) for node in self.domains[domain])


@dataclass
class Arrangement:
    room: Room[str]
    copies: dict[Copies, list[list[str]]] = field(default_factory=lambda: defaultdict(list))
    """The nodes of each copy that has room."""
    displaced: dict[Copies, list[Sequence[str]]] = field(default_factory=lambda: defaultdict(list))
    """Those of `running` that cannot be whole where they are."""

    def lacking(self, model: Copies) -> int:
        return max(0, model.count - len(self.copies[model]))

    def in_domains(self, model: Copies) -> Counter[str]:
        return Counter(model.domain_of[nodes[0]] for nodes in self.copies[model])

    def reserve(self, model: Copies, domain: str, running: Sequence[str] = ()) -> bool:
        """Takes room for a whole copy, or none."""
        room, leaders = self.room, {nodes[0] for nodes in self.copies[model]}
        # Workers fill the nodes that can take no other leader first.
        order = sorted(
            model.domains[domain], key=lambda n: (n not in leaders, -room.copies(n, model.largest))
        )
        taken: list[str] = []
        for index, needs in enumerate(model.pods):
            choices = [*taken[:1], *order] if index else [node for node in order if node not in leaders]
            if index < len(running):
                choices = [running[index], *choices]
            if (node := next((node for node in choices if room.fits(node, needs)), None)) is None:
                for held, amounts in zip(taken, model.pods, strict=False):
                    room.take(held, amounts, -1)
                return False
            room.take(node, needs)
            taken.append(node)
        self.copies[model].append(taken)
        return True


def arrange(models: Sequence[Copies], room: Room[str]) -> Arrangement:
    """Room for as many copies as it finds. For one model that is as many as there can be."""
    rng, best = random.Random(0), _attempt(models, room, None)
    for _ in range(_ARRANGEMENTS - 1):
        if len(models) == 1 or not any(map(best.lacking, models)):
            break
        best = min(best, _attempt(models, room, rng), key=lambda one: sum(map(one.lacking, models)))
    return best


def labels(models: Sequence[Copies], room: Room[str], arrangement: Arrangement) -> dict[str, dict[str, str]]:
    """By model and node, the value of the place label. It first adds places to `arrangement`, for failures."""
    ample = {(model, d) for model in models for d in model.domains if _holds_all(models, room, model, d)}
    spare = [(model, d) for model in models for d in model.domains if (model, d) not in ample]
    while spare := [
        (model, domain)
        for model, domain in spare
        if arrangement.in_domains(model)[domain] < model.count and arrangement.reserve(model, domain)
    ]:
        pass
    scarce = {
        node
        for model in models
        for nodes in arrangement.copies[model]
        if (model, model.domain_of[nodes[0]]) not in ample
        for node in nodes
    }
    found = {}
    for model in models:
        free = {d for d, nodes in model.domains.items() if (model, d) in ample and scarce.isdisjoint(nodes)}
        free |= set(arrangement.in_domains(model)) if model.as_one else set()
        places = dict(reversed(list(_numbered(arrangement.copies[model]))))
        found[model.name] = {
            node: places.get(node, NO_PLACE) for node, domain in model.domain_of.items() if domain not in free
        }
    return found


def _attempt(models: Sequence[Copies], room: Room[str], rng: random.Random | None) -> Arrangement:
    """Without `rng`, the copies with the fewest chances go first, each to the tightest domain of its own."""
    found = Arrangement(room.copy())
    for model in models:
        for nodes in model.running[: model.count]:
            domain, *others = {model.domain_of.get(node) for node in nodes}
            if others or domain is None or not found.reserve(model, domain, nodes):
                found.displaced[model].append(nodes)
    due = [model for model in models for _ in range(found.lacking(model))]
    slots = {model: {domain: model.slots(room, domain) for domain in model.domains} for model in models}
    chances = {model: sum(count // len(model.pods) for count in slots[model].values()) for model in models}
    due.sort(key=lambda model: rng.random() if rng else chances[model])
    for model in due:
        own, left = found.in_domains(model), slots[model]
        for domain in sorted(left, key=lambda d: (rng.random(), 0) if rng else (own[d], left[d])):
            if found.reserve(model, domain):
                break
            del left[domain]
    return found


def _holds_all(models: Sequence[Copies], room: Room[str], model: Copies, domain: str) -> bool:
    """Whether the domain has room for all of the model's pods, wherever the other models' pods go."""

    def cost(other: Copies) -> int:
        return max(math.ceil(other.largest.get(key, 0) / own) for key, own in model.largest.items())

    rivals = (other for other in models if not other.domain_of.keys().isdisjoint(model.domains[domain]))
    return model.slots(room, domain) >= sum(cost(one) * len(one.pods) * one.count for one in rivals)


def _numbered(copies: Sequence[Sequence[str]]) -> Iterator[tuple[str, str]]:
    """Each node with the number of its copy's place: first those of the leaders, which decide."""
    numbers: dict[str, str] = {}
    for leader, *_ in copies:
        numbers.setdefault(leader, str(len(numbers) + 1))
    yield from numbers.items()
    yield from ((node, numbers[leader]) for leader, *workers in copies for node in workers)
