"""One stack through kills, drift, a lost database and a lost state. The tests share its install and run in order.

NODE_TOPOLOGY_KILLS sets how many seeded kill points are tried.
"""

import json
import os
import random
import re
import shlex
from dataclasses import replace

import pytest

from node_topology import drift
from node_topology.errors import ProblemsError
from node_topology.kube import kinds
from node_topology.kube.objects import digest
from node_topology.plan import make_plan
from node_topology.preflight.data import BY_HAND_ANNOTATION
from node_topology.preflight.facts import Stack
from node_topology.records import installation, inventory
from node_topology.settings import load
from tests.reference import BASE, INFERENCE_TERMS, PLATFORM_TERMS, QWEN, REQUIRED, SMOL
from tests.stack.project import GUARD, contents

pytestmark = [pytest.mark.sandbox, pytest.mark.slow]

CONFIG = {**BASE, "keycloak": {"admin_console": False}, "gateways": {"model_hosts": False}}
STRICT = {**CONFIG, "topology": {"enforcement": "strict"}}
UNPROTECTED = {**CONFIG, "postgresql": {"protect": False}}
EXTRA = {**SMOL, "name": "extra"}
EXTRA_PATH = kinds.INFERENCE_SERVICE.path("inference-services", "extra")
WEBHOOK = kinds.DEPLOYMENT.path("cert-manager", "cert-manager-webhook")
KSERVE = kinds.DEPLOYMENT.path("kserve", "kserve-controller-manager")
OPERATOR = kinds.DEPLOYMENT.path("envoy-ai-gateway-system", "ai-gateway-controller")
PASSWORDS = ("client_secret", "keycloak_admin_password", "database_password")


@pytest.fixture(scope="module")
def project(new_project):
    return new_project()


def assert_placed_softly(project):
    pods = {pod["metadata"]["name"]: pod for pod in project.pods()}
    wanted = {"platform": PLATFORM_TERMS, "inference": INFERENCE_TERMS}
    assert [name for name, pod in pods.items() if pod["terms"] != wanted[pod["identity"].node_class]] == []
    assert len(pods) == 16, " ".join(pods)


def passwords(project):
    outputs = project.outputs("--show-secrets")
    return [outputs[name] for name in PASSWORDS]


def forget(project, *names):
    """As if the kill had come between the cluster's write and the state's."""
    state = json.loads(project.pulumi("stack", "export").stdout)
    resources = state["deployment"]["resources"]
    gone = {one["urn"] for one in resources if one["urn"].endswith(names)}
    for one in resources:
        one["dependencies"] = [urn for urn in one.get("dependencies", ()) if urn not in gone]
    state["deployment"]["resources"] = [one for one in resources if one["urn"] not in gone]
    project.pulumi("stack", "import", input=json.dumps(state))


def refresh_as_told(project, text):
    """Pulumi can neither upgrade nor uninstall a release that Helm does not have."""
    project.pulumi(*shlex.split(re.search("`pulumi (refresh .*?)`", text)[1]))


def test_a_killed_first_install_leaves_nothing_of_the_config_that_it_had(project, eventually):
    assert project.faults() == []
    project.killed_up({**STRICT, "models": [QWEN, SMOL, EXTRA]}, lambda _: project.cluster.find(EXTRA_PATH))
    forget(project, "::extra-server", "::metallb-release")
    assert ("orphaned", "InferenceService", "extra") in project.faults()

    done = project.up(CONFIG)
    assert "inference-services/extra: `pulumi up` deletes it" in done.text
    assert not project.cluster.find(EXTRA_PATH)
    eventually(
        lambda: not project.pods("extra")
    )  # the garbage collector deletes it, some time after its owner
    assert_placed_softly(project)
    assert project.faults() == []


@pytest.mark.parametrize("seed", range(int(os.environ.get("NODE_TOPOLOGY_KILLS", 1))))
def test_a_killed_change_to_strict_can_be_reverted(project, seed):
    steps = random.Random(seed).randint(2, 16)

    def late_enough(begun):
        required = REQUIRED in json.dumps(list(project.cluster.items(kinds.DEPLOYMENT.path("cert-manager"))))
        return len(begun) >= steps and (required or seed % 2)

    lasting = project.lasting()
    project.killed_up(STRICT, late_enough)
    assert ("changed", "ConfigMap", "node-topology-install") in project.faults()
    project.up(CONFIG)
    assert_placed_softly(project)
    assert project.faults() == [] and project.lasting() == lasting


