"""`pulumi up` finishes on the real operators, and they accept all that it made."""

import re
from ipaddress import ip_address

import pytest

from node_topology import names
from node_topology.kube.cluster import ApiError
from node_topology.kube.kinds import ADDRESS_POOL, POD

from ..harness import disposable, metrics, workloads
from ..harness.waiting import eventually
from . import scenario

GATEWAY_API = "gateway.networking.k8s.io/v1"
ENVOY_API = "gateway.envoyproxy.io/v1alpha1"
AI_API = "aigateway.envoyproxy.io/v1beta1"

# The conditions that every object of a kind must have: at the top, or for each parent or ancestor.
VERDICTS = [
    ("cert-manager.io/v1", "clusterissuers", ["Ready"]),
    ("cert-manager.io/v1", "certificates", ["Ready"]),
    ("postgresql.cnpg.io/v1", "clusters", ["Ready"]),
    (GATEWAY_API, "gatewayclasses", ["Accepted"]),
    (GATEWAY_API, "gateways", ["Accepted", "Programmed"]),
    (GATEWAY_API, "httproutes", ["Accepted", "ResolvedRefs"]),
    (ENVOY_API, "securitypolicies", ["Accepted"]),
    (ENVOY_API, "clienttrafficpolicies", ["Accepted"]),
    (ENVOY_API, "backendtrafficpolicies", ["Accepted"]),
    (ENVOY_API, "envoypatchpolicies", ["Accepted", "Programmed"]),
    (ENVOY_API, "backends", ["Accepted"]),
    (AI_API, "aigatewayroutes", ["Accepted"]),
    (AI_API, "aiservicebackends", ["Accepted"]),
    ("inference.networking.k8s.io/v1", "inferencepools", ["Accepted", "ResolvedRefs"]),
    ("leaderworkerset.x-k8s.io/v1", "leaderworkersets", ["Available"]),
    ("serving.kserve.io/v1beta1", "inferenceservices", ["Ready"]),
    ("serving.kserve.io/v1alpha2", "llminferenceservices", ["Ready"]),
]


def holding(verdict):
    return {each["type"] for each in verdict.get("conditions", ()) if each["status"] == "True"}


@pytest.mark.parametrize(("api", "plural", "wanted"), VERDICTS, ids=[entry[1] for entry in VERDICTS])
def test_the_real_operator_accepts_every_object(stack, api, plural, wanted):
    def check():
        items = stack.items(api, plural)
        assert items
        for item in items:
            status = item.get("status", {})
            for verdict in status.get("parents") or status.get("ancestors") or [status]:
                assert holding(verdict) >= set(wanted), (item["metadata"]["name"], verdict)

    eventually(check)


def test_listeners_have_their_certificates_and_routes(stack):
    for gateway in stack.items(GATEWAY_API, "gateways"):
        (listener,) = gateway["status"]["listeners"]
        assert holding(listener) >= {"Accepted", "Programmed", "ResolvedRefs"}
        assert listener["attachedRoutes"] > 0


def test_the_list_for_a_mirror_has_every_image_of_every_pod(stack):
    assert stack.unlisted_images() == set()


def test_no_container_crashed(stack):
    assert stack.crashes() == {}


def test_the_real_webhooks_admitted_what_was_created(stack):
    assert metrics.admitted(stack, "CREATE") >= {
        "webhook.cert-manager.io",
        "mcluster.cnpg.io",
        "vcluster.cnpg.io",
        "inferenceservice.kserve-webhook-server.defaulter",
        "inferenceservice.kserve-webhook-server.validator",
        "inferenceservice.kserve-webhook-server.pod-mutator",
        "llminferenceservice.kserve-webhook-server.v1alpha2.validator",
        "llminferenceserviceconfig.kserve-webhook-server.v1alpha2.validator",
        "vleaderworkerset.kb.io",
        "vpod.kb.io",
        "ai-gateway-controller.envoy-ai-gateway-system.svc.cluster.local",
    }
    assert metrics.refusals(stack) == []


