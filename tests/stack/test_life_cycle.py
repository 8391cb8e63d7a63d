"""One stack from its first preview to its destroy, on the real engine, provider and scheduler.

An install is slow, so the tests share it and run in order.
"""

import json
import re
import shutil
from functools import partial
from pathlib import Path

import pytest

from node_topology.sandbox.shapes import node
from tests.docs.manual import blocks
from tests.reference import BASE, INFERENCE_TERMS, PLATFORM_TERMS, QWEN, SMOL
from tests.stack.project import GUARD, contents

pytestmark = pytest.mark.sandbox

CLASSES = {
    f"{name}-{n}": kind for name, kind in (("cp", "platform"), ("worker", "inference")) for n in (1, 2, 3)
}
PLACED = {
    "cert-manager-release", "metallb-release", "postgresql-release", "postgresql-cluster", "keycloak-server",
    "envoy-gateway-release", "platform-gateway-proxy", "envoy-ai-gateway-release", "ai-gateway-proxy",
    "kserve-release", "kserve-llm-release", "qwen-server", "smol-server",
}  # fmt: skip
SECRETS = {
    "models[0].hf_token": "hf_a_gated_models_token",
    "models[1].env.API_KEY": "a-secret-in-a-variable",
    "metallb.values.controller.podAnnotations.key": "a-secret-in-helm-values",
}


@pytest.fixture(scope="module")
def project(new_project):
    return new_project()


def with_affinity(diff, sign):
    """The resources in whose part of a `--diff` a node affinity comes or goes."""
    parts = re.split(r"\[urn=urn:pulumi:.*::(.*)\]", diff)
    wanted = rf"^\s*{sign}\s*affinity\s*:" if sign == "-" else "nodeAffinity"
    either = rf"{wanted}|^\s*-\s*nodeAffinity"
    return {
        name for name, body in zip(parts[1::2], parts[2::2], strict=True) if re.search(either, body, re.M)
    }


def test_bad_config_is_refused_whole_before_any_write(project):
    project.configure({**BASE, "domain": "https://ai.example.com", "models": [{**QWEN, "memory": "16GB"}]})
    project.pulumi("config", "set", "node_topology_enable", "no")
    before = contents(project.cluster)
    text = project.refused("up", "--yes", "--skip-preview")
    assert all(
        fix in text for fix in ("Write ai.example.com", "Write 16Gi", "Did you mean node_topology_enabled?")
    )
    assert contents(project.cluster) == before


def test_the_first_preview_shows_every_affinity_and_writes_nothing(project):
    project.configure(BASE)
    before = contents(project.cluster)
    diff = project.pulumi("preview", "--diff").text
    assert with_affinity(diff, "+") == PLACED
    assert "cp-1, cp-2, cp-3: none -> platform" in diff
    assert contents(project.cluster) == before


def test_up_places_every_pod_with_the_reference_terms(project):
    for path, value in SECRETS.items():
        project.pulumi("config", "set", "--secret", "--path", path, value)
    for path in ("gateways.model_hosts", "keycloak.admin_console"):  # unset, each is warned of
        project.pulumi("config", "set", "--path", path, "true")
    done = project.up()
    assert project.classes() == CLASSES
    pods = project.pods()
    assert len(pods) == 16
    for pod in pods:
        model = pod["identity"].component in (QWEN["name"], SMOL["name"])
        assert pod["node"].startswith("worker-" if model else "cp-"), pod["metadata"]["name"]
        assert pod["terms"] == (INFERENCE_TERMS if model else PLATFORM_TERMS)
    assert (
        "16" in done.text.partition("Diagnostics:")[2]
        and "warning" not in done.text.partition("Diagnostics:")[2]
    )
    assert project.sandbox.run("node-topology", "status").returncode == 0

    outputs, masked = project.outputs("--show-secrets"), project.outputs()
    passwords = ("client_secret", "keycloak_admin_password", "database_password")
    assert outputs["ca_certificate"].startswith("-----BEGIN CERTIFICATE-----")
    assert (
        outputs["api_address"].startswith("192.0.2.2") and "postgresql.protect: false" in outputs["destroy"]
    )
    assert {masked[name] for name in passwords} == {"[secret]"}
    state = project.pulumi("stack", "export").stdout
    for secret in (*SECRETS.values(), *(outputs[name] for name in passwords)):
        assert secret not in state + done.text
    # Newer engines also store where each resource was registered, which they never compare.
    compared = str(
        [(one.get("inputs"), one.get("outputs")) for one in json.loads(state)["deployment"]["resources"]]
    )
    for path in (
        project.directory,
        project.sandbox.directory,
        project.sandbox.env()["NODE_TOPOLOGY_CHARTS"],
        Path.home(),
    ):
        assert f"{path}/" not in compared
    assert len(state) < 2_000_000


