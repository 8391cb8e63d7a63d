"""How many whole nodes does the real scheduler leave free, with `pack_gpus` and without?

The models of a seeded mix of 1, 2, 4 and 8 GPUs arrive in a random order. Each of these sizes divides the next, so
the best packing fills every node but one. It may put replicas on one node, which `pack_gpus` must not.
"""

import argparse
import math
import random
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from node_topology.names import Json

from .report import Row, print_table
from .served import RACK, Served, bare_stage, cluster_of, gpu_model, gpu_node, schedule, server
from .stage import Stage

MIXES = 20
_KINDS = (
    ("one replica each", False, False),
    ("up to three", False, True),
    ("the same in four racks", True, True),
)


@dataclass
class Results:
    best: int = 0
    free: int = 0
    pending: int = 0
    together: int = 0
    """Replicas on the node of another of their model. With racks, in its rack."""


def run(
    stage: Stage, seeds: Iterable[int], *, pack: bool, racks: bool = False, replicated: bool = True
) -> Results:
    results = Results()
    for seed in seeds:
        rng, prefix = random.Random(seed), f"s{seed}-{pack:d}{racks:d}{replicated:d}"
        rack_of = {f"{prefix}-n{number}": f"r{number % 4}" for number in range(rng.randint(8, 24))}
        models: list[Json] = []
        wanted = 8 * len(rack_of) * rng.uniform(0.3, 0.7)
        while (used := sum(model["gpus"] * model["replicas"] for model in models)) < wanted:
            gpus, replicas = rng.choice((1, 1, 2, 2, 4, 8)), rng.choice((1, 1, 1, 2, 2, 3))
            models.append(gpu_model(f"m{len(models)}", gpus, replicas=replicas if replicated else 1))
        nodes = [server(f"{prefix}-cp"), *(gpu_node(name, rack=rack) for name, rack in rack_of.items())]
        with cluster_of(stage, nodes):
            topology = {"pack_gpus": pack, "rack_label": RACK if racks else None}
            served = Served(stage, topology=topology, models=models)
            served.label_nodes()
            where = schedule(stage, (pod for model in models for (pod,) in served.copies(model["name"])))
        results.best += max(0, len(rack_of) - math.ceil(used / 8))
        results.free += len(rack_of.keys() - where.values())
        results.pending += sum(node is None for node in where.values())
        sharing = Counter(
            (pod.partition("-")[0], rack_of[node] if racks else node) for pod, node in where.items() if node
        )
        results.together += sum(count - 1 for count in sharing.values())
    return results


def measure(seeds: Iterable[int] = range(MIXES)) -> Iterator[Row]:
    with bare_stage() as stage:
        for mix, racks, replicated in _KINDS:
            packed, default = (
                run(stage, seeds, pack=pack, racks=racks, replicated=replicated) for pack in (True, False)
            )
            share, domain = packed.free / packed.best, "rack" if racks else "node"
            yield Row(
                f"Whole nodes left free, {mix}: pack_gpus, and the default",
                f"{packed.free} of {packed.best}",
                f"{default.free} of {packed.best}",
                f"{share:.1%}",
                ">= 95%",
                share >= 0.95,
            )
            for name, ours, theirs in (
                ("Pending pods", packed.pending, default.pending),
                (f"Replicas that share a {domain}", packed.together, default.together),
            ):
                yield Row(f"  {name}", str(ours), str(theirs), "", "no more", ours <= theirs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=range(MIXES), help="default: all")
    sys.exit(not print_table(measure(parser.parse_args().seeds)))
