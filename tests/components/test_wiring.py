"""Mocks prove wiring only. tests/stack has the engine and the scheduler."""

import json
import re

import pytest

from tests.components.mocks import EVERYTHING, found_under, register
from tests.reference import BASE, INFERENCE_TERMS, PLATFORM_TERMS, QWEN, ROLE_TOLERATIONS, SMOL

CONFIG = {**BASE, "models": [{**QWEN, "workers": 1, "prefill": {"workers": 1}, "image": "nixl"}, SMOL]}
PROXY = "spec.provider.kubernetes.envoyDeployment.pod"
PLATFORM = {
    "cert-manager-release": ["values", "values.webhook", "values.cainjector", "values.startupapicheck"],
    "metallb-release": ["values.controller"],
    "postgresql-release": ["values"],
    "postgresql-cluster": ["spec"],
    "keycloak-server": ["spec.template.spec"],
    "envoy-gateway-release": ["values.deployment.pod", "values.certgen.job"],
    "platform-gateway-proxy": [PROXY],
    "envoy-ai-gateway-release": ["values.controller"],
    "ai-gateway-proxy": [PROXY],
    "kserve-release": ["values.kserve.controller"],
    "kserve-llm-release": ["values.kserve.llmisvc.controller"],
    "lws-release": ["values"],
    "qwen-server": ["spec.router.scheduler.template"],
}
INFERENCE = {
    "qwen-server": ["spec.template", "spec.worker", "spec.prefill.template", "spec.prefill.worker"],
    "smol-server": ["spec.predictor"],
}


def by_name(config, **more):
    return {one.name: one for one in register(config, **more)}


@pytest.fixture(scope="module")
def on():
    return by_name(CONFIG)


def everywhere(key, resources):
    return {
        (name, path): value
        for name, one in resources.items()
        for path, value in found_under(key, one.inputs).items()
    }


def test_each_component_has_its_type_token(on):
    wanted = "NodeLabels CertManager MetalLB CloudNativePG Keycloak EnvoyGateway EnvoyAIGateway KServe"
    wanted += " InferenceService LLMInferenceService"
    assert {f"node-topology:index:{kind}" for kind in wanted.split()} <= {one.type for one in on.values()}


def test_every_pod_template_has_exactly_its_class_terms(on):
    wanted = {
        (name, f"{path}.affinity"): terms
        for table, terms in ((PLATFORM, PLATFORM_TERMS), (INFERENCE, INFERENCE_TERMS))
        for name, paths in table.items()
        for path in paths
    }
    assert everywhere("nodeAffinity", on) == wanted


def test_off_removes_the_affinity_and_nothing_else(on):
    off = by_name({**CONFIG, "node_topology_enabled": "no"})
    assert off.keys() == on.keys()
    assert everywhere("nodeAffinity", off) == {}
    assert everywhere("tolerations", off) == everywhere("tolerations", on)
    assert len(everywhere("tolerations", off)) == sum(map(len, PLATFORM.values())) + 1  # and the speaker
    assert all(found == ROLE_TOLERATIONS for found in everywhere("tolerations", off).values())
    assert "workload-class" not in json.dumps([one.inputs for one in off.values()])


def test_the_token_rule_matches_the_realm_and_guards_only_the_models_gateway(on):
    rule = on["ai-gateway-token"].inputs["spec"]
    stored, provider = rule["jwt"]["providers"]
    assert (stored["issuer"], stored["audiences"]) == (provider["issuer"], provider["audiences"])
    realm = json.loads(on["keycloak-realm"].inputs["data"]["inference-realm.json"])
    assert provider["issuer"] == f"https://auth.ai.example.com/realms/{realm['realm']}"
    assert provider["audiences"] == [
        realm["clients"][0]["protocolMappers"][0]["config"]["included.custom.audience"]
    ]
    assert [target["name"] for target in rule["targetRefs"]] == ["ai-gateway"]
    parents = {
        name: one.inputs["spec"]["parentRefs"][0]["name"]
        for name, one in on.items()
        if name.endswith("-route")
    }
    assert parents == {
        "keycloak-route": "platform-gateway",
        "qwen-route": "ai-gateway",
        "qwen-description-route": "ai-gateway",
        "smol-route": "ai-gateway",
        "smol-description-route": "ai-gateway",
        "smol-host-route": "ai-gateway",
    }


def test_no_route_by_name_takes_a_name_that_kserve_uses(on):
    assert on["smol-route"].inputs["metadata"]["name"] not in ("smol", "smol-predictor")


def test_only_the_route_by_name_names_the_pool(on):
    """AI Gateway adds a pass through the router for each match that does."""
    assert "InferencePool" in json.dumps(on["qwen-route"].inputs)
    (rule,) = on["qwen-server"].inputs["spec"]["router"]["route"]["http"]["spec"]["rules"]
    assert [backend["kind"] for backend in rule["backendRefs"]] == ["Service"]


