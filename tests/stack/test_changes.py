"""Pulumi's options mean what Pulumi says they mean. The tests share one install, and run in order."""

import json

import pytest

from node_topology import drift
from node_topology.kube import kinds
from node_topology.kube.objects import is_ready
from node_topology.records import inventory
from node_topology.sandbox.shapes import SHAPES, node
from node_topology.sandbox.standins.kubelet import HOLD_ANNOTATION
from tests.reference import BASE, QWEN, SMOL
from tests.stack.judge import Judge
from tests.stack.project import contents

pytestmark = [pytest.mark.sandbox, pytest.mark.slow]

NODES = [*SHAPES["kubeadm"], node("gpu", devices={"nvidia.com/gpu": 1})]
CONFIG = {
    **BASE,
    "keycloak": {"admin_console": False},
    "gateways": {"model_hosts": False},
    "postgresql": {"protect": False},
}
PAIR, ON_GPU = {**QWEN, "replicas": 2}, {**SMOL, "gpus": 1}
SMOL_PATH = kinds.INFERENCE_SERVICE.path("inference-services", "smol")
QWEN_PATH = kinds.LLM_SERVICE.path("llm-services", "qwen")
QWEN_URN = "urn:pulumi:dev::node-topology::node-topology:index:LLMInferenceService::qwen"
FAILING = """
import pulumi
from components import run

def transform(args):
    if args.name == "kserve":
        raise pulumi.RunError("no KServe")

pulumi.runtime.register_stack_transformation(transform)
run()
"""
OWN = """
from importlib import metadata

import pulumi
import pulumi_kubernetes as k8s
from components import InferenceService, ModelArgs, run
from node_topology.settings import Model

def transform(args):
    opts, props = args.opts, args.props
    if args.name == "ai-gateway-token":
        props = {**props, "spec": {**props["spec"], "cors": {"allowOrigins": ["https://app.example.com"]}}}
    if args.name == "keycloak-server":
        version = pulumi.InvokeOptions(version=metadata.version("pulumi-kubernetes"))
        pulumi.runtime.invoke("kubernetes:yaml:decode", {"text": "kind: Pod"}, version)
        opts = opts.merge(pulumi.ResourceOptions(ignore_changes=["spec.replicas"]))
    if args.name == "qwen-description":
        opts = opts.merge(pulumi.ResourceOptions(retain_on_delete=True))
    return pulumi.ResourceTransformationResult(props, opts)

def extend(platform):
    model = Model(name="smol", kind="InferenceService", model="HuggingFaceTB/SmolLM2-360M-Instruct", gpus=1)
    parts = {"policy": platform.policy, "kserve": platform.kserve, "gateway": platform.model_gateway}
    args = ModelArgs(model=model, stop_first=True, **parts)
    InferenceService("smol", args, platform.options())
    rule = {"backendRefs": [{"name": "smol"}]}
    k8s.apiextensions.CustomResource(
        "mine",
        api_version="aigateway.envoyproxy.io/v1beta1",
        kind="AIGatewayRoute",
        metadata={"name": "mine", "namespace": "inference-services"},
        spec={"parentRefs": [platform.model_gateway.reference], "rules": [rule]},
        opts=platform.options(),
    )

pulumi.runtime.register_stack_transformation(transform)
run(extend)
"""


@pytest.fixture(scope="module")
def project(new_project):
    made = new_project(nodes=NODES)
    made.judge = Judge(made)
    made.up({**CONFIG, "models": [PAIR, ON_GPU]})
    return made


def uid(project, path):
    return project.cluster.get(path)["metadata"]["uid"]


def seeded(model, seed):
    return {**model, "args": [f"--seed={seed}"]}


def last_arguments(project, name):
    return {pod["spec"]["containers"][0]["args"][-1] for pod in project.pods(name)}


def test_a_targeted_up_changes_and_waits_for_its_target_alone(project):
    before = uid(project, SMOL_PATH), last_arguments(project, "smol")
    target = f"--target={QWEN_URN.replace('::qwen', '$**::qwen-server')}"
    for seed, others in ((1, [seeded(ON_GPU, 1)]), (2, [])):
        project.configure({**CONFIG, "models": [seeded(PAIR, seed), *others]})
        if not others and "3.125." in project.pulumi("version").stdout:
            assert "registered twice" in project.refused("preview", target)  # that engine's bug 17243
            continue
        with project.judge.previewed(target):
            project.pulumi("up", "--yes", "--skip-preview", target)
        assert last_arguments(project, "qwen") == {f"--seed={seed}"}
    project.configure({**CONFIG, "models": [PAIR]})
    project.pulumi("up", "--yes", "--skip-preview", "--target", QWEN_URN, "--target-dependents")
    assert (uid(project, SMOL_PATH), last_arguments(project, "smol")) == before
    assert not last_arguments(project, "qwen") & {"--seed=1", "--seed=2"}


