"""The settings by which calls outlast a pod or a node. conformance/failures shows them at work."""

import json

import pytest

from node_topology.catalog.envoy_gateway import PROXY_IMAGE
from tests.components.mocks import register
from tests.reference import BASE, OPERATED, QWEN

NO_SYSCTLS = {"deployment": {"pod": {"securityContext": {"sysctls": []}}}}


def inputs(**config):
    return {one.name: one.inputs for one in register({**BASE, "models": [QWEN], **config})}


@pytest.mark.parametrize(
    ("envoy_gateway", "image"), [({}, PROXY_IMAGE), ({"version": "v1.8.3"}, None), ({"install": False}, None)]
)
def test_envoy_is_pinned_only_for_the_pinned_envoy_gateway_and_always_drops_silent_pods(envoy_gateway, image):
    found = inputs(envoy_gateway=envoy_gateway)
    for spec in (found[f"{name}-gateway-proxy"]["spec"] for name in ("ai", "platform")):
        assert spec["provider"]["kubernetes"]["envoyDeployment"]["container"].get("image") == image
        options = json.loads(spec["bootstrap"]["value"])["cluster_manager"]["upstream_bind_config"]
        assert {"level": 6, "name": 18, "int_value": 10_000} in options["socket_options"]


def test_a_proxy_and_a_speaker_on_a_busy_node_have_five_seconds_to_answer_their_probes():
    def deployment(found, gateway):
        return found[f"{gateway}-gateway-proxy"]["spec"]["provider"]["kubernetes"]["envoyDeployment"]

    found = inputs()
    assert found["metallb-release"]["values"]["speaker"]["livenessProbe"] == {"timeoutSeconds": 5}
    for gateway in ("ai", "platform"):
        containers = deployment(found, gateway)["patch"]["value"]["spec"]["template"]["spec"]["containers"]
        assert [one["name"] for one in containers] == ["envoy", "shutdown-manager"]
        for one in containers:
            assert one["readinessProbe"] == one["livenessProbe"] == {"timeoutSeconds": 5}
    assert "patch" not in deployment(inputs(envoy_gateway={"install": False}), "ai")


def test_the_router_pauses_without_a_program_and_only_the_pinned_kserve_gets_that_preset():
    (router,) = inputs()["kserve-router-preset"]["spec"]["router"]["scheduler"]["template"]["containers"]
    assert router["lifecycle"] == {"preStop": {"sleep": {"seconds": 15}}}
    assert "kserve-router-preset" not in inputs(kserve={"version": "v0.21.0"})


def test_cloudnative_pgs_operator_has_five_minutes_to_start():
    probe = inputs()["postgresql-release"]["values"]["webhook"]["startupProbe"]
    assert probe["periodSeconds"] * probe["failureThreshold"] == 300


def test_a_commit_waits_for_a_replica_only_where_there_is_one():
    assert "postgresql" not in inputs()["postgresql-cluster"]["spec"]
    replicated = inputs(high_availability=True)["postgresql-cluster"]["spec"]["postgresql"]
    assert replicated["synchronous"]["dataDurability"] == "preferred"


@pytest.mark.parametrize(
    ("replicated", "backed_up", "seconds"), [(True, True, 120), (True, False, None), (False, True, None)]
)
def test_an_old_primary_that_can_hang_holds_a_drain_for_two_minutes(replicated, backed_up, seconds):
    found = inputs(high_availability=replicated, postgresql=OPERATED["postgresql"] if backed_up else {})
    assert found["postgresql-cluster"]["spec"].get("stopDelay") == seconds


@pytest.mark.parametrize(("env", "limit"), [({}, "30s"), ({"KC_TRANSACTION_DEFAULT_TIMEOUT": "2m"}, "2m")])
def test_keycloak_gives_up_a_query_that_a_lost_primary_does_not_answer(env, limit):
    found = inputs(high_availability=True, keycloak={"env": env})
    (keycloak,) = found["keycloak-server"]["spec"]["template"]["spec"]["containers"]
    assert [one["value"] for one in keycloak["env"] if "TRANSACTION" in one["name"]] == [limit]
    assert keycloak["livenessProbe"]["timeoutSeconds"] == 5


@pytest.mark.parametrize("config", [{"high_availability": True}, {"keycloak": {"replicas": 2}}])
def test_a_login_that_cannot_connect_is_tried_again_where_there_is_another_keycloak(config):
    found = inputs(**config)
    route, policy = found["keycloak-route"]["metadata"], found["keycloak-retry"]
    assert policy["metadata"]["namespace"] == route["namespace"]
    assert [one["name"] for one in policy["spec"]["targetRefs"]] == [route["name"]]
    assert policy["spec"]["retry"]["retryOn"] == {"triggers": ["connect-failure"]}  # a code works only once
    assert "keycloak-retry" not in inputs()


@pytest.mark.parametrize(
    ("config", "wanted"),
    [
        ({"high_availability": True}, True),
        ({}, False),
        ({"high_availability": True, "cluster": {"openshift": True}}, False),
        ({"high_availability": True, "envoy_gateway": {"values": NO_SYSCTLS}}, False),
    ],
)
def test_envoy_gateway_drops_its_connection_to_a_lost_ai_gateway_within_ten_seconds(config, wanted):
    pod = inputs(**config)["envoy-gateway-release"]["values"]["deployment"]["pod"]
    listed = pod.get("securityContext", {}).get("sysctls", [])
    found = {one["name"].removeprefix("net.ipv4.tcp_keepalive_"): int(one["value"]) for one in listed}
    assert found["time"] + found["intvl"] * found["probes"] <= 10 if wanted else not found


def test_the_rate_limit_service_gets_its_priority_by_a_patch():
    found = inputs(**OPERATED | {"topology": {"platform": {"priority_class": "high"}}})
    kubernetes = found["envoy-gateway-release"]["values"]["config"]["envoyGateway"]["provider"]["kubernetes"]
    patch = kubernetes["rateLimitDeployment"]["patch"]
    assert patch["value"]["spec"]["template"]["spec"] == {"priorityClassName": "high"}