def test_install_false_registers_no_chart_and_keeps_models_behind_our_gateway():
    theirs = {
        key: {"install": False}
        for key in ("cert_manager", "metallb", "postgresql", "envoy_gateway", "envoy_ai_gateway", "kserve")
    }
    found = by_name({**BASE, **theirs})
    assert not [one.name for one in found.values() if one.chart or one.type.startswith("command")]
    assert found["qwen-server"].inputs["spec"]["router"]["gateway"]["refs"][0]["name"] == "ai-gateway"
    assert found["smol-server"].inputs["metadata"]["labels"] == {
        "networking.kserve.io/visibility": "cluster-local"
    }
    assert (
        found_under("type", found["ai-gateway-proxy"].inputs["spec"])["provider.kubernetes.envoyService"]
        == "LoadBalancer"
    )


def test_an_existing_keycloak_needs_no_database():
    found = by_name({**BASE, "keycloak": {"install": False, "url": "https://sso.example.com/"}})
    assert not {"postgresql-cluster", "keycloak-server", "platform-gateway"} & found.keys()
    (provider,) = found["ai-gateway-token"].inputs["spec"]["jwt"]["providers"]
    assert provider["remoteJWKS"]["uri"].startswith("https://sso.example.com/realms/inference/")


def test_a_users_issuer_or_certificate_replaces_the_private_ca():
    issued = by_name({**BASE, "tls": {"issuer": "acme"}})
    assert issued["ai-gateway-tls"].inputs["spec"]["issuerRef"]["name"] == "acme"
    assert issued["ai-gateway-tls"].inputs["spec"]["dnsNames"] == ["ai.example.com"]
    own = by_name({**BASE, "tls": {"certificate": "PEM", "key": "KEY"}})
    (listener,) = own["ai-gateway-gateway"].inputs["spec"]["listeners"]
    assert (
        listener["tls"]["certificateRefs"][0]["name"] == own["ai-gateway-own-tls"].inputs["metadata"]["name"]
    )
    assert "cert-manager-ca" not in issued.keys() | own.keys()


def test_mirrors_and_extra_values():
    found = by_name(
        {
            **EVERYTHING,
            "charts": {"registry": "mirror.example.com/charts"},
            "metallb": {"values": {"speaker": {"logLevel": "debug"}}},
        }
    )
    releases = [one.inputs for one in found.values() if one.chart]
    assert len(releases) == 12
    assert all(
        one["chart"].startswith("oci://mirror.example.com/charts/") and one["version"] for one in releases
    )
    images = re.findall(
        r'"(?:image|imageName|imageRepository|repository)": "([^"]+)"',
        json.dumps([one.inputs for one in found.values()]),
    )
    assert len(images) > 20 and all(image.startswith("mirror.example.com/ai/") for image in images)
    speaker = found["metallb-release"].inputs["values"]["speaker"]
    assert (speaker["logLevel"], speaker["ignoreExcludeLB"]) == ("debug", True)


def holding(secret, value, path=()):
    """The path of every text that holds the secret, in maps and in lists."""
    if isinstance(value, dict | list):
        for key, entry in value.items() if isinstance(value, dict) else enumerate(value):
            yield from holding(secret, entry, (*path, key))
    elif secret in str(value).replace('-generated"', ""):  # Keycloak's kinds of key are named so
        yield path


@pytest.mark.parametrize("secret", ["hf-token-text", "s3-key-text", "pull-secret-text", "generated"])
def test_credentials_are_secret_and_only_in_secrets(secret):
    assert list(holding(secret, {"args": [f"--key={secret}"]})) == [("args", 0)]
    found = {(one.kind, *path[:2]) for one in register(EVERYTHING) for path in holding(secret, one.inputs)}
    assert found == {("Secret", "stringData", "value")}  # "value" is Pulumi's wrapper of a secret


def test_a_database_restart_does_not_wait_for_keycloaks_pool(on):
    assert on["postgresql-cluster"].inputs["spec"]["smartShutdownTimeout"] <= 10


def test_a_lone_database_has_no_budget_that_would_block_a_drain(on):
    assert on["postgresql-cluster"].inputs["spec"]["enablePDB"] is False
    assert not [one for one in on.values() if one.kind == "PodDisruptionBudget"]


def test_under_high_availability_a_model_with_replicas_gets_a_budget():
    found = by_name({**BASE, "high_availability": True, "models": [QWEN, {**SMOL, "replicas": 2}]})
    budgets = [one.inputs for one in found.values() if one.kind == "PodDisruptionBudget"]
    (budget,) = [
        one for one in budgets if "services" in one["metadata"]["namespace"] and "router" not in str(one)
    ]
    assert budget["spec"]["selector"]["matchLabels"] == {"serving.kserve.io/inferenceservice": "smol"}


def test_a_controller_that_helm_values_keep_at_one_replica_keeps_the_strategy_that_helm_waits_for():
    found = by_name(
        {**BASE, "high_availability": True, "cert_manager": {"values": {"webhook": {"replicaCount": 1}}}}
    )
    assert found_under("strategy", found["cert-manager-release"].inputs["values"]).keys() == {
        "",
        "cainjector",
    }
