"""Does `keep_within` place whole every copy that can be? The judge is the real scheduler, on seeded clusters.

How many copies can be whole is found by trying every assignment of copies to racks, with none of preflight's code.
"""

import argparse
import random
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from node_topology.names import Json

from .report import Row, print_table
from .served import RACK, Served, bare_stage, cluster_of, gpu_model, gpu_node, schedule, server
from .stage import Stage

CLUSTERS = 200


@dataclass
class Results:
    possible: int = 0
    whole: int = 0
    refused: int = 0
    faults: list[str] = field(default_factory=list)


def run(stage: Stage, seeds: Iterable[int], *, aided: bool = True) -> Results:
    """Unless `aided`, the nodes get no places, and so pod affinity works alone."""
    results = Results()
    for seed in seeds:
        _play(stage, seed, results, aided=aided)
    return results


def measure(seeds: Sequence[int] = range(CLUSTERS)) -> Iterator[Row]:
    with bare_stage() as stage:
        results, alone = run(stage, seeds), run(stage, seeds[::5], aided=False)
    for line in (f"Preflight objected to {results.refused} configs.", *results.faults):
        print(line, file=sys.stderr)
    yield Row(
        f"Whole copies in {len(seeds)} clusters, and by affinity alone in every fifth",
        f"{results.whole} of {results.possible}",
        f"{alone.whole} of {alone.possible}",
        "",
        "all",
        results.whole == results.possible > 0,
    )
    yield Row.limit("  Split copies, stranded leaders and wrong verdicts", len(results.faults), at_most=0)


def _play(stage: Stage, seed: int, results: Results, *, aided: bool) -> None:
    rng = random.Random(seed)
    racks = {
        f"s{seed}-{aided:d}-r{rack}-n{number}": f"r{rack}"
        for rack in range(rng.randint(2, 6))
        for number in range(rng.randint(1, 8))
    }
    taken = {name: rng.choice((1, 2, 4, 8)) for name in racks if rng.random() < 0.3}
    gpus = rng.choice((8, 8, 4))
    models = [_model(rng, f"m{number}", gpus) for number in range(rng.choice((1, 1, 2, 3)))]
    topology = {"rack_label": RACK, "pack_gpus": rng.random() < 0.5}
    nodes = [server(f"s{seed}-{aided:d}-cp"), *(gpu_node(name, rack=rack) for name, rack in racks.items())]
    with cluster_of(stage, nodes, taken):
        served = Served(stage, topology=topology, models=models)
        if not aided:
            served.policy = served.facts.policy
        served.label_nodes()
        copies = [copy for model in models for copy in served.copies(model["name"])]
        where = schedule(stage, _interleaved(rng, copies))

    whole = 0
    for copy in copies:
        used = {racks.get(where[pod["metadata"]["name"]] or "") for pod in copy}
        whole += len(used) == 1 and None not in used
        if len(used) > 1:
            results.faults.append(f"seed {seed}: {copy[0]['metadata']['name']} has its pods in {used}")
    slots = Counter[str]()
    for name, rack in racks.items():
        slots[rack] += (8 - taken.get(name, 0)) // gpus
    possible = _most(tuple(sorted(map(len, copies))), tuple(slots.values()))
    results.possible, results.whole = results.possible + possible, results.whole + whole
    results.refused += bool(served.problems)
    if whole != possible or bool(served.problems) != (possible < len(copies)):
        said = [problem.found for problem in served.problems]
        results.faults.append(
            f"seed {seed}: {whole} whole, {possible} possible, {len(copies)} wanted; {said}"
        )


def _model(rng: random.Random, name: str, gpus: int) -> Json:
    if rng.random() < 0.2:
        return gpu_model(name, gpus, keep_within="rack", replicas=rng.randint(1, 2), prefill={"replicas": 1})
    return gpu_model(name, gpus, keep_within="rack", replicas=rng.randint(1, 3), workers=rng.randint(1, 3))


def _interleaved(rng: random.Random, copies: list[list[Json]]) -> Iterator[Json]:
    """In any order in which a leader comes before its own workers."""
    turns = [pods for copy in copies for pods in [iter(copy)] * len(copy)]
    rng.shuffle(turns)
    return map(next, turns)


@cache
def _most(sizes: tuple[int, ...], slots: tuple[int, ...]) -> int:
    """How many copies of these numbers of pods fit into racks with room for these numbers."""
    if not sizes:
        return 0
    first, rest = sizes[0], sizes[1:]
    with_it = (
        1 + _most(rest, tuple(sorted((*slots[:rack], room - first, *slots[rack + 1 :]))))
        for rack, room in enumerate(slots)
        if room >= first
    )
    return max((_most(rest, slots), *with_it))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=range(CLUSTERS), help="default: all")
    sys.exit(not print_table(measure(parser.parse_args().seeds)))