def test_drift_is_named_by_status_and_preview_and_put_back_by_up(project):
    cluster, lasting = project.cluster, project.lasting()
    model_pods = {pod["metadata"]["uid"] for pod in project.pods("qwen")}
    smol = kinds.INFERENCE_SERVICE.path("inference-services", "smol")
    owner = kinds.SECRET.path("postgresql", "keycloak-db-owner")
    password = cluster.get(owner)["data"]
    for path in (drift.TOKEN_RULE.key, WEBHOOK, smol, owner):
        cluster.delete(path)
    project.sandbox.run("helm", "uninstall", "eg", "--namespace=envoy-gateway-system")
    by_hand = {"affinity": None, "nodeSelector": {"kubernetes.io/hostname": "worker-1"}}
    for path in (KSERVE, drift.KEYCLOAK.key):
        cluster.patch(f"{path}?fieldManager=somebody", {"spec": {"template": {"spec": by_hand}}})
    cluster.patch(OPERATOR, {"spec": {"replicas": 0}})

    status = project.sandbox.run("node-topology", "status", "--output=json", check=False)
    faults = json.loads(status.stdout)["faults"]
    assert status.returncode == 1 and faults[0]["detail"].startswith("The gateway is open")
    assert {(one["fault"], one["kind"], one["name"], one["component"]) for one in faults} >= {
        ("missing", "SecurityPolicy", "ai-gateway-token", "envoy_ai_gateway"),
        ("missing", "Deployment", "cert-manager-webhook", "cert_manager"),
        ("missing", "InferenceService", "smol", "smol"),
        ("missing", "Secret", "keycloak-db-owner", "postgresql"),
        ("missing", "HelmRelease", "eg", "envoy_gateway"),
        ("changed", "Deployment", "kserve-controller-manager", "kserve"),
        ("changed", "StatefulSet", "keycloak", "keycloak"),
        ("changed", "Deployment", "ai-gateway-controller", "envoy_ai_gateway"),
    }

    # The same run changes one of the objects that are gone.
    project.configure({**CONFIG, "models": [QWEN, {**SMOL, "args": ["--seed=1"]}]})
    refusal = project.refused("preview")
    assert "envoy-gateway-system/eg, but Helm has no such release" in refusal
    refresh_as_told(project, refusal)
    preview = project.pulumi("preview").text
    assert all(
        f"{one['name']}: {one['detail']}" in preview
        for one in faults
        if one["fault"] in ("missing", "changed") and one["component"] != "envoy_gateway"
    )
    assert not cluster.find(drift.TOKEN_RULE.key)
    project.up()
    assert project.faults() == []
    assert_placed_softly(project)
    assert not [
        pod for pod in project.pods() if "kubernetes.io/hostname" in pod["spec"].get("nodeSelector", {})
    ]
    assert cluster.get(owner)["data"] == password and project.lasting() == lasting
    assert {pod["metadata"]["uid"] for pod in project.pods("qwen")} == model_pods
    assert project.planned() == {}


def test_a_loosened_token_rule_is_seen_also_with_no_inventory(project):
    cluster, rule = project.cluster, drift.TOKEN_RULE.key
    spec = cluster.get(rule)["spec"]
    cluster.patch(rule, {"spec": {"jwt": {"optional": True}}})
    assert project.faults() == [("changed", "SecurityPolicy", "ai-gateway-token")]

    cluster.delete(inventory.PATH)
    cluster.delete(WEBHOOK)
    assert project.faults() == [
        ("changed", "SecurityPolicy", "ai-gateway-token"),
        ("missing", "Deployment", "cert-manager-webhook"),
    ]
    route = kinds.AI_ROUTE.path("llm-services", "qwen.by-name")
    cluster.patch(route, {"metadata": {"annotations": {"pulumi.com/patchForce": None}}})
    project.up()
    assert cluster.get(rule)["spec"] == spec and cluster.find(WEBHOOK) and project.faults() == []
    # A wait ends only on the object that has its mark.
    notes = cluster.get(route)["metadata"]["annotations"]
    assert json.loads(notes["pulumi.com/waitFor"]) == [
        "condition=Accepted",
        f"jsonpath={{.metadata.annotations['node-topology/repair']}}={notes['node-topology/repair']}",
    ]
    assert project.planned() == {}


def test_a_lost_database_stops_up_until_an_empty_start_is_chosen(project, eventually):
    cluster, before = project.cluster, passwords(project)
    (keycloak,) = project.pods("keycloak")
    cluster.delete(kinds.NAMESPACE.path(name="postgresql"))
    eventually(lambda: not cluster.find(drift.DATABASE.key))
    assert project.faults()[0] == ("missing", "Cluster", "keycloak-db")
    text = project.refused("up", "--yes", "--skip-preview")
    assert "has lost its volumes" in text and "docs/recovery.md" in text
    word = text.partition("postgresql.start_empty ")[2].partition("`")[0]

    project.up({**CONFIG, "postgresql": {"start_empty": word}})
    assert project.faults() == [] and passwords(project) == before and len(project.pods("postgresql")) == 1
    (restarted,) = project.pods("keycloak")  # so that it imports its realm again
    assert restarted["metadata"]["uid"] != keycloak["metadata"]["uid"]


