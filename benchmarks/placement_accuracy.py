"""Are `status` and `rebalance` right? The judge is the real scheduler, on seeded random clusters.

In each cluster about half of the strays are tried in turn: `status` gives its cause, the pod is deleted, and
the scheduler places its replacement. Then `rebalance` takes the rest, and the API server's own record of
events shows whether any workload was ever without a ready pod.
"""

import argparse
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from node_topology.audit import Snapshot, audit
from node_topology.names import CLASS_LABEL, Json
from node_topology.rebalance import rebalance
from node_topology.sandbox import Sandbox

from .clusters import random_scenario
from .report import Row, print_table
from .stage import NODES, PODS, Stage, is_ready, verdict_on

CLUSTERS = 200


@dataclass
class Results:
    """`misses` and `faults` have a line each, with its seed."""

    clusters: int = 0
    causes: Counter[str] = field(default_factory=Counter)
    pending: int = 0
    misses: list[str] = field(default_factory=list)
    pending_misses: list[str] = field(default_factory=list)
    moves: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)


def run(stage: Stage, seeds: Iterable[int]) -> Results:
    results = Results()
    for seed in seeds:
        with stage.playing(random_scenario(seed)):
            classes = {
                node["metadata"]["name"]: node["metadata"]["labels"].get(CLASS_LABEL)
                for node in stage.cluster.items(NODES)
            }
            _try_status(stage, seed, classes, results)
            results.faults += [
                f"seed {seed}: {fault}" for fault in _try_rebalance(stage, classes, results.moves)
            ]
        results.clusters += 1
    return results


def measure(seeds: Iterable[int] = range(CLUSTERS)) -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Sandbox.start(folder, bare=True) as sandbox,
        sandbox.cluster() as cluster,
    ):
        results = run(Stage(cluster), seeds)
    tried, made = results.causes.total(), results.moves.total()
    print(f"Strays tried, by cause: {dict(results.causes.most_common())}", file=sys.stderr)
    for line in (*results.misses, *results.pending_misses, *results.faults):
        print(line, file=sys.stderr)
    over = f"{results.clusters} clusters"
    pending_right = results.pending - len(results.pending_misses)
    yield Row.share(f"status: strays judged right, {over}", tried - len(results.misses), tried, at_least=0.99)
    yield Row.share(
        "status: unschedulable pods found so without the verdict",
        pending_right,
        results.pending,
        at_least=0.99,
    )
    yield Row.share("rebalance: moves that arrived", results.moves["moved"], made, at_least=0.99)
    yield Row.limit(f"rebalance: broken promises, {over}", len(results.faults), at_most=0)


def _wanted(pod: Json) -> str | None:
    """The generator puts the class in the workload's name."""
    app = pod["metadata"].get("labels", {}).get("app")
    return app.split("-")[1] if app else None


def _strays(pods: list[Json], classes: dict[str, str | None]) -> list[Json]:
    bound = (pod for pod in pods if _wanted(pod) and "nodeName" in pod["spec"])
    return [pod for pod in bound if classes[pod["spec"]["nodeName"]] != _wanted(pod)]


def _try_status(stage: Stage, seed: int, classes: dict[str, str | None], results: Results) -> None:
    snapshot = Snapshot.from_cluster(stage.cluster)
    # With the scheduler's verdict, no unschedulable pod could be called movable. This tries the model alone.
    snapshot.pods = {key: replace(pod, verdict=None) for key, pod in snapshot.pods.items()}
    for finding in audit(snapshot).pods:
        if finding.node is None:
            results.pending += 1
            if finding.cause == "movable":
                results.pending_misses.append(
                    f"seed {seed}: {finding.name} is unschedulable, but {finding.detail}"
                )
    strays = _strays(stage.pods(), classes)
    for pod in random.Random(seed).sample(strays, (len(strays) + 1) // 2):
        name = pod["metadata"]["name"]
        finding = next(
            found for found in audit(Snapshot.from_cluster(stage.cluster)).pods if found.name == name
        )
        new = stage.recreate(pod)
        node = new["spec"].get("nodeName")
        results.causes[str(finding.cause)] += 1
        if (finding.cause == "movable") != (classes.get(node) == _wanted(pod)):
            said = f"{finding.cause} ({finding.detail})"
            results.misses.append(
                f"seed {seed}: {name} on {finding.node} was {said}, and went to {node or verdict_on(new)}"
            )
        stage.retry_pending()


def _try_rebalance(stage: Stage, classes: dict[str, str | None], moves: Counter[str]) -> Iterator[str]:
    listing = stage.cluster.get(PODS)
    before = listing["items"]
    outcome = rebalance(stage.cluster, timeout=60)
    moves.update(move.result for move in outcome.moves)
    for move in outcome.moves:
        if move.result != "moved":
            print(f"{move.pod.name}: {move.method} {move.result}, on {move.to}", file=sys.stderr)
    if again := rebalance(stage.cluster, timeout=60).moves:
        yield f"a second run moved {again[0].pod.name}"
    after = stage.settled()
    if _unplaced(after, classes) > _unplaced(before, classes):
        yield "more pods are off their nodes than before"
    remaining = {pod["metadata"]["uid"] for pod in after}
    for metadata in (pod["metadata"] for pod in before):
        protected = "ownerReferences" not in metadata or metadata["labels"].get("role") == "primary"
        if protected and metadata["uid"] not in remaining:
            yield f"{metadata['name']} is a primary or has no controller, and was removed"
    yield from _outages(stage, listing)


def _unplaced(pods: list[Json], classes: dict[str, str | None]) -> int:
    return len(_strays(pods, classes)) + sum("nodeName" not in pod["spec"] for pod in pods)


def _outages(stage: Stage, listing: Json) -> Iterator[str]:
    """Replays every change to a pod since the listing, up to a marker that is made now."""
    marker = {"containers": [{"name": "main", "image": "synthetic"}], "schedulingGates": [{"name": "marker"}]}
    stage.cluster.create(PODS, {"metadata": {"name": "marker"}, "spec": marker})
    ready = {
        p["metadata"]["uid"]: p["metadata"]["labels"]["app"]
        for p in listing["items"]
        if _wanted(p) and is_ready(p)
    }
    at_first = Counter(ready.values())
    for event in stage.cluster.watch(PODS, listing["metadata"]["resourceVersion"]):
        pod = event["object"]
        if pod["metadata"]["name"] == "marker":
            return
        ready.pop(pod["metadata"]["uid"], None)
        if event["type"] != "DELETED" and _wanted(pod) and is_ready(pod):
            ready[pod["metadata"]["uid"]] = pod["metadata"]["labels"]["app"]
        now = Counter(ready.values())
        yield from (f"{app} lost its last ready replica" for app in at_first if not now[app])
        if (at_first - now).total() > 1:
            yield "two pods were down at once"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=range(CLUSTERS), help="default: all")
    sys.exit(not print_table(measure(parser.parse_args().seeds)))
