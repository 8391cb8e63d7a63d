import pytest

from node_topology.catalog.recognise import Identity, identify
from node_topology.names import COMPONENTS

NAME, PART = "app.kubernetes.io/name", "app.kubernetes.io/component"
LLM = {"app.kubernetes.io/part-of": "llminferenceservice", NAME: "opt"}


def pod(namespace, labels, **metadata):
    return {"metadata": {"name": "pod", "namespace": namespace, "labels": labels, **metadata}}


def proxy(namespace, name):
    owning = "gateway.envoyproxy.io/owning-gateway"
    return {NAME: "envoy", f"{owning}-name": name, f"{owning}-namespace": namespace}


PLATFORM_PODS = [
    ("cert_manager", "cert-manager", {NAME: "cert-manager"}),
    ("cert_manager", "cert-manager", {NAME: "webhook"}),
    ("cert_manager", "infra", {NAME: "webhook", "helm.sh/chart": "cert-manager-v1.21.1"}),
    ("cert_manager", "infra", {NAME: "cainjector", "app.kubernetes.io/instance": "certs"}),
    ("metallb", "metallb-system", {NAME: "metallb", PART: "controller"}),
    ("metallb", "metallb-system", {"app": "metallb", "component": "controller"}),
    ("cloudnative_pg", "cnpg-system", {NAME: "cloudnative-pg"}),
    ("postgresql", "postgresql", {"cnpg.io/cluster": "any-name"}),
    ("keycloak", "keycloak", {NAME: "keycloak"}),
    ("keycloak", "keycloak", {"app": "keycloak", "app.kubernetes.io/managed-by": "keycloak-operator"}),
    ("envoy_gateway", "envoy-gateway-system", {"control-plane": "envoy-gateway", NAME: "gateway-helm"}),
    ("envoy_gateway_proxy", "envoy-gateway-system", proxy("envoy-gateway-system", "main-gateway")),
    ("envoy_ai_gateway", "envoy-ai-gateway-system", {NAME: "ai-gateway-helm"}),
    ("envoy_ai_gateway_proxy", "envoy-gateway-system", proxy("envoy-ai-gateway-system", "ai-gateway")),
    ("kserve", "kserve", {"control-plane": "kserve-controller-manager"}),
    ("kserve", "kserve", {"control-plane": "llmisvc-controller-manager"}),
    ("lws", "lws-system", {"control-plane": "controller-manager", NAME: "lws"}),
    ("keycloak", "keycloak", {NAME: "keycloak-clients"}),
    ("rate_limit", "envoy-gateway-system", {NAME: "envoy-ratelimit", PART: "ratelimit"}),
    ("rate_limit_store", "envoy-gateway-system", {NAME: "token-counts"}),
    ("barman_cloud", "cnpg-system", {NAME: "plugin-barman-cloud"}),
    ("keda", "platform-keda", {NAME: "keda-operator"}),
    ("monitoring_operator", "platform-monitoring", {NAME: "kube-prometheus-stack-prometheus-operator"}),
    ("monitoring_prometheus", "platform-monitoring", {NAME: "prometheus"}),
    ("monitoring_alertmanager", "platform-monitoring", {NAME: "alertmanager"}),
    ("monitoring_state_metrics", "platform-monitoring", {NAME: "kube-state-metrics"}),
    ("monitoring_grafana", "platform-monitoring", {NAME: "grafana"}),
]


@pytest.mark.parametrize(("component", "namespace", "labels"), PLATFORM_PODS)
def test_platform_pods(component, namespace, labels):
    assert identify(pod(namespace, labels)) == Identity(component, "platform")


def test_a_clusters_own_monitoring_is_not_the_platforms():
    assert identify(pod("monitoring", {NAME: "prometheus"})) is None


def test_every_component_can_be_recognised():
    assert {row[0] for row in PLATFORM_PODS} | {"model_router"} == set(COMPONENTS)


def test_a_model_is_its_own_component_and_its_router_is_the_platforms():
    predictor = pod("inference-services", {"serving.kserve.io/inferenceservice": "qwen"})
    worker = pod("llm-services", {**LLM, PART: "llminferenceservice-workload-worker-prefill"})
    router = pod("llm-services", {**LLM, PART: "llminferenceservice-router-scheduler"})
    assert identify(predictor) == Identity("qwen", "inference", "qwen")
    assert identify(worker) == Identity("opt", "inference", "opt")
    assert identify(router) == Identity("model_router", "platform", "opt")


@pytest.mark.parametrize(
    "other",
    [
        pod("shop", None),
        pod("shop", {"cnpg.io/cluster": "orders"}),
        pod("shop", {NAME: "keycloak"}),
        pod("envoy-gateway-system", proxy("shop", "storefront")),
        pod("tekton-pipelines", {NAME: "webhook", PART: "webhook"}),
        pod("shop", {"control-plane": "controller-manager"}),
        pod("metallb-system", {NAME: "metallb", PART: "speaker"}),
        pod("keycloak", {NAME: "keycloak"}, ownerReferences=[{"kind": "DaemonSet"}]),
    ],
)
def test_other_peoples_pods_and_daemon_sets_are_not_claimed(other):
    assert identify(other) is None
