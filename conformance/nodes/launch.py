"""Runs one command beside a new cluster, and removes the cluster however the caller ends.

The caller starts this module as a second process, and holds its standard input open. The whole cluster is in one
PID namespace below that process, which kills it when the input closes, and then deletes its cgroups and files.
"""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from node_topology.errors import UserError
from node_topology.sandbox import cache, programs

from ..harness.servers import need
from . import cgroups, images, node
from .options import Options

_PREFIX = "node-topology-nodes-"
_INSTEAD = "Use a disposable cluster instead: `make conformance CLUSTER=FILE`. docs/conformance.md shows how."


def check() -> None:
    if sys.platform != "linux" or os.geteuid():
        raise UserError(f"Real nodes need Linux and root. Run this as root. {_INSTEAD}")
    if not {"memory", "cpuset"} <= cgroups.own().keys():
        raise UserError(f"Real nodes have only been tried on cgroup v1, and this machine has v2. {_INSTEAD}")
    if cache.root().parts[1] in ("home", "tmp"):
        raise UserError(
            f"Containers read their programs from {cache.root()}, which some pods' volumes would hide. "
            "Set NODE_TOPOLOGY_CACHE to a folder outside /home and /tmp."
        )
    for program in ("unshare", "setpriv", "mount", "ip", "iptables", "ipset"):
        need(program)


def prepare(options: Options) -> None:
    """Builds and fetches what the cluster runs, since it will have no network."""
    node.programs(options)
    for program in ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl"):
        programs.find(program)
    for group in () if options.bare else ("platform", *options.images):
        for image in images.GROUPS[group].values():
            image()


def run(options: Options, command: Sequence[str], env: Mapping[str, str]) -> int:
    """The command's exit code. Its variable CLUSTER names the kubeconfig."""
    keeper = [sys.executable, "-m", __name__, json.dumps(asdict(options)), *command]
    with subprocess.Popen(
        keeper, env=env, cwd=Path(__file__).parents[2], stdin=subprocess.PIPE, start_new_session=True
    ) as process:
        return process.wait()


def _keep(arguments: Sequence[str]) -> int:
    _remove_abandoned()
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
    with (folder / "cgroups").open("w") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        print(*(parent / folder.name for parent in cgroups.own().values()), sep="\n", file=record, flush=True)
        try:
            groups = cgroups.make(folder.name)
            inside = [sys.executable, "-m", f"{__package__}.cluster", str(folder), *arguments]
            cluster = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", "unshare", "--net", *node.ISOLATED, *inside],
                stdin=subprocess.DEVNULL,
                preexec_fn=lambda: cgroups.join(groups),
            )

            def kill_with_caller() -> None:
                os.read(0, 1)
                cluster.kill()

            threading.Thread(target=kill_with_caller, daemon=True).start()
            return cluster.wait()
        finally:
            _remove(folder)


def _remove(folder: Path) -> None:
    cgroups.remove(map(Path, (folder / "cgroups").read_text().splitlines()))
    shutil.rmtree(folder)


def _remove_abandoned() -> None:
    """If this process itself was killed, its cluster died with it, and left files and empty cgroups."""
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/cgroups"):
        with path.open() as record, suppress(BlockingIOError):
            fcntl.flock(record, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if path.stat().st_uid == 0 and path.stat().st_size:
                _remove(path.parent)


if __name__ == "__main__":
    sys.exit(_keep(sys.argv[1:]))