def test_the_manuals_kubectl_checks_show_the_placement(project):
    for command in blocks("sh", "migrating.md")[-1].splitlines():
        assert re.search("cp-|worker-|workload-class", project.sandbox.run("sh", "-c", command).stdout), (
            command
        )


def test_the_stored_names_are_those_of_the_released_format(project):
    """A URN or provider reference that changes needs an alias or a migration: users' databases hang on them."""
    resources = json.loads(project.pulumi("stack", "export").stdout)["deployment"]["resources"]
    lines = [
        f"{one['urn'].split('::', 2)[2]} {one.get('inputs', {}).get('__provider', '')}".strip()
        for one in resources
        if "::default" not in one["urn"]
    ]
    assert sorted(lines) == Path(__file__).with_name("stored_names.txt").read_text().splitlines()


def test_a_colleagues_preview_is_empty(project, tmp_path):
    theirs = shutil.copytree(
        project.directory, tmp_path / "project", ignore=shutil.ignore_patterns(".node-topology")
    )
    charts = shutil.copytree(project.sandbox.env()["NODE_TOPOLOGY_CHARTS"], tmp_path / "charts")
    kubeconfig = shutil.copy(project.sandbox.kubeconfig, tmp_path / "kubeconfig")
    env = {"NODE_TOPOLOGY_CHARTS": str(charts), "KUBECONFIG": str(kubeconfig)}
    assert (
        project.pulumi("preview", "--expect-no-changes", "--stack=dev", cwd=theirs, env=env).returncode == 0
    )