def test_a_renamed_model_gives_up_its_room_but_not_its_objects_and_a_revert_brings_it_back(project):
    before, cluster = uid(project, SMOL_PATH), project.cluster
    renamed = {**CONFIG, "models": [PAIR, {**ON_GPU, "name": "next", "served_name": "smol"}]}
    project.configure(renamed)
    with project.judge.previewed() as preview:
        assert "the pods of smol will be stopped first" in preview["said"]
        assert "InferenceService inference-services/smol: `pulumi up` stops its pods" in preview["said"]
        project.killed_up(renamed, lambda begun: "next-route" in begun)
    assert uid(project, SMOL_PATH) == before

    project.configure({**CONFIG, "models": [PAIR, ON_GPU]})
    with project.judge.previewed():
        project.up()
    assert uid(project, SMOL_PATH) == before and [is_ready(pod) for pod in project.pods("smol")] == [True]
    assert not cluster.find(kinds.INFERENCE_SERVICE.path("inference-services", "next"))
    assert project.faults() == []


def test_any_field_that_the_stack_set_is_named_and_put_back(project):
    cluster, secret = project.cluster, kinds.SECRET.path("keycloak", "keycloak-credentials")
    webhook = kinds.DEPLOYMENT.path("cert-manager", "cert-manager-webhook")
    paths = (QWEN_PATH, drift.KEYCLOAK.key, webhook)
    before = [cluster.get(path)["spec"] for path in paths], cluster.get(secret)["data"]
    cluster.patch(QWEN_PATH, {"spec": {"replicas": 1}})
    cluster.patch(secret, {"data": {"client_secret": "b3RoZXI="}})
    for what, namespace in (
        ("statefulset/keycloak", "keycloak"),
        ("deployment/cert-manager-webhook", "cert-manager"),
    ):
        project.sandbox.run(
            "kubectl", "set", "image", what, "*=example.com/other:1", f"--namespace={namespace}"
        )
    details = {one.name: one.detail for one in drift.faults(cluster)}
    assert details.keys() == {"qwen", "keycloak", "keycloak-credentials", "cert-manager-webhook"}
    assert "spec.replicas" in details["qwen"] and "containers[keycloak].image" in details["keycloak"]

    text = project.up().text
    assert all(detail in text for detail in details.values())
    assert ([cluster.get(path)["spec"] for path in paths], cluster.get(secret)["data"]) == before
    assert project.faults() == []


def test_what_was_degraded_before_is_a_warning(project):
    cluster, (pod, _) = project.cluster, project.pods("qwen")
    path = kinds.POD.path("llm-services", pod["metadata"]["name"])
    cluster.patch(path, {"metadata": {"annotations": {HOLD_ANNOTATION: "true"}}})
    cluster.patch(f"{path}/status", {"status": {"conditions": [{"type": "Ready", "status": "False"}]}})
    project.old_state = project.pulumi("stack", "export").stdout
    done = project.up({**CONFIG, "models": [PAIR, ON_GPU], "clients": [{"name": "search"}]})
    assert "Already before this `up`, the model qwen was degraded" in done.text
    cluster.delete(path)


def test_a_state_that_is_older_than_the_cluster_or_a_newer_record_stops_the_run(project):
    written = contents(project.cluster)
    project.pulumi("stack", "import", input=project.old_state)
    text = project.refused("up", "--yes", "--skip-preview")
    assert "is older than the cluster" in text and "NODE_TOPOLOGY_ADOPT=dev pulumi up" in text
    assert contents(project.cluster) == written

    project.up({**CONFIG, "models": [PAIR, ON_GPU]}, NODE_TOPOLOGY_ADOPT="dev")
    assert "search" not in json.dumps(project.cluster.get(drift.TOKEN_RULE.key)["spec"])
    assert project.faults() == []

    config_map = project.cluster.get(inventory.PATH)
    project.cluster.patch(inventory.PATH, {"data": {"version": "4"}})
    assert "Upgrade pulumi-node-topology" in project.refused("preview")
    project.cluster.patch(inventory.PATH, {"data": config_map["data"]})


def test_a_model_moves_into_the_program_and_transformations_are_no_drift(project):
    cluster, before = project.cluster, uid(project, SMOL_PATH)
    (project.directory / "__main__.py").write_text(OWN)
    project.configure({**CONFIG, "models": [PAIR]})
    with project.judge.previewed():
        steps = project.up().steps
    assert not [name for name, ops in steps.items() if {"delete", "replace"} & set(ops)]
    assert uid(project, SMOL_PATH) == before and "cors" in cluster.get(drift.TOKEN_RULE.key)["spec"]
    assert project.faults() == []

    cluster.patch(drift.KEYCLOAK.key, {"spec": {"replicas": 2}})
    assert "keycloak-server" not in project.up().steps
    assert cluster.get(drift.KEYCLOAK.key)["spec"]["replicas"] == 2 and project.faults() == []


def test_destroy_deletes_a_users_resources_before_their_controller_and_leaves_what_is_retained(project):
    project.pulumi("destroy", "--yes", "--skip-preview")
    assert not list(project.cluster.items(kinds.AI_ROUTE.path(), missing_ok=True))
    assert project.cluster.find(
        "/apis/gateway.envoyproxy.io/v1alpha1/namespaces/llm-services/httproutefilters/qwen"
    )


def test_a_program_that_fails_half_way_says_why_and_writes_nothing(project):
    (project.directory / "__main__.py").write_text(FAILING)
    written = contents(project.cluster)
    assert "no KServe" in project.refused("up", "--yes", "--skip-preview")
    assert contents(project.cluster) == written
