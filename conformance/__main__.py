"""Runs each scenario's tests in namespaces of their own, where there is only loopback."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from node_topology.errors import UserError

from .harness import build, images, launch

_SCENARIOS = {
    "operators": "conformance/test_*.py",
    "serving": "conformance/serving",
    "operating": "conformance/operating",
    "upgrade": "conformance/upgrade",
    "shapes": "conformance/shapes",
    "slow": "tests",
    "pulumi": "tests/stack/test_life_cycle.py tests/stack/test_recovery.py",
}
_NONE_SELECTED = 5


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m conformance", epilog="Other arguments go to pytest.")
    parser.add_argument("--charts", type=Path, metavar="DIR", help="the real charts; default: download them")
    parser.add_argument("--only", choices=_SCENARIOS, help="run one scenario")
    options, for_pytest = parser.parse_known_args()
    chosen = [options.only] if options.only else list(_SCENARIOS)
    try:
        enter = launch.namespace()
        folder = launch.real_charts(options.charts)
        launch.prepare(folder, serving="serving" in chosen, operating="operating" in chosen)
        own: dict[str, dict[str, str]] = {}
        if "upgrade" in chosen:
            with tempfile.TemporaryDirectory() as scratch:
                images.released(Path(scratch))
            own["upgrade"] = {"RELEASED_CHARTS": str(launch.released_charts(folder))}
        own["slow"] = {"PYTEST_ADDOPTS": "-m slow", "CHARTS": ""}
        if "pulumi" in chosen:  # these tests are about the engine, so they keep the quick stand-in charts
            own["pulumi"] = {"NODE_TOPOLOGY_PULUMI": str(build.current_pulumi()), "CHARTS": ""}
    except UserError as error:
        sys.exit(str(error))
    pytest, env = [*enter, sys.executable, "-m", "pytest", "-v"], os.environ | {"CHARTS": str(folder)}
    codes = {
        subprocess.call(
            [*pytest, f"--override-ini=testpaths={_SCENARIOS[name]}", *for_pytest],
            cwd=Path(__file__).parents[1],
            env=env | own.get(name, {}),
        )
        for name in chosen
    }
    sys.exit(max(codes - {_NONE_SELECTED}, default=_NONE_SELECTED))


if __name__ == "__main__":
    main()
