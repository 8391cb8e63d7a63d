"""Rehearsals of a cluster that a sandbox plays, as an account that may only read, and not Secrets."""

import json
import sys

import pytest

from benchmarks import rehearse_accuracy
from node_topology import project
from node_topology.audit import Snapshot, audit
from node_topology.kube import kinds
from node_topology.kube.cluster import Target
from node_topology.rehearse.live import ReadOnlyCluster
from node_topology.sandbox import charts, shapes
from node_topology.sandbox.standins.kubelet import HOLD_ANNOTATION

pytestmark = [pytest.mark.sandbox, pytest.mark.slow]
MODEL = {"name": "qwen", "kind": "InferenceService", "model": "a/b", "cpu": 8}
SLOTS = 320
KINDS = [kind for kind in vars(kinds).values() if isinstance(kind, kinds.Kind)]
CORE = [kind.plural for kind in KINDS if not kind.group and kind != kinds.SECRET]
GROUPS = sorted({kind.group for kind in KINDS if kind.group})


class Installed:
    def __init__(self, sandbox, folder):
        self.sandbox, self.folder, self.kubeconfig = sandbox, folder / "project", folder / "reader"
        config = {"metallb": {"addresses": ["192.0.2.240/29"]}, "cert_manager": {"install": False}}
        project.create(self.folder, {**config, "models": [MODEL]})
        theirs = [
            "cert-manager",
            charts.stand_ins() / "cert-manager",
            "--set=crds.enabled=true",
            "--no-hooks",
        ]
        sandbox.run("helm", "install", *theirs, "--namespace=security", "--create-namespace")
        self.pulumi("stack", "init", "dev")
        self.pulumi("config", "set", "--secret", "--path", "models[0].hf_token", "hunter2")
        self.pulumi("up", "--yes", "--skip-preview")
        self._add_other_pods()
        self._make_reader()

    def pulumi(self, *words):
        return self.sandbox.run("pulumi", *words, cwd=self.folder)

    def rehearse(self, *flags):
        command = [sys.executable, "-m", "node_topology", "rehearse", *flags]
        before = self._files()
        result = self.sandbox.run(
            *command, cwd=self.folder, env={"KUBECONFIG": str(self.kubeconfig)}, check=False
        )
        assert self._files() == before
        assert "Traceback" not in result.stderr and "hunter2" not in result.stdout + result.stderr
        return result

    def pods(self):
        with self.sandbox.cluster() as cluster:
            return {pod.name: pod for pod in audit(Snapshot.from_cluster(cluster)).pods}

    def _files(self):
        paths = [*self.folder.rglob("*"), *(self.sandbox.directory / "state").rglob("*")]
        return {path: path.read_bytes() for path in paths if path.is_file()}

    def _add_other_pods(self):
        """One pod that a drain of the control plane moves, and enough others to be merged, which fill worker-1."""
        owner = {"apiVersion": "v1", "kind": "Namespace", "name": "default", "controller": True}
        with self.sandbox.cluster() as cluster:
            owner["uid"] = cluster.get("/api/v1/namespaces/default")["metadata"]["uid"]
            taken = len(list(cluster.items("/api/v1/pods", fields="spec.nodeName=worker-1")))
            for number, node in enumerate(["cp-1", *["worker-1"] * (SLOTS - taken)]):
                metadata = {
                    "name": f"web-{number}",
                    "ownerReferences": [owner],
                    "annotations": {HOLD_ANNOTATION: "true"},
                }
                spec = {"nodeName": node, "containers": [{"name": "a", "image": "a"}]}
                cluster.create("/api/v1/namespaces/default/pods", {"metadata": metadata, "spec": spec})

    def _make_reader(self):
        rules = [
            {"apiGroups": groups, "resources": resources, "verbs": ["get", "list"]}
            for groups, resources in (([""], CORE), (GROUPS, ["*"]))
        ]
        with self.sandbox.cluster() as cluster:
            cluster.create(
                "/apis/rbac.authorization.k8s.io/v1/clusterroles",
                {"metadata": {"name": "reader"}, "rules": rules},
            )
        self.sandbox.run(
            "kubectl", "create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=reader"
        )
        config = json.loads(self.sandbox.kubeconfig.read_text())
        config["users"][0]["user"]["as"] = "reader"
        self.kubeconfig.write_text(json.dumps(config))


