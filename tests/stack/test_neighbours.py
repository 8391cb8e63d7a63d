"""A cluster that has services of its own, and an install that is killed half-way. The tests run in order."""

import contextlib
import json
import os
import signal
import subprocess

import pytest

from node_topology.sandbox.shapes import SHAPES
from tests.reference import BASE

pytestmark = [pytest.mark.sandbox, pytest.mark.slow]

CONFIG = {
    **BASE,
    "cert_manager": {"install": False},
    "metallb": {"install": False},  # the sandbox then acts as a cloud's load balancer
    "postgresql": {"install": False, "protect": False},
}
THEIRS = {"cert-manager": ("certs", "pki"), "cloudnative-pg": ("operator", "databases")}


@pytest.fixture(scope="module")
def project(new_project):
    made = new_project(nodes=SHAPES["aks"])
    charts = made.sandbox.env()["NODE_TOPOLOGY_CHARTS"]
    for chart, (release, namespace) in THEIRS.items():
        values = ["--set=crds.enabled=true"] * (chart == "cert-manager")
        made.sandbox.run(
            "helm", "install", release, f"{charts}/{chart}", "-n", namespace, "--create-namespace", *values
        )
    made.cluster.create(
        "/api/v1/namespaces", {"metadata": {"name": "keycloak", "labels": {"team": "identity"}}}
    )
    return made


def helm_status(project, release):
    records = project.cluster.items(
        "/api/v1/secrets", labels=f"owner=helm,name={release}", metadata_only=True
    )
    return [one["metadata"]["labels"]["status"] for one in records]


def test_a_service_that_is_found_but_not_declared_names_its_key(project):
    project.configure(BASE)
    text = project.refused("preview")
    assert "Set cert_manager.install: false" in text and "Set postgresql.install: false" in text


def test_the_up_after_a_killed_one_recovers(project, eventually):
    project.configure(CONFIG)
    for name in project.nodes():  # no pod can start, so the first release with pods stays pending
        project.cluster.patch(
            f"/api/v1/nodes/{name}", {"spec": {"taints": [{"key": "x", "effect": "NoSchedule"}]}}
        )
    project.pulumi("config", "set", "--path", "preflight.check_fit", "false")
    command = ["pulumi", "up", "--yes", "--skip-preview", "--non-interactive"]
    options = {"cwd": project.directory, "env": project.sandbox.env(), "stdout": subprocess.DEVNULL}
    with subprocess.Popen(command, start_new_session=True, **options) as up:
        try:
            eventually(lambda: helm_status(project, "kserve") == ["pending-install"], 600)
        finally:
            kill_tree(up.pid)
    for one in SHAPES["aks"]:
        project.cluster.patch(f"/api/v1/nodes/{one['metadata']['name']}", {"spec": one["spec"]})

    assert "pulumi cancel" in project.refused("up", "--yes")  # Pulumi's own lock, and its own advice
    project.pulumi("cancel", "--yes")
    done = project.up(CONFIG)
    assert "left the Helm release kserve/kserve pending-install" in done.text
    assert helm_status(project, "kserve") == ["deployed"]
    ours = [
        pod for pod in project.pods() if pod["identity"].component not in ("cert_manager", "cloudnative_pg")
    ]
    assert len(ours) == 11
    assert all(
        pod["node"].startswith("system" if pod["identity"].node_class == "platform" else "worker")
        for pod in ours
    )


def kill_tree(pid):
    """Pulumi starts each plugin in a process group of its own."""
    os.kill(pid, signal.SIGSTOP)
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True)
    for child, parent in (map(int, line.split()) for line in table.splitlines()):
        if parent == pid:
            with contextlib.suppress(ProcessLookupError):
                kill_tree(child)
    os.kill(pid, signal.SIGKILL)


def test_their_services_are_used(project):
    outputs = project.outputs()
    assert outputs["api_address"] and outputs["ca_certificate"]
    assert project.cluster.find("/api/v1/namespaces/pki/secrets/node-topology-ca")
    terms = json.dumps(project.pods("qwen")[0]["terms"])
    assert '"operator": "NotIn", "values": ["platform"]' in terms  # a system pool has no control-plane label


def test_a_lost_record_is_written_again_and_a_changed_realm_is_refused(project):
    project.cluster.delete("/api/v1/namespaces/kube-system/configmaps/node-topology-install")
    project.configure(
        {
            **CONFIG,
            "keycloak": {"realm": "another", "client_secret": "a-secret-of-my-own"},
            "kserve": {"install": False},
        }
    )
    text = project.refused("preview")
    assert "imports its realm only once" in text and "a-secret-of-my-own" not in text
    assert "would uninstall the KServe that this stack installed" in text
    assert "installation-begin" in project.up(CONFIG).steps


def test_destroy_leaves_them_their_namespace_and_their_volumes(project):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claims = "/api/v1/namespaces/llm-services/persistentvolumeclaims"
    project.cluster.create(claims, {"metadata": {"name": "weights"}, "spec": claim})
    project.pulumi("destroy", "--yes", "--skip-preview")
    assert "deletionTimestamp" not in project.cluster.get(f"{claims}/weights")["metadata"]
    assert [helm_status(project, release) for release, _ in THEIRS.values()] == [["deployed"]] * 2
    assert project.cluster.get("/api/v1/namespaces/keycloak")["metadata"]["labels"]["team"] == "identity"
    assert {pod["identity"].component for pod in project.pods()} == {"cert_manager", "cloudnative_pg"}