def test_a_preview_needs_only_read_rights(project, tmp_path):
    kubectl = partial(project.sandbox.run, "kubectl", "create")
    kubectl("clusterrole", "reader", "--verb=get,list", "--resource=*.*")
    kubectl("clusterrolebinding", "reader", "--clusterrole=reader", "--user=ci")
    config = json.loads(project.sandbox.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "ci"
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    reader = {"KUBECONFIG": str(tmp_path / "kubeconfig")}
    project.pulumi("config", "set", "node_topology_enabled", "false")
    diff = project.pulumi("preview", "--diff", env=reader).text
    assert with_affinity(diff, "-") == PLACED
    assert "none -> platform" not in diff and not re.search(
        r'- +\[\d+\]: "keycloak"', diff
    )  # the last run's work
    project.pulumi("config", "rm", "node_topology_enabled")


def test_a_plain_up_mends_whatever_happened_to_the_nodes(project):
    cluster, idle = project.cluster, sorted(set(CLASSES) - {pod["node"] for pod in project.pods()})[-1]
    cluster.delete(f"/api/v1/nodes/{idle}")
    cluster.create("/api/v1/nodes", node(idle))  # it returns under the same name
    cluster.create("/api/v1/nodes", node("joined"))
    cluster.create("/api/v1/nodes", node("by-hand", labels={"workload-class": "platform"}))
    cluster.patch("/api/v1/nodes/cp-1", {"metadata": {"labels": {"workload-class": None}}})
    done = project.up()
    assert done.steps == {"node-labels-nodes": ["update"]}
    assert project.classes() == {**CLASSES, "joined": "inference", "by-hand": "platform"}
    assert "cp-1: none -> platform" in done.text

    cluster.delete("/api/v1/nodes/joined")
    assert project.planned() == {}


def test_the_flag_off_is_an_update_in_place(project):
    lasting = project.lasting()
    project.pulumi("config", "set", "node_topology_enabled", "False")
    shown = project.sandbox.run("node-topology", "diff", "-o", "json", cwd=project.directory, check=False)
    changes = json.loads(shown.stdout)
    assert shown.returncode == 1 and {one["resource"] for one in changes["placement"]} == PLACED == {
        *changes["restarts"]
    }
    assert "cp-1, cp-2, cp-3: platform -> none" in changes["nodes"]
    steps = project.up().steps
    assert {op for ops in steps.values() for op in ops} == {"update"}
    assert len(project.pods()) >= 16 and not [
        pod["metadata"]["name"] for pod in project.pods() if pod["terms"]
    ]
    assert project.classes() == {**dict.fromkeys(CLASSES), "by-hand": "platform"}
    assert project.lasting() == lasting


def test_a_new_kubeconfig_and_address_replace_nothing(project):
    text = project.sandbox.kubeconfig.read_text().replace("https://127.0.0.1", "https://localhost")
    project.pulumi("config", "set", "--secret", "kubernetes:kubeconfig", input=text)
    project.pulumi("config", "set", "node_topology_enabled", "on")
    steps = project.up().steps
    assert steps["cluster"] == ["update"] and {op for ops in steps.values() for op in ops} == {"update"}
    assert "localhost" not in project.pulumi("stack", "export").stdout
    project.pulumi("config", "rm", "kubernetes:kubeconfig")


def test_destroy_refuses_before_it_removes_anything(project):
    before = contents(project.cluster), project.uids("/apis/serving.kserve.io/v1alpha2/llminferenceservices")
    assert GUARD in project.refused("destroy", "--yes", "--skip-preview")
    assert (
        contents(project.cluster),
        project.uids("/apis/serving.kserve.io/v1alpha2/llminferenceservices"),
    ) == before


def test_another_cluster_is_refused_in_up_and_destroy(project, start_sandbox):
    project.pulumi("config", "set", "--path", "postgresql.protect", "no")
    project.up()
    other = start_sandbox(bare=True)
    with other.cluster() as cluster:
        before = contents(cluster), contents(project.cluster)
        elsewhere = {"KUBECONFIG": str(other.kubeconfig)}
        for command in ("up", "destroy"):
            assert "belongs to another cluster" in project.refused(
                command, "--yes", "--skip-preview", env=elsewhere
            )
        project.pulumi("config", "set", "kubernetes:kubeconfig", str(other.kubeconfig))
        assert "belongs to another cluster" in project.refused("destroy", "--yes", "--skip-preview")
        project.pulumi("config", "rm", "kubernetes:kubeconfig")
        assert (contents(cluster), contents(project.cluster)) == before


def test_destroy_leaves_only_what_is_not_ours_and_up_works_again(project):
    project.cluster.delete("/api/v1/nodes/worker-3")
    project.pulumi("destroy", "--yes", "--skip-preview")
    assert project.classes() == {
        **{name: None for name in CLASSES if name != "worker-3"},
        "by-hand": "platform",
    }
    namespaces = {one["metadata"]["name"] for one in project.cluster.items("/api/v1/namespaces")}
    assert namespaces == {"default", "kube-system", "kube-public", "kube-node-lease"}
    project.pulumi(
        "config",
        "set",
        "kubernetes:kubeconfig",
        shutil.copy(project.sandbox.kubeconfig, project.directory / "old"),
    )
    project.up()
    classes = project.classes()
    assert len(project.pods()) == 16
    assert all(classes[pod["node"]] == pod["identity"].node_class for pod in project.pods())


def test_a_kubeconfig_that_has_moved_gets_the_way_forward(project):
    old = project.directory / "old"
    project.pulumi("config", "set", "kubernetes:kubeconfig", old.rename(old.with_name("new")))
    assert "Copy the new file to that path" in project.refused("preview")
    shutil.copy(old.with_name("new"), old)
    assert project.planned()["cluster"] == ["update"]
