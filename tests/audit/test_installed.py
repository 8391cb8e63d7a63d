"""`status` after a real `pulumi up`: a highly available platform on a single platform node."""

import json
import sys

import pytest

from node_topology import project
from node_topology.sandbox import shapes

pytestmark = pytest.mark.sandbox
CONFIG = {
    "high_availability": True,
    "metallb": {"addresses": ["192.0.2.240/29"]},
    "models": [{"name": "qwen", "model": "a/b", "cpu": 8, "memory": "16Gi"}],
}


@pytest.fixture(scope="module")
def installed(start_module_sandbox, tmp_path_factory):
    sandbox = start_module_sandbox(nodes=shapes.SHAPES["kubeadm-small"])
    folder = tmp_path_factory.mktemp("installed") / "project"
    project.create(folder, CONFIG)
    sandbox.run("pulumi", "stack", "init", "dev", cwd=folder)
    sandbox.run("pulumi", "up", "--yes", "--skip-preview", cwd=folder)
    return sandbox


def status(sandbox, *flags, **options):
    result = sandbox.run(sys.executable, "-m", "node_topology", "status", *flags, check=False, **options)
    assert not result.stderr
    return result.returncode, result.stdout


def test_the_second_database_instance_is_kept_apart_and_needs_nothing(installed):
    code, text = status(installed, "--output=json")
    found = json.loads(text)
    causes = {pod["cause"] for pod in found["pods"] if pod["component"] == "postgresql"}
    assert (causes, found["faults"], code) == ({None, "kept-apart"}, [], 0), status(installed)[1]
    assert max(map(len, status(installed)[1].splitlines())) <= 120


def test_a_real_dump_gives_the_same_pods_as_text_and_as_a_folder(installed, tmp_path):
    def pods(*flags, **options):
        found = json.loads(status(installed, "--output=json", *flags, **options)[1])
        return [(pod["name"], pod["node"], pod["placed"]) for pod in found["pods"]]

    dump = ("kubectl", "cluster-info", "dump", "--namespaces=keycloak,postgresql", "--pod-running-timeout=1s")
    installed.run(*dump, f"--output-directory={tmp_path}")
    live = [pod for pod in pods() if pod[0].startswith("keycloak")]
    assert pods("--from", "-", input=installed.run(*dump).stdout) == pods("--from", tmp_path) == live != []
