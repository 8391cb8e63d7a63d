"""Runs each scenario's tests: those of the platform on real nodes, and the others on this machine."""

import argparse
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from node_topology.errors import UserError

from .harness import build, launch
from .nodes import launch as nodes, sockets
from .nodes.options import Options

# The upgrade comes first, since it needs a cluster that has not had today's CRDs.
_ON_NODES = {
    "upgrade": Options(images=("released",), pod_security="baseline"),
    "operators": Options(),
    "serving": Options(),
    "operating": Options(images=("backups", "budgets", "monitoring", "keda"), network_policy=True),
    "failures": Options(images=("backups",), network_policy=True),
}
_ON_BARE_NODES = {"sockets": Options(shape=sockets.SHAPE, bare=True)}
_LOCAL = {
    "shapes": "conformance/shapes",
    "sizing": "conformance/sizing",
    "pulumi": " ".join(
        f"tests/stack/test_{one}.py" for one in ("life_cycle", "recovery", "changes", "any_change")
    ),
}
_NONE_SELECTED = 5


def _run(name: str, options: argparse.Namespace, for_pytest: list[str], env: dict[str, str]) -> int:
    paths = _LOCAL.get(name, f"conformance/{name}")
    pytest = [sys.executable, "-m", "pytest", "-v", f"--override-ini=testpaths={paths}", *for_pytest]
    logs = options.logs and str(options.logs.absolute() / name)
    if name in _ON_BARE_NODES:
        nodes.check()
        nodes.prepare(_ON_BARE_NODES[name])
        return nodes.run(replace(_ON_BARE_NODES[name], logs=logs), pytest, os.environ | env)
    # The tests of sizing need no charts, and those of the engine keep the quick stand-ins.
    charts = "" if name in ("sizing", "pulumi") else str(launch.real_charts(options.charts))
    env = env | {"CHARTS": charts}
    if name == "pulumi":
        env["NODE_TOPOLOGY_PULUMI"] = str(build.current_pulumi())
    if name in _LOCAL:
        return subprocess.call(pytest, cwd=launch.ROOT, env=os.environ | env)
    if name == "upgrade":
        env["RELEASED_CHARTS"] = str(launch.released_charts(Path(charts)))
    return launch.run(pytest, replace(_ON_NODES[name], logs=logs), env, options.cluster)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m conformance", epilog="Other arguments go to pytest.")
    parser.add_argument("--charts", type=Path, metavar="DIR", help="the real charts; default: download them")
    parser.add_argument("--cluster", type=Path, metavar="FILE", help="the kubeconfig of a disposable cluster")
    parser.add_argument(
        "--logs", type=Path, metavar="DIR", help="keep the logs of the local nodes and their pods"
    )
    parser.add_argument("--only", choices=[*_ON_NODES, *_ON_BARE_NODES, *_LOCAL], help="run one scenario")
    options, for_pytest = parser.parse_known_args()
    chosen = (
        [options.only]
        if options.only
        else [*_ON_NODES, *(() if options.cluster else (*_ON_BARE_NODES, *_LOCAL))]
    )
    try:
        env = launch.check(options.cluster) if chosen[0] in _ON_NODES else {}
        codes = {_run(name, options, for_pytest, env) for name in chosen}
    except UserError as error:
        sys.exit(str(error))
    sys.exit(max(codes - {_NONE_SELECTED}, default=_NONE_SELECTED, key=abs))


if __name__ == "__main__":
    main()
