"""A first install with high availability, network policies and backups works as a whole."""

from contextlib import ExitStack

from node_topology import names
from node_topology.kube.kinds import SERVICE, Kind

from ..harness import s3, users
from ..harness.models import chat
from ..harness.waiting import eventually

ENDPOINT_SLICE = Kind("discovery.k8s.io/v1", "EndpointSlice", "endpointslices")
_CONNECT = 'for to; do timeout 10 bash -c "exec 3<>/dev/tcp/$to" 2>/dev/null && echo open || echo shut; done'


def test_a_model_answers_at_metallbs_address_and_check_and_status_pass(platform):
    assert platform.call("/v1/chat/completions", chat("qwen")).json()["usage"]["completion_tokens"] == 4
    platform.stack.cli("check")
    platform.stack.cli("status")
    platform.stack.assert_unchanged()


def test_no_container_crashed(platform):
    assert platform.stack.crashes() == {}


def test_envoy_gateway_gives_the_proxies_our_probe_timeouts(platform):
    proxies = platform.stack.ready("envoy-envoy-")
    assert len(proxies) == 4
    for pod in proxies:
        containers = {one["name"]: one for one in pod["spec"]["containers"]}
        for one in (containers["envoy"], containers["shutdown-manager"]):
            assert one["readinessProbe"]["timeoutSeconds"] == one["livenessProbe"]["timeoutSeconds"] == 5


def test_two_keycloaks_started_on_an_empty_database_and_take_each_others_tokens(platform):
    pods = [f"pod/{pod['metadata']['name']}" for pod in platform.stack.ready(r"keycloak-\d")]
    assert len(pods) == 2
    for issuer, other in (pods, pods[::-1]):
        headers = {"Authorization": f"Bearer {users.token(platform, users.administrator(platform), issuer)}"}
        assert (
            users.request(platform, "GET", "/admin/realms/inference", other, headers=headers).status_code
            == 200
        )


def test_logins_reach_the_keycloak_that_is_left_although_no_pod_is_ready(platform):
    """Envoy then tries every endpoint. A port on which nothing listens stands for the lost pod."""

    def add_endpoint(name, port):
        body = {
            "apiVersion": ENDPOINT_SLICE.api_version,
            "kind": ENDPOINT_SLICE.name,
            "metadata": {"name": name, "labels": {"kubernetes.io/service-name": "keycloak"}},
            "addressType": "IPv4",
            "ports": [{"name": "http", "port": port}],
            "endpoints": [{"addresses": [pod["status"]["podIP"]], "conditions": {"ready": False}}],
        }
        cluster.create(ENDPOINT_SLICE.path(names.KEYCLOAK_NAMESPACE), body)
        undo.callback(cluster.delete, ENDPOINT_SLICE.path(names.KEYCLOAK_NAMESPACE, name))

    def logins(status, count):
        assert [platform.login().status_code for _ in range(count)] == [status] * count

    cluster, (pod,) = platform.stack.cluster, platform.stack.ready("keycloak-0")
    service = SERVICE.path(names.KEYCLOAK_NAMESPACE, "keycloak")
    with ExitStack() as undo:
        add_endpoint("lost", 1)
        cluster.patch(service, {"spec": {"selector": {"selects": "nothing"}}})
        undo.callback(cluster.patch, service, {"spec": {"selector": {"selects": None}}})
        eventually(lambda: logins(503, 10), 60)
        add_endpoint("left", 8080)
        eventually(lambda: logins(200, 30), 30)
    platform.stack.up()  # takes the selector back
    platform.stack.cli("status")


def test_a_pod_in_another_namespace_reaches_keycloak_and_no_model(platform):
    stack = platform.stack
    ports = {r"keycloak-0": 8080, r"qwen-kserve-(?!router)": 8000, r"qwen-kserve-router": 9002}
    targets = [
        f"{pod['status']['podIP']}/{port}" for name, port in ports.items() for pod in stack.ready(name)
    ]
    targets.append(f"qwen-kserve-workload-svc.{names.LLM_NAMESPACE}/8000")
    assert stack.in_a_pod("default", "bash", "-c", _CONNECT, "bash", *targets).split() == [
        "open",
        *["shut"] * 5,
    ]


def test_the_schedule_takes_a_backup(platform):
    stack, archive = platform.stack, platform.outputs["backup_archive"]

    def full_backups():
        return {key for key in s3.keys(f"platform/{archive}/base/") if key.endswith("backup.info")}

    def one_more():
        made = [
            one
            for one in stack.items("postgresql.cnpg.io/v1", "backups")
            if one["metadata"]["name"] not in known
        ]
        assert "completed" in [one.get("status", {}).get("phase") for one in made]
        assert full_backups() > before

    known, before = (
        {one["metadata"]["name"] for one in stack.items("postgresql.cnpg.io/v1", "backups")},
        full_backups(),
    )
    daily = stack.config["postgresql"]["backup"]
    stack.up(postgresql={"backup": {**daily, "schedule": "* * * * *"}})
    try:
        eventually(one_more)
    finally:
        stack.up(postgresql={"backup": daily})
