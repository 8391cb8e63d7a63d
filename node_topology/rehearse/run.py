"""A rehearsal from end to end: read the stack and the cluster, and ask preflight before building a copy."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..audit import Snapshot, audit
from ..errors import UserError, did_you_mean
from ..sandbox import Sandbox
from ..sandbox.cache import say
from ..settings import Settings
from . import cluster_copy, config
from .live import LiveObjects, ReadOnlyCluster, preflight
from .outcome import Rehearsal
from .stack import UserStack
from .steps import SandboxSteps


def rehearse(
    directory: Path,
    *,
    stack: str | None = None,
    assignments: Sequence[str] = (),
    drained: Sequence[str] = (),
    offline: bool = False,
) -> Rehearsal:
    """What `pulumi up` would do with the project in `directory`, and then a drain of the `drained` nodes."""
    own = UserStack.find(directory, stack)
    settings = config.wanted(own.config(), assignments)
    charts = _charts(settings, own.directory)
    notes = [
        "The stack's ESC environments were not read, so config from them is missing."
    ] * own.has_environments
    with ReadOnlyCluster(own.target()) as real:
        say(f"Reading the cluster at {real.server}")
        live = LiveObjects.read(real)
        _check_nodes(drained, live)
        recorded = live.record.stack.rpartition("/")[2] == own.short_name
        located = settings.charts.model_copy(update={"directory": str(charts)}) if charts else settings.charts
        problems = preflight(
            real, settings.model_copy(update={"charts": located}), live.record.stack if recorded else own.name
        )
        problems = [problem for problem in problems if problem.key != "PATH"]  # the sandbox brings its own
        if not all(problem.warning for problem in problems):
            return Rehearsal(audit(Snapshot.from_cluster(real)), problems, notes=notes)

    before = _deployed(own, live, notes) if live.record.services else None
    nodes = [cluster_copy.healthy(node) for node in live.nodes] if before else live.nodes
    say(f"Copying {len(nodes)} nodes and {len(live.pods)} pods into a sandbox")
    with (
        tempfile.TemporaryDirectory(prefix="rehearsal-") as scratch,
        Sandbox.start(
            Path(scratch, "sandbox"), nodes=nodes, charts=charts, offline=offline, scheduler=not before
        ) as sandbox,
        sandbox.cluster() as cluster,
    ):
        steps = SandboxSteps(sandbox, cluster, live, own.directory, Path(scratch, "project"))
        if sandbox.has_stand_in_charts:
            notes.append(
                "Stand-in charts were used. They ignore extra Helm values, except those that place or size a pod."
            )
        return replace(steps.run(before, settings, drained), problems=problems, notes=notes)


def _charts(settings: Settings, project: Path) -> Path | None:
    folder = settings.charts.directory or os.environ.get("NODE_TOPOLOGY_CHARTS")
    return project / os.path.expanduser(folder) if folder else None


def _check_nodes(drained: Sequence[str], live: LiveObjects) -> None:
    known = [node["metadata"]["name"] for node in live.nodes]
    for name in (name for name in drained if name not in known):
        fix = did_you_mean(name, known, "See `kubectl get nodes`.")
        raise UserError(f"--drain: the cluster has no node {name!r}. {fix}")


def _deployed(own: UserStack, live: LiveObjects, notes: list[str]) -> Settings:
    nodes = {node["metadata"]["name"] for node in live.nodes}
    try:
        return config.deployed(own.deployed(), own.config(), nodes)
    except UserError as error:
        notes.append(
            f"The config of the last `up` is not known ({str(error).splitlines()[0]}), so the stack file is "
            "assumed to be what is installed. Only --set and --drain show as changes."
        )
        return config.deployed(own.config(), own.config(), nodes)
