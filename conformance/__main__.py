"""Gets what the suite needs while there is a network, then runs pytest where there is none."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from node_topology.errors import UserError
from node_topology.sandbox import Sandbox, charts
from node_topology.sandbox.environment import offline_by_default

from .harness import build, servers

# A PID namespace too, so that no process outlives the run. The shell is its init, and reaps orphans.
_APART = ("--map-root-user", "--net", "--mount-proc", "--pid", "--fork", "--kill-child")
_INIT = '"$0" link set lo up && "$@"; exit $?'


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m conformance", epilog="Other arguments go to pytest.")
    parser.add_argument("--charts", type=Path, metavar="DIR", help="the real charts; default: download them")
    options, for_pytest = parser.parse_known_args()
    try:
        enter = _namespace()
        folder = _real_charts(options.charts)
        _prepare(folder)
    except UserError as error:
        sys.exit(str(error))
    suite = Path(__file__).parent
    pytest = [sys.executable, "-m", "pytest", "-v", f"--override-ini=testpaths={suite.name}", *for_pytest]
    os.chdir(suite.parent)
    os.execve(enter[0], [*enter, *pytest], os.environ | {"CHARTS": str(folder)})


def _namespace() -> list[str]:
    enter = [servers.need("unshare"), *_APART, "/bin/sh", "-c", _INIT, servers.need("ip")]
    trial = subprocess.run([*enter, "true"], capture_output=True, text=True, check=False)
    if trial.returncode:
        raise UserError(f"{trial.stderr.strip()}\nAllow user namespaces: the real operators run only in one.")
    return enter


def _real_charts(given: Path | None) -> Path:
    folder = charts.checked(given) if given else charts.best(offline=offline_by_default())
    if folder.resolve() == charts.stand_ins().resolve():
        raise UserError(
            "The suite needs the real charts, and could not download them. "
            "Run `make conformance CHARTS=DIR` with a folder that has each, unpacked, under its own name."
        )
    return folder


def _prepare(folder: Path) -> None:
    servers.java_home()
    servers.keycloak()
    servers.postgresql()
    for program in build.PROGRAMS:
        program.path()
    with tempfile.TemporaryDirectory() as scratch:
        Sandbox.start(scratch, charts=folder).stop()  # fetches the control plane, Pulumi and its plugins


if __name__ == "__main__":
    main()