@pytest.fixture(scope="module")
def real(start_module_sandbox, tmp_path_factory):
    nodes = [
        shapes.SHAPES["kubeadm"][0],
        shapes.node("worker-1", cpu=256, pods=SLOTS),
        shapes.node("worker-2"),
        shapes.node("worker-3"),
    ]
    sandbox = start_module_sandbox(nodes=nodes, charts=charts.stand_ins())
    return Installed(sandbox, tmp_path_factory.mktemp("real"))


def test_an_edit_and_a_set_restart_only_what_they_touch_and_a_wait_is_reported(real):
    before = real.pods()
    real.pulumi("config", "set", "--path", "models[0].cpu", "12")  # beside a secret, and not yet applied
    apart = "topology.overrides.keycloak.pod_anti_affinity.required[0].topology_key=host"
    try:
        result = real.rehearse("--set", "keycloak.replicas=5", "--set", apart, "--output=json")
    finally:
        real.pulumi("config", "set", "--path", "models[0].cpu", "8")
    found = json.loads(result.stdout or pytest.fail(result.stderr))
    assert (result.returncode, found["up"]) == (1, "waits")
    assert {change["component"] for change in found["changes"]} == {"qwen", "keycloak"}
    [model] = [change for change in found["changes"] if change["component"] == "qwen"]
    assert (model["action"], model["from"]) == ("restart", before[model["name"]].node)
    assert {pod["component"] for pod in found["pods"] if not pod["node"]} == {"keycloak"}
    untouched = {
        pod["name"]: pod["node"] for pod in found["pods"] if pod["component"] not in ("qwen", "keycloak")
    }
    assert untouched == {
        n: pod.node for n, pod in before.items() if pod.component not in ("qwen", "keycloak")
    }


def test_the_loss_of_the_only_platform_node_spills_its_pods_and_strands_the_database(real):
    result = real.rehearse("--drain", "cp-1")
    assert result.returncode == 1, result.stderr
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert "restart postgresql postgresql/keycloak-db-1 cp-1 (Pending)" in lines
    assert any(line.startswith("restart keycloak keycloak/keycloak-0 cp-1 worker-") for line in lines)
    assert any(line.startswith("restart - default/web-0 cp-1 worker-") for line in lines)
    assert not any(line.endswith("cp-1 worker-1") for line in lines), "it has no room for another pod"
    assert not any(line.startswith("restart qwen") for line in lines)
    assert "1 pod would stay Pending" in lines[0]
    stranded = lines.index("postgresql/keycloak-db-1 (Pending, node-unavailable)")
    assert stranded < lines.index("CHANGE COMPONENT POD FROM TO"), "problems come before the tables"
    assert max(map(len, result.stdout.splitlines())) <= 120


def test_a_refusal_is_an_answer_and_needs_no_copy(real):
    result = real.rehearse("--set", "models[0].cpu=500", "--output=json")
    found = json.loads(result.stdout)
    assert (result.returncode, found["up"], found["changes"]) == (1, "refused", [])
    assert any(each["key"].startswith("models[0]") and not each["warning"] for each in found["problems"])
    assert "Copying" not in result.stderr


def test_an_unknown_node_gets_the_nearest(real):
    result = real.rehearse("--drain", "wroker-1")
    assert (result.returncode, "Did you mean worker-1?" in result.stderr) == (2, True)


def test_the_client_neither_writes_nor_reads_secrets_whatever_its_rights(real):
    kubectl = str(real.sandbox.directory / "bin" / "kubectl")
    with ReadOnlyCluster(Target(str(real.sandbox.kubeconfig)), kubectl=kubectl) as cluster:
        assert not list(cluster.items("/api/v1/secrets"))
        with pytest.raises(RuntimeError, match="must not PATCH"):
            cluster.patch("/api/v1/nodes/cp-1", {})


def test_a_first_install_on_a_random_cluster_is_foretold():
    result = rehearse_accuracy.try_seed(0)
    assert (result.foretold_up, result.real_up, result.misses) == ("finishes", "finishes", [])
