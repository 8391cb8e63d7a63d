"""Preflight against a real API server. It is plain Python, so these need no Pulumi run."""

import json
import socket
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from node_topology.errors import ProblemsError
from node_topology.install import installation
from node_topology.install.preflight import Stack, make_plan
from node_topology.kube.cluster import Cluster, ClusterError, Target
from node_topology.nodes import labelling, published
from node_topology.sandbox.shapes import SHAPES, node
from node_topology.settings import load
from tests.reference import BASE, CONTROL_PLANE, QWEN
from tests.stack.project import contents

pytestmark = pytest.mark.sandbox

WORKERS = SHAPES["kubeadm"][3:]
STORAGE = "/apis/storage.k8s.io/v1/storageclasses/standard"


@pytest.fixture
def cluster(sandbox, monkeypatch):
    monkeypatch.setenv("PATH", sandbox.env()["PATH"])
    with sandbox.cluster() as client:
        yield client
        for path in (installation.PATH, published.PATH):
            client.delete(path)


@pytest.fixture
def check(cluster):
    """Preflight on these nodes: (errors, warnings), each as text by key."""

    def run(nodes="kubeadm", **config):
        cluster.delete("/api/v1/nodes")
        for one in SHAPES[nodes] if isinstance(nodes, str) else nodes:
            cluster.create("/api/v1/nodes", one)
        return findings(cluster, **config)

    return run


def plan(cluster, in_state=(), **config):
    return make_plan(load({**BASE, **config}), cluster, Stack("dev", lambda: in_state))


def findings(cluster, **config):
    try:
        problems = plan(cluster, **config).warnings
    except ProblemsError as error:
        problems = error.problems
    errors, warnings = {}, {}
    for problem in problems:
        found = warnings if problem.warning else errors
        found[problem.key] = found.get(problem.key, "") + str(problem)
    return errors, warnings


def small_server(cpu=2, taints=()):
    return node("cp", cpu=cpu, labels={CONTROL_PLANE: ""}, taints=taints)


def test_a_healthy_cluster_has_no_findings_and_is_not_written_to(check, cluster):
    assert check() == ({}, {})
    before = contents(cluster)
    plan(cluster)
    assert contents(cluster) == before


def test_everything_is_reported_at_once(check, cluster, monkeypatch):
    real_get = cluster.get
    monkeypatch.setattr(
        cluster,
        "get",
        lambda path, **more: {"gitVersion": "v1.29.4-eks"} if path == "/version" else real_get(path, **more),
    )
    default = {"storageclass.kubernetes.io/is-default-class": "false"}
    cluster.patch(STORAGE, {"metadata": {"annotations": default}})
    try:
        errors, warnings = check(
            [small_server(16, ["odd:NoSchedule"]), *WORKERS],
            topology={
                "inference": {"nodes": ["worker-1", "wroker-2"], "priority_class": "system-node-critcal"}
            },
            models=[
                {**QWEN, "cpu": 96},
                {**QWEN, "name": "b", "node": "worker-33"},
                {**QWEN, "name": "c", "model": "pvc://x"},
            ],
        )
    finally:
        cluster.patch(STORAGE, {"metadata": {"annotations": dict.fromkeys(default, "true")}})
    assert "1.32" in errors["cluster"]
    assert "Set it to one of standard" in errors["postgresql.storage_class"]
    assert "Did you mean worker-2?" in errors["topology.inference.nodes"]
    assert "system-node-critical?" in errors["topology.inference.priority_class"]
    assert "fits on no node: it needs 96 cpu" in errors["models[0]"]
    assert "worker-3?" in errors["models[1].node"]
    assert "llm-services/x" in errors["models[2].model"]
    assert "{key: odd}" in warnings["topology.platform.tolerations"]


def test_a_platform_that_does_not_fit_warns_when_soft_and_fails_when_strict(check):
    nodes = [small_server(), *WORKERS]
    errors, warnings = check(nodes)
    assert not errors and "will spill" in warnings["topology.platform"]
    assert "would stay Pending" in check(nodes, topology={"enforcement": "strict"})[0]["topology.platform"]


@pytest.mark.parametrize(("models", "key"), [([QWEN], "models[0]"), ([], "models")])
def test_a_tainted_single_node_is_caught(check, models, key):
    assert f"kubectl taint node node-1 {CONTROL_PLANE}-" in check("single-tainted", models=models)[0][key]
    assert check("single", models=models) == ({}, {})


def test_a_cluster_that_autoscales_can_override_the_fit_check(check):
    errors, warnings = check(models=[{**QWEN, "gpus": 1}], preflight={"check_fit": "off"})
    assert not errors and "nvidia.com/gpu" in warnings["models[0]"]


def test_an_empty_class_shows_the_config_that_chooses_and_refuses_strict(check):
    errors, warnings = check("eks")
    assert not errors and "'topology.platform.nodes[0]' worker-1" in warnings["topology.platform"]
    assert "Pending" in check("eks", topology={"enforcement": "strict"})[0]["topology.enforcement"]
    assert check("eks", topology={"enforcement": "strict", "platform": {"nodes": ["worker-1"]}}) == ({}, {})


