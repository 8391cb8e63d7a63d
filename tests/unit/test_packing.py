import itertools
import random

from node_topology.preflight.packing import Packing
from node_topology.sandbox.shapes import node
from node_topology.serving.model_pods import Pods
from node_topology.workloads import Workload


def group(name, cpu, memory, count):
    requests = {"cpu": str(cpu), "memory": f"{memory}Gi"}
    return Pods(Workload(name, "inference"), {"containers": [{"resources": {"requests": requests}}]}, count)


def some_arrangement_fits(sizes, pods):
    return any(
        all(
            sum(pod[part] for pod, at in zip(pods, choice, strict=True) if at == index) <= size[part]
            for index, size in enumerate(sizes)
            for part in (0, 1)
        )
        for choice in itertools.product(range(len(sizes)), repeat=len(pods))
    )


def test_what_is_called_certain_has_no_arrangement_and_few_such_cases_are_missed():
    dice, impossible, proven = random.Random(0), 0, 0
    for _ in range(400):
        sizes = [(dice.randint(4, 16), dice.randint(4, 16)) for _ in range(dice.randint(1, 3))]
        wanted = [(dice.randint(1, 9), dice.randint(1, 9), dice.randint(1, 2)) for _ in range(3)]
        nodes = [node(f"n{i}", cpu=cpu, memory=f"{memory}Gi") for i, (cpu, memory) in enumerate(sizes)]
        certain = Packing(nodes, ()).cannot_all_fit([group(f"m{i}", *one) for i, one in enumerate(wanted)])
        fits = some_arrangement_fits(sizes, [one for one in wanted for _ in range(one[2])])
        assert not (certain and fits), (sizes, wanted)
        impossible, proven = impossible + (not fits), proven + bool(certain)
    assert 100 < impossible < 350 and proven > 0.85 * impossible
