"""How often `rehearse` foretells what then really happens, over seeded random clusters.

A sandbox plays the real cluster. On it the rehearsal comes first, and then the same `pulumi up` or
`kubectl drain` for real. The seeds take turns: a first install, a config change, and the loss of a node.
"""

import json
import random
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from node_topology import project
from node_topology.audit import Snapshot, audit
from node_topology.errors import UserError
from node_topology.kube.kinds import POD
from node_topology.names import Json
from node_topology.rehearse import engine
from node_topology.rehearse.watch import PodWatch
from node_topology.sandbox import Sandbox, charts

from .clusters import NAMESPACE, random_nodes, random_scenario
from .report import Row, print_table

CLUSTERS = 20
_KINDS = ("install", "change", "drain")
_CHANGES = (
    "high_availability=true",
    "topology.enforcement=strict",
    "topology.enforcement=dedicated",
    "models[0].replicas=3",
    "keycloak.replicas=3",
)
Counts = dict[str, Counter[str]]
"""By component: how many pods are `placed`, `spilled` and `pending`."""


@dataclass(frozen=True)
class Result:
    seed: int
    what: str
    foretold: Counts
    real: Counts
    foretold_up: str
    real_up: str

    @property
    def components(self) -> list[str]:
        return sorted({*self.foretold, *self.real})

    @property
    def misses(self) -> list[str]:
        return [
            f"{name}: foretold {dict(self.foretold.get(name, {}))}, was {dict(self.real.get(name, {}))}"
            for name in self.components
            if self.foretold.get(name) != self.real.get(name)
        ]

    def __str__(self) -> str:
        states = dict(sum(self.real.values(), Counter[str]()))
        head = f"seed {self.seed}, {self.what}: up {self.real_up} (foretold: {self.foretold_up}), {states}"
        return "\n  miss, ".join([head, *self.misses])


def measure(seeds: Iterable[int] = range(CLUSTERS), at_once: int = 2) -> Iterator[Row]:
    results = []
    with ThreadPoolExecutor(at_once) as pool:
        for result in pool.map(try_seed, seeds):
            print(result, file=sys.stderr, flush=True)
            results.append(result)
    total = sum(len(result.components) for result in results)
    right = total - sum(len(result.misses) for result in results)
    name = f"rehearse foretells a component's placed, spilled and Pending pods, {len(results)} clusters"
    yield Row.share(name, right, total, at_least=0.95)


def try_seed(seed: int) -> Result:
    rng, kind = random.Random(f"rehearsal {seed}"), _KINDS[seed % len(_KINDS)]
    with (
        tempfile.TemporaryDirectory() as scratch,
        Sandbox.start(
            Path(scratch, "real"), nodes=random_nodes(seed), charts=charts.stand_ins(), offline=True
        ) as real,
        real.cluster() as cluster,
    ):
        folder, pods = Path(scratch, "project"), PodWatch(cluster)
        project.create(folder, _config(rng))
        real.run("pulumi", "stack", "init", "dev", cwd=folder)
        for pod in random_scenario(seed).latecomers:
            cluster.create(POD.path(NAMESPACE), pod)

        def rehearse(*flags: str) -> Json:
            command = [sys.executable, "-m", "node_topology", "rehearse", "--output=json", *flags]
            result = real.run(*command, cwd=folder, check=False)
            if result.returncode not in (0, 1) or not result.stdout:
                raise RuntimeError(f"seed {seed}: {result.stderr}")
            return dict(json.loads(result.stdout))

        what, foretold = "first install", rehearse() if kind == "install" else None
        ended = _up(real, folder, pods)
        if not foretold and ended != "finishes":
            what, foretold = f"an install that {ended}", rehearse()
        elif kind == "change":
            what = rng.choice(_CHANGES)
            foretold = rehearse("--set", what)
            real.run("pulumi", "config", "set", "--path", *what.split("="), cwd=folder)
            ended = _up(real, folder, pods)
        elif kind == "drain":
            node = rng.choice(
                sorted({pod.node for pod in audit(Snapshot.from_cluster(cluster)).pods if pod.node})
            )
            what, foretold = f"drain {node}", rehearse("--drain", node)
            _drain(real, node)
        assert foretold
        pods.settle(3)
        found = audit(Snapshot.from_cluster(cluster)).as_json()
        return Result(seed, what, _counts(foretold), _counts(found), foretold["up"], ended)


def _config(rng: random.Random) -> Json:
    models = [
        {
            "name": f"model-{number}",
            "kind": rng.choice(("LLMInferenceService", "InferenceService")),
            "model": "example/model",
            "cpu": rng.choice((1, 2, 4)),
            "memory": "4Gi",
            "replicas": rng.choice((1, 1, 2)),
        }
        for number in range(rng.randint(1, 2))
    ]
    return {"metallb": {"addresses": ["192.0.2.240/29"]}, "models": models}


def _up(real: Sandbox, folder: Path, pods: PodWatch) -> str:
    try:
        ended = "finishes" if engine.up(real, folder, pods) else "waits"
    except UserError as error:
        if "nothing was changed" not in (folder / "up.log").read_text():
            raise RuntimeError(error) from None
        return "refused"
    pods.settle(1.5)
    return ended


def _drain(real: Sandbox, node: str) -> None:
    """What a budget still holds after a while is lost with the node."""
    drain = ["kubectl", "drain", node, "--ignore-daemonsets", "--delete-emptydir-data", "--force"]
    if real.run(*drain, "--timeout=12s", check=False).returncode:
        real.run(*drain, "--disable-eviction")


def _counts(report: Json) -> Counts:
    counts: Counts = defaultdict(Counter)
    for pod in report["pods"]:
        counts[pod["component"]]["placed" if pod["placed"] else "spilled" if pod["node"] else "pending"] += 1
    return dict(counts)


if __name__ == "__main__":
    sys.exit(not print_table(measure(map(int, sys.argv[1:]) if sys.argv[1:] else range(CLUSTERS))))