def test_a_change_that_would_do_nothing_or_harm_is_refused(project, monkeypatch):
    monkeypatch.setenv("PATH", project.sandbox.env()["PATH"])
    cluster, secret = project.cluster, kinds.SECRET.path("keycloak", "keycloak-credentials")

    def plan(**config):
        return make_plan(load({**CONFIG, **config}), cluster, Stack("dev", lambda: None))

    cluster.create(
        kinds.STORAGE_CLASS.path(), {"metadata": {"name": "fast"}, "provisioner": "example.com/fast"}
    )
    assert plan(postgresql={"storage_class": "standard"})
    with pytest.raises(ProblemsError, match="are of the class standard and cannot move"):
        plan(postgresql={"storage_class": "fast"})

    assert plan(keycloak={"client_secret": "a-secret-of-my-own"}).stored.clients_follow
    assert not plan().stored.clients_follow
    by_hand = {"changed_by_hand": True, "realm": "another"}
    assert plan(keycloak=by_hand).stored.changed_by_hand
    cluster.patch(secret, {"metadata": {"annotations": {BY_HAND_ANNOTATION: "true"}}})  # as that `up` would
    with pytest.raises(ProblemsError, match="is still on from an earlier change"):
        plan(keycloak=by_hand)
    assert (
        plan(keycloak={"changed_by_hand": True}).stored.changed_by_hand and not plan().stored.changed_by_hand
    )
    cluster.patch(secret, {"metadata": {"annotations": {BY_HAND_ANNOTATION: None}}})

    stored = inventory.Inventory.read(cluster)
    replace(stored, database=("an-earlier-volume",)).write(cluster)
    with pytest.raises(ProblemsError, match="has other volumes than at the last `up`"):
        plan(postgresql={"start_empty": f"lost-{digest(stored.database)[:8]}"})
    stored.write(cluster)


def test_a_lost_state_is_refused_and_then_adopts_the_install(project):
    before, lasting = passwords(project), project.lasting()
    pods = {pod["metadata"]["uid"] for pod in project.pods()}
    project.pulumi("stack", "rm", "dev", "--force", "--yes")
    project.pulumi("stack", "init", "dev")
    project.configure(UNPROTECTED)
    written = contents(project.cluster)
    assert "NODE_TOPOLOGY_ADOPT=dev pulumi up" in project.refused("up", "--yes", "--skip-preview")
    assert contents(project.cluster) == written

    project.up(NODE_TOPOLOGY_ADOPT="dev")
    assert passwords(project) == before and project.lasting() == lasting
    assert {pod["metadata"]["uid"] for pod in project.pods()} == pods
    assert project.faults() == [] and project.planned() == {}


def test_a_model_that_cannot_start_fails_up_early_and_holds_nothing_back(project):
    cluster = project.cluster
    (pod,) = project.pods("qwen")
    path = kinds.POD.path("llm-services", pod["metadata"]["name"])
    state = {"waiting": {"reason": "InvalidImageName", "message": "bad reference"}}
    broken = [{**pod["status"]["containerStatuses"][0], "ready": False, "started": False, "state": state}]
    unready = {"conditions": [{"type": "Ready", "status": "False"}], "containerStatuses": broken}
    cluster.patch(f"{path}/status", {"status": unready})

    project.configure({**UNPROTECTED, "models": [QWEN, EXTRA]})
    text = project.refused("up", "--yes", "--skip-preview")
    assert "Gave up on the model qwen" in text and "InvalidImageName: bad reference" in text
    assert len(project.pods("extra")) == 1
    assert len(project.pods("smol")) == 1  # it has left the config, and serves until an `up` succeeds


def test_destroy_finishes_with_a_controller_and_a_release_gone_and_a_model_unknown(project):
    forget(project, "::extra-server", GUARD)
    project.cluster.delete(KSERVE)
    project.sandbox.run("helm", "uninstall", "metallb", "--namespace=metallb-system")
    # A killed first `up` has neither the last step nor a finished record.
    project.cluster.patch(installation.PATH, {"data": {"finished": ""}})
    refresh_as_told(project, project.refused("destroy", "--yes", "--skip-preview"))
    project.pulumi("destroy", "--yes", "--skip-preview")
    namespaces = {one["metadata"]["name"] for one in project.cluster.items(kinds.NAMESPACE.path())}
    assert namespaces == {"default", "kube-system", "kube-public", "kube-node-lease"}
    assert not project.cluster.find(inventory.PATH) and project.faults() == []
