"""The steps inside the copy: rebuild what is installed, add everyone else, run the stack, drain, and look."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from .. import names, project
from ..audit import Snapshot, audit
from ..catalog import versions
from ..kube.cluster import Cluster
from ..kube.kinds import CLAIM, NODE, POD, STORAGE_CLASS, VOLUME
from ..kube.objects import is_ready, key_of, labels_of, node_of
from ..names import CLASS_LABEL, Json
from ..nodes import published
from ..sandbox import Sandbox
from ..sandbox.cache import say
from ..settings import Settings
from . import config, engine, other_pods, outcome
from .autoscaler import Autoscaler
from .binding import PodBinder
from .cluster_copy import ClusterCopy
from .drain import drain
from .live import LiveObjects
from .other_pods import OtherPods
from .outcome import Change, Rehearsal
from .watch import PodWatch, is_copy, is_unschedulable

_NAMESPACES = {
    *(chart.namespace for chart in versions.CHARTS),
    *(names.KEYCLOAK_NAMESPACE, names.DATABASE_NAMESPACE, names.LLM_NAMESPACE, names.PREDICTOR_NAMESPACE),
}


class SandboxSteps:
    """`origin` is the user's project, which is only read. `folder` is where the copy's is made."""

    def __init__(
        self, sandbox: Sandbox, cluster: Cluster, live: LiveObjects, origin: Path, folder: Path
    ) -> None:
        self._sandbox, self._cluster, self._live = sandbox, cluster, live
        self._origin, self._folder = origin, folder
        self._pods, self._copy = PodWatch(cluster), ClusterCopy(sandbox, cluster, live)
        self._originals: dict[str, tuple[Json, Json]] = {}
        """By UID: each rebuilt pod, and the real one that it stands for."""

    def run(self, before: Settings | None, after: Settings, drained: Sequence[str]) -> Rehearsal:
        project.create(self._folder)
        self._sandbox.run("pulumi", "stack", "init", "dev", cwd=self._folder)
        self._copy.copy_objects()
        self._copy.add_existing_services(*filter(None, (before, after)))
        unmatched = self._rebuild(before) if before else []
        others = self._others(after, drained)
        self._copy.copy_pods(others, drained)
        for pod in unmatched:
            self._cluster.delete(POD.path(*key_of(pod)), {"gracePeriodSeconds": 0})
        if before:
            self._sandbox.start_scheduler()

        finished, autoscaler = True, Autoscaler(self._cluster, self._pods, after)
        if not before or _acted_on(before) != _acted_on(after):
            say("Running `pulumi up` there")
            finished = engine.up(self._sandbox, self._configured(after), self._pods, autoscaler.grow)
        dead = [key_of(node)[1] for node in self._live.nodes if not is_ready(node)]
        self._pods.settle(1.5, dead, autoscaler.grow)
        if not self._live.record.finished:  # an `up` that completes an install waits for all of its pods
            finished = finished and not any(map(is_unschedulable, self._pods.ours()))
        blocked = []
        if drained:
            say(f"Draining {', '.join(drained)} there")
            autoscaler.lost = drained
            blocked = drain(self._cluster, self._pods, self._copy, drained, others.single, autoscaler.grow)
            self._pods.settle(3, dead, autoscaler.grow)
        return self._outcome(others, finished, blocked, autoscaler)

    def _rebuild(self, settings: Settings) -> list[Json]:
        """Returns the pods that have no node in the real cluster, and so are the scheduler's to place."""
        say("Rebuilding what is installed, with each pod on its real node")
        binder = PodBinder(self._cluster, self._pods, self._live)
        engine.up(self._sandbox, self._configured(settings), self._pods, binder.bind)
        binder.match_autoscalers()
        self._pods.settle(1, meanwhile=binder.bind)
        paired, unmatched = binder.pair()
        rebuilt = {pod["metadata"]["uid"]: pod for pod in self._pods.ours()}
        self._originals = {uid: (rebuilt[uid], original) for uid, original in paired.items()}
        self._copy.restore_nodes()
        return unmatched

    def _configured(self, settings: Settings) -> Path:
        file = self._folder / "Pulumi.dev.yaml"
        entries = {
            f"{names.PROJECT}:{key}": value
            for key, value in config.for_sandbox(settings, self._origin).items()
        }
        file.write_text(yaml.safe_dump({**(yaml.safe_load(file.read_text()) or {}), "config": entries}))
        return self._folder

    def _others(self, settings: Settings, drained: Sequence[str]) -> OtherPods:
        rebuilt = {key_of(original) for _, original in self._originals.values()}
        lists = other_pods.values_of(config.dump(settings), "namespaces")
        mentioned = {name for found in lists if isinstance(found, list) for name in found}
        own = {chart.namespace or chart.name for chart in settings.workloads}
        return other_pods.sort(
            [pod for pod in self._live.pods if key_of(pod) not in rebuilt],
            namespaces=_NAMESPACES | own | mentioned,
            drained=drained,
            merge=not settings.topology.priority.preempt,
        )

    def _outcome(
        self, others: OtherPods, finished: bool, blocked: list[Json], autoscaler: Autoscaler
    ) -> Rehearsal:
        unused = autoscaler.unused()
        ours = {pod["metadata"]["uid"]: pod for pod in self._pods.ours() if node_of(pod) not in unused}
        gone = [pair for uid, pair in self._originals.items() if uid not in ours]
        changes = list(
            outcome.changes(gone, (pod for uid, pod in ours.items() if uid not in self._originals))
        )
        pods = [self._under_its_real_name(pod) for pod in ours.values()]
        pods += [pod for merged in others.merged.values() for pod in merged]
        pods += self._copied(others.single, changes)

        real = {key_of(node)[1]: node for node in self._live.nodes}
        copied = {key_of(node)[1]: node for node in self._cluster.items(NODE.path())}
        nodes = [
            {**node, "kind": "Node", "status": real.get(name, node)["status"]}
            for name, node in copied.items()
            if name not in unused
        ]
        labels = {name: (_label(node), _label(copied[name])) for name, node in real.items()}
        return Rehearsal(
            audit(Snapshot.from_objects([*nodes, *pods, *self._surroundings()])),
            finished=finished,
            changes=changes,
            relabelled={name: pair for name, pair in labels.items() if pair[0] != pair[1]},
            blocked=["/".join(key_of(self._under_its_real_name(pod))) for pod in blocked],
            added=autoscaler.added(),
        )

    def _under_its_real_name(self, pod: Json) -> Json:
        _, original = self._originals.get(pod["metadata"]["uid"], (pod, pod))
        return {**pod, "metadata": {**pod["metadata"], "name": key_of(original)[1]}}

    def _copied(self, originals: list[Json], changes: list[Change]) -> Iterator[Json]:
        """The real pods on the nodes where their copies ended. What moved is added to `changes`."""
        ended = {key_of(pod): node_of(pod) for pod in self._pods.all() if is_copy(pod)}
        for pod in originals:
            if key_of(pod) not in ended:
                changes.append(outcome.change(pod, None))
                continue
            now = {**pod, "spec": {**pod["spec"], "nodeName": ended[key_of(pod)]}}
            if node_of(now) != node_of(pod):
                changes.append(outcome.change(pod, now))
                now["status"] = {}  # it starts anew, so what the real one says is void
            yield now

    def _surroundings(self) -> Iterator[Json]:
        """The real objects first, so that the copy's own win."""
        yield from ({**each, "kind": CLAIM.name} for each in self._live.claims.values())
        yield from ({**each, "kind": VOLUME.name} for each in self._live.volumes.values())
        yield from ({**each, "kind": "Namespace"} for each in self._live.namespaces)
        for kind in (CLAIM, VOLUME, STORAGE_CLASS):
            yield from ({**each, "kind": kind.name} for each in self._cluster.items(kind.path()))
        yield from filter(None, [self._cluster.find(published.PATH)])


def _label(node: Json) -> str | None:
    return labels_of(node).get(CLASS_LABEL)


def _acted_on(settings: Settings) -> Json:
    """What an `up` could act on."""
    return settings.model_dump(mode="json", exclude={"preflight", "charts", "tls"})
