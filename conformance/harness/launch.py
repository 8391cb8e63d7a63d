"""Gets what the real programs need while there is a network, and gives the command that enters where there is none."""

import subprocess
import sys
import tempfile
from pathlib import Path

from node_topology.errors import UserError
from node_topology.sandbox import Sandbox, charts
from node_topology.sandbox.environment import offline_by_default
from tests.release import unpack

from . import build, images, inference, servers

# A PID namespace too, so that no process outlives the run. The shell is its init, and reaps orphans.
_APART = ("--map-root-user", "--net", "--mount-proc", "--pid", "--fork", "--kill-child")
_INIT = '"$0" link set lo up && "$@"; exit $?'


def namespace() -> list[str]:
    enter = [servers.need("unshare"), *_APART, "/bin/sh", "-c", _INIT, servers.need("ip")]
    trial = subprocess.run([*enter, "true"], capture_output=True, text=True, check=False)
    if trial.returncode:
        raise UserError(f"{trial.stderr.strip()}\nAllow user namespaces: the real operators run only in one.")
    return enter


def real_charts(given: Path | None) -> Path:
    folder = charts.checked(given) if given else charts.best(offline=offline_by_default())
    if charts.are_stand_ins(folder):
        raise UserError(
            "The real operators need the real charts, which could not be downloaded. "
            "Add CHARTS=DIR to the command, with a folder that has each, unpacked, under its own name."
        )
    return folder


def released_charts(folder: Path) -> Path:
    """The last release's charts: those in `released/` of the given folder, or else downloaded at its pins."""
    if (folder / "released").is_dir():
        return charts.checked(folder / "released")
    script = "from node_topology.sandbox import charts; print(charts.best(offline=False))"
    with tempfile.TemporaryDirectory() as scratch:
        release = unpack(Path(scratch))
        return real_charts(
            Path(subprocess.check_output([sys.executable, "-c", script], cwd=release, text=True).strip())
        )


def prepare(folder: Path, *, serving: bool, operating: bool = False) -> None:
    servers.java_home()
    build.XDS_CLIENT.path()
    if operating:
        images.operating()
    if serving or operating:
        for program in ("curl", "jq"):
            servers.need(program)
        images.serving()
        inference.models()
    with tempfile.TemporaryDirectory() as scratch:
        images.catalogue(Path(scratch))
        # This fetches the control plane, Pulumi and its plugins.
        Sandbox.start(Path(scratch, "sandbox"), charts=folder).stop()