def test_sampling_warns_on_a_large_cluster(check):
    nodes = [*SHAPES["kubeadm"], *(node(f"n{number}") for number in range(95))]
    assert "only a sample" in check(nodes)[1]["topology.enforcement"]
    assert "topology.enforcement" not in check(nodes, topology={"enforcement": "strict"})[1]


def test_a_chosen_node_that_has_left_is_no_error_and_changes_no_rule(check, cluster):
    topology = {"platform": {"nodes": ["cp-1", "worker-1"]}}
    check(topology=topology)
    installed = plan(cluster, topology=topology).policy
    cluster.apply(published.PATH, installed.published().config_map())
    cluster.delete("/api/v1/nodes/worker-1")
    later = plan(cluster, topology=topology)
    assert later.policy == installed and installed.layout.platform_outside_control_plane
    assert [problem.found for problem in later.warnings] == ['"worker-1" has left']
    assert not plan(
        cluster, topology={"platform": {"nodes": ["cp-1"]}}
    ).policy.layout.platform_outside_control_plane


def test_no_nodes_is_an_error(check):
    with pytest.raises(ClusterError, match="has no nodes"):
        check([])


def test_labelling_never_creates_a_node_that_has_left(check, cluster, monkeypatch):
    check()
    policy = plan(cluster).policy
    listed = labelling.discover(cluster)
    cluster.delete("/api/v1/nodes/worker-1")
    monkeypatch.setattr(labelling, "discover", lambda _: listed)
    labelling.apply(cluster, policy.published(), policy.node_marks(), "both")
    labelled = cluster.items("/api/v1/nodes", labels="workload-class")
    assert len(list(labelled)) == 5 and not cluster.find("/api/v1/nodes/worker-1")


def test_missing_rights_are_named(check, sandbox):
    check()
    config = json.loads(sandbox.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "nobody"
    with Cluster(Target(json.dumps(config))) as limited:
        errors, _ = findings(limited)
    assert "patch nodes" in errors["cluster"] and "cluster-admin" in errors["cluster"]


def test_an_unreachable_cluster_or_unknown_context_gets_the_cause(cluster, sandbox):
    with pytest.raises(ClusterError, match=r"No cluster is named.*nowhere"):
        Cluster(Target(str(sandbox.kubeconfig), "nowhere"))
    config = json.loads(sandbox.kubeconfig.read_text())
    with socket.socket() as ours:  # bound and not listening, so it refuses
        ours.bind(("127.0.0.1", 0))
        config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{ours.getsockname()[1]}"
        with (
            Cluster(Target(json.dumps(config))) as gone,
            pytest.raises(ClusterError, match=r"unreachable.*refused"),
        ):
            plan(gone)


def test_another_stacks_install_and_a_missing_borrowed_service_are_errors(check, cluster):
    installation.Record("production").write(cluster)
    errors, _ = check(kserve={"install": False})
    assert "the stack production" in errors["cluster"] and "has no CRD" in errors["kserve.install"]


def test_only_an_unused_metallb_of_our_own_can_be_turned_off(check, cluster):
    installation.Record("dev", ("metallb", "cert_manager")).write(cluster)
    errors, warnings = check(metallb={"install": False}, cert_manager={"install": False})
    assert errors.keys() == {"cert_manager.install"} and "uninstall" in warnings["metallb.install"]


def test_helm_records_are_cleared_only_if_pending_or_unknown_to_the_state(check, cluster):
    check()
    cluster.create("/api/v1/namespaces", {"metadata": {"name": "kserve"}})
    records = {
        "a1": ("kserve", "deployed"),
        "a2": ("kserve", "pending-upgrade"),
        "b1": ("llmisvc", "deployed"),
        "c1": ("kserve-crd", "deployed"),
    }
    for name, (release, status) in records.items():
        labels = {"owner": "helm", "name": release, "status": status}
        cluster.create("/api/v1/namespaces/kserve/secrets", {"metadata": {"name": name, "labels": labels}})
    assert "did not install" in findings(cluster)[0]["kserve.install"]
    begun = ("kserve", "kserve/kserve", "kserve/llmisvc", "kserve/kserve-crd")
    installation.Record("dev", begun, finished=("kserve/kserve",)).write(cluster)
    assert {path[-2:] for path in plan(cluster, in_state={"kserve/kserve-crd"}).clear} == {"a2", "b1"}
    unsure = plan(cluster, in_state=None)
    assert [path[-2:] for path in unsure.clear] == ["a2"]
    assert "delete secret -l owner=helm,name=llmisvc" in str(unsure.warnings)
    cluster.delete("/api/v1/namespaces/kserve/secrets")


def test_a_certificate_must_match_its_key_and_cover_both_hosts(check):
    def pair(*hosts):
        key, name, now = ec.generate_private_key(ec.SECP256R1()), x509.Name([]), datetime.now(UTC)
        builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
        signed = builder.add_extension(x509.SubjectAlternativeName(map(x509.DNSName, hosts)), True).sign(
            key, hashes.SHA256()
        )
        private = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        return {
            "certificate": signed.public_bytes(serialization.Encoding.PEM).decode(),
            "key": private.decode(),
        }

    good = pair("ai.example.com", "*.ai.example.com")
    assert check(tls=good) == ({}, {})
    errors, _ = check(tls={**pair("ai.example.com"), "key": good["key"]})
    assert "not auth.ai.example.com" in errors["tls.certificate"] and "tls.key" in errors