@pytest.mark.parametrize(
    ("model", "variable"),
    [("chat", "HF_TOKEN"), ("plain", "HF_TOKEN"), ("direct", "AWS_SECRET_ACCESS_KEY")],
)
def test_each_download_gets_its_models_credentials(stack, model, variable):
    def check():
        pods = [pod for pod in stack.pods() if scenario.MODEL_PODS.get(workloads.name_of(pod)) == model]
        assert pods
        for pod in pods:
            (download,) = [c for c in pod["spec"]["initContainers"] if c["name"] == "storage-initializer"]
            assert variable in {each["name"] for each in download["env"]}, pod["metadata"]["name"]

    eventually(check, 30)


def test_only_the_speaker_and_models_with_workers_need_more_than_the_restricted_level(stack):
    refused = set()
    for pod in stack.pods_ever():
        spec = {**pod["spec"], "serviceAccountName": "default"}
        try:
            stack.cluster.dry_run(POD.path("default"), {"metadata": {"name": "trial"}, "spec": spec})
        except ApiError as error:
            assert 'violates PodSecurity "restricted' in str(error)
            refused.add(workloads.name_of(pod))
    assert refused == {
        scenario.SPEAKER,
        *(name for name, model in scenario.MODEL_PODS.items() if model == "wide"),
    }


def test_every_pod_names_a_pull_secret_that_its_namespace_has(stack):
    secrets = {
        (one["metadata"]["namespace"], one["metadata"]["name"])
        for one in stack.items("v1", "secrets")
        if one["type"] == "kubernetes.io/dockerconfigjson"
    }
    for pod in stack.pods_ever():
        namespace, spec = pod["metadata"]["namespace"], pod["spec"]
        named = spec.get("imagePullSecrets", ())
        assert {(namespace, one["name"]) for one in named} & secrets, workloads.name_of(pod)


def test_the_real_metallb_gave_each_gateway_an_address_of_the_pool(stack):
    outputs, first = stack.outputs(), ip_address(re.split("[-/]", disposable.POOL)[0])
    assert {outputs["api_address"], outputs["keycloak_address"]} == {str(first), str(first + 1)}
    with pytest.raises(ApiError, match="overlaps with already defined CIDR"):
        body = {
            "apiVersion": ADDRESS_POOL.api_version,
            "kind": ADDRESS_POOL.name,
            "metadata": {"name": "second"},
        }
        stack.cluster.dry_run(
            ADDRESS_POOL.path("metallb-system"), {**body, "spec": {"addresses": [f"{first}/32"]}}
        )


def test_exclusive_cpus_survive_what_kserve_adds_to_a_pod(stack):
    pinned = tuple(f"{model['name']}-" for model in scenario.MODELS if model.get("exclusive_cpus"))
    pods = [
        pod
        for pod in stack.pods()
        if pod["metadata"]["name"].startswith(pinned) and "router" not in pod["metadata"]["name"]
    ]
    assert len(pods) == 3
    assert [pod["metadata"]["name"] for pod in pods if pod["status"]["qosClass"] != "Guaranteed"] == []


def test_kserve_leaves_the_replicas_of_an_autoscaled_model_alone(stack):
    workload = f"/apis/apps/v1/namespaces/{names.LLM_NAMESPACE}/deployments/chat-kserve"
    model = f"/apis/serving.kserve.io/v1alpha2/namespaces/{names.LLM_NAMESPACE}/llminferenceservices/chat"
    note = "prometheus.io/scrape"  # KServe copies this one to the pods, so it must rewrite the Deployment

    def rewritten():
        spec = stack.cluster.get(workload)["spec"]
        assert note in spec["template"]["metadata"].get("annotations", {})
        return spec

    stack.cluster.patch(f"{workload}/scale", {"spec": {"replicas": 2}})
    stack.cluster.patch(model, {"metadata": {"annotations": {note: "false"}}})
    try:
        assert eventually(rewritten)["replicas"] == 2
    finally:
        stack.cluster.patch(model, {"metadata": {"annotations": {note: None}}})
        stack.cluster.patch(f"{workload}/scale", {"spec": {"replicas": 1}})


def test_what_the_operators_default_or_add_shows_as_no_change(stack):
    stack.assert_unchanged("--refresh")
