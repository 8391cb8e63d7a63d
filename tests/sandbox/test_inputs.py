"""What the sandbox takes, and refuses, before it starts anything."""

import json

import pytest
from click.testing import CliRunner

from node_topology.cli import main
from node_topology.errors import UserError
from node_topology.nodes.roles import NodeChoice, classify
from node_topology.sandbox import Sandbox, nodes_file, shapes
from node_topology.sandbox.environment import environment
from node_topology.sandbox.folder import Folder, SandboxRecord

ONE_CLASS = {"single", "single-tainted", "openshift-compact", "eks", "gke"}


@pytest.mark.parametrize("shape", shapes.SHAPES)
def test_each_shape_has_the_classes_that_its_names_suggest(shape):
    classes = classify(shapes.SHAPES[shape], NodeChoice(), NodeChoice())
    for name, found in classes.by_node.items():
        by_name = "platform" if name.startswith(("cp-", "system-")) else "inference"
        assert found == (None if shape in ONE_CLASS else by_name)


def test_an_imported_node_keeps_no_address_or_foreign_annotation():
    node = shapes.node("a", taints=["key=value:NoExecute"])
    node["metadata"] |= {"uid": "1", "resourceVersion": "7", "annotations": {"cloud": "198.51.100.7"}}
    node["spec"] |= {"providerID": "cloud://198.51.100.7", "unschedulable": True}
    node["status"]["addresses"] = [{"type": "InternalIP", "address": "198.51.100.7"}]
    [kept] = nodes_file.registrable([node])
    assert "198.51.100.7" not in json.dumps(kept) and "resourceVersion" not in kept["metadata"]
    taint = {"key": "key", "value": "value", "effect": "NoExecute"}
    assert kept["spec"] == {"taints": [taint], "unschedulable": True}


def test_a_node_saved_without_status_is_ready():
    [kept] = nodes_file.registrable([{"metadata": {"name": "a"}, "spec": None}])
    assert kept["status"]["conditions"][0]["status"] == "True"


def test_the_users_cluster_and_login_are_hidden(tmp_path, monkeypatch):
    own = (
        "KUBECONFIG",
        "KUBERNETES_SERVICE_HOST",
        "PULUMI_ACCESS_TOKEN",
        "PULUMI_HOME",
        "HELM_KUBEAPISERVER",
    )
    for name in own:
        monkeypatch.setenv(name, "the-users-own")
    env = environment(Folder(tmp_path), SandboxRecord())
    assert "the-users-own" not in env.values()
    assert env["PULUMI_BACKEND_URL"] == f"file://{tmp_path}/state"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["up", "--shape", "kubadm"], "Did you mean kubeadm?"),
        (["up", "--shape", "k3s", "--nodes", "pod.json"], "Give one of them"),
        (["up", "--nodes", "missing.json"], "missing.json"),
        (["up", "--nodes", "pod.json"], "holds no nodes"),
        (["up", "--charts", "."], "holds none of the platform's charts"),
        (["up", "--dir", "."], "holds other files"),
        (["up", "--dir", "pod.json"], "Choose another folder"),
        (["up", "--dir", "a:b"], "Choose another folder"),
        (["exec", "--", "true"], "No sandbox is running"),
    ],
)
def test_bad_input_gets_its_cause_and_changes_nothing(words, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pod.json").write_text('{"kind": "Pod", "apiVersion": "v1", "metadata": {"name": "a"}}')
    result = CliRunner().invoke(main, ["sandbox", *words], env={"NODE_TOPOLOGY_SANDBOX": "box"})
    assert (result.exit_code, message in result.output) == (2, True), result.output
    assert [path.name for path in tmp_path.iterdir()] == ["pod.json"]


def test_down_leaves_a_folder_that_is_no_sandbox(tmp_path):
    (tmp_path / "kubeconfig").write_text("mine")
    result = CliRunner().invoke(main, ["sandbox", "down", "--dir", str(tmp_path)])
    assert (result.exit_code, (tmp_path / "kubeconfig").read_text()) == (0, "mine")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"without": ["kserv"]}, "No stand-in is called kserv"),
        ({"nodes": [shapes.node("a")] * 2}, "twice: a"),
    ],
)
def test_bad_options_are_refused(options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        Sandbox.start(tmp_path, **options)
