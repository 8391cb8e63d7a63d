"""Gets what the tests need while there is a network, and runs a command beside a cluster: new nodes, or the user's."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from node_topology.errors import UserError
from node_topology.kube.cluster import Cluster, Target
from node_topology.sandbox import Sandbox, charts, programs
from node_topology.sandbox.environment import offline_by_default
from tests.release import unpack

from ..nodes import launch as nodes
from ..nodes.options import Options
from . import disposable, inference, servers

ROOT = Path(__file__).parents[2]
_OWN_HOSTS = (
    'cat /etc/hosts >"$CONFORMANCE_HOSTS" && mount --bind "$CONFORMANCE_HOSTS" /etc/hosts && exec "$@"'
)


def real_charts(given: Path | None) -> Path:
    folder = charts.checked(given) if given else charts.best(offline=offline_by_default())
    if charts.are_stand_ins(folder):
        raise UserError(
            "The real operators need the real charts, which could not be downloaded. "
            "Add CHARTS=DIR to the command, with a folder that has each, unpacked, under its own name."
        )
    return folder


def released_charts(folder: Path) -> Path:
    """The first release's charts: those in `released/` of the given folder, or else downloaded at its pins."""
    if (folder / "released").is_dir():
        return charts.checked(folder / "released")
    script = "from node_topology.sandbox import charts; print(charts.best(offline=False))"
    with tempfile.TemporaryDirectory() as scratch:
        release = unpack(Path(scratch))
        return real_charts(
            Path(subprocess.check_output([sys.executable, "-c", script], cwd=release, text=True).strip())
        )


def check(kubeconfig: Path | None) -> dict[str, str]:
    """Refuses a machine or a cluster on which the suite cannot run. Gives the variables for a run."""
    for program in ("curl", "jq", "unshare"):
        servers.need(program)
    if not kubeconfig:
        nodes.check()
        return {}
    with Cluster(Target(str(kubeconfig)), kubectl=str(programs.find("kubectl"))) as cluster:
        return {"CLUSTER": str(kubeconfig.absolute()), "CONFORMANCE_WIPE": "1"} | disposable.require_mark(
            cluster
        )


def run(command: Sequence[str], options: Options, env: Mapping[str, str], kubeconfig: Path | None) -> int:
    inference.models()
    inference.backup_tools()
    with tempfile.TemporaryDirectory() as scratch:
        Sandbox.start(
            Path(scratch, "sandbox")
        ).stop()  # this fetches the control plane, Pulumi and its plugins
        whole = {**os.environ, **env, "CONFORMANCE_HOSTS": f"{scratch}/hosts"}
        if kubeconfig:
            apart = ["unshare", "--map-root-user", "--mount", "sh", "-c", _OWN_HOSTS, "sh"]
            return subprocess.call([*apart, *command], cwd=ROOT, env=whole)
    nodes.prepare(options)
    return nodes.run(options, command, whole)
