"""A real Prometheus, set up by its real operator, scrapes the real programs and fires our alerts."""

import json

import httpx2 as httpx

from node_topology import names
from node_topology.kube.kinds import CERTIFICATE, CONFIG_MAP, NODE, POD
from node_topology.recovery import backups
from node_topology.sandbox import shapes

from ..harness import disposable
from ..harness.models import chat
from ..harness.waiting import eventually

NAMESPACE = "platform-monitoring"


def query(platform, expression):
    with platform.stack.forwarded(NAMESPACE, "service/prometheus-operated", 9090) as url:
        answer = httpx.get(
            f"{url}/api/v1/query", params={"query": expression}, trust_env=False, timeout=60
        ).json()
    assert answer["status"] == "success", answer
    return [{**one["metric"], "value": one["value"][1]} for one in answer["data"]["result"]]


def firing(platform, alert, label, wanted):
    def check():
        found = query(platform, f'ALERTS{{alertname=~"NodeTopology{alert}", alertstate="firing"}}')
        assert {one[label] for one in found} == wanted

    eventually(check, 120)


def test_every_program_is_scraped_and_no_alert_fires(platform):
    def check():
        targets = query(platform, 'up{job=~"node-topology/.*"}')
        found = [
            (one["job"].partition("/")[2], one.get("model") or one.get("gateway"), one["value"])
            for one in targets
        ]
        assert sorted(found) == [
            ("gateways", "ai-gateway", "1"),
            ("gateways", "platform-gateway", "1"),
            ("keycloak", None, "1"),
            ("postgresql", None, "1"),
            ("routers", "qwen", "1"),
            ("tokens", None, "1"),
            ("vllm", "plain", "1"),
            ("vllm", "qwen", "1"),
        ]

    eventually(check, 120)
    firing(platform, ".*", "alertname", set())


def test_every_query_of_the_dashboard_returns_data(platform):
    (text,) = platform.stack.cluster.get(CONFIG_MAP.path(NAMESPACE, "node-topology-dashboard"))[
        "data"
    ].values()
    token = platform.new_token(platform.stack.outputs()["clients"]["lavish"])

    def check():
        with platform.client(token) as client:
            client.post(
                f"{platform.outputs['api_url']}/chat/completions", json=chat("qwen")
            ).raise_for_status()
        every = []
        for panel in json.loads(text)["panels"]:
            found = query(platform, panel["targets"][0]["expr"].replace("$__rate_interval", "1m"))
            assert [one for one in found if one["value"] != "NaN"], panel["title"]
            every += found
        assert ("lavish", "qwen") in {
            (one.get("client_id"), one.get("gen_ai_request_model")) for one in every
        }

    eventually(check, 60)


def test_the_pods_are_placed_and_the_stray_alert_agrees_with_status(platform):
    stack, cluster = platform.stack, platform.stack.cluster

    def agrees(count):
        pods = stack.command("status")[1]["pods"]
        known = {(one["pod"], one["class"]) for one in query(platform, "node_topology:pod_class")}
        assert known == {(pod["name"], pod["class"]) for pod in pods}
        strays = {pod["name"] for pod in pods if not pod["placed"]}
        assert len(strays) == count
        return strays

    def move_grafana(*, cordoned):
        for node in disposable.node_names(cluster, control_plane=True):
            cluster.patch(NODE.path(name=node), {"spec": {"unschedulable": cordoned}})
        (pod,) = cluster.items(POD.path(NAMESPACE), labels="app.kubernetes.io/name=grafana")
        cluster.delete(POD.path(NAMESPACE, pod["metadata"]["name"]))

    eventually(lambda: agrees(0), 60)
    move_grafana(cordoned=True)
    try:
        firing(platform, "StrayPod", "pod", eventually(lambda: agrees(1), 60))
    finally:
        move_grafana(cordoned=False)
    firing(platform, "StrayPod", "pod", set())


def test_a_model_that_restarts_is_reported_down_and_downloads_nothing(platform):
    (server,), before = platform.stack.ready("plain-predictor"), len(platform.hub.requests)
    platform.stack.cluster.delete(POD.path(names.PREDICTOR_NAMESPACE, server["metadata"]["name"]))
    firing(platform, "ModelDown", "model", {"plain"})
    eventually(lambda: firing(platform, "ModelDown", "model", set()))
    assert platform.hub.requests[before:] == []


def test_the_other_alerts_fire(platform):
    cluster, archive = platform.stack.cluster, platform.stack.outputs()["backup_archive"]
    certificate = CERTIFICATE.path(names.GATEWAY_NAMESPACE, "platform-gateway-tls")
    old = {"serverRecoveryWindow": {archive: {"lastSuccessfulBackupTime": "2026-01-01T00:00:00Z"}}}
    status = cluster.get(backups.STORE_PATH)["status"]
    cluster.create(NODE.path(), shapes.node("late"))
    cluster.patch(certificate, {"spec": {"duration": "240h", "commonName": "reissued"}})
    cluster.patch(f"{backups.STORE_PATH}/status", {"status": old})
    try:
        firing(platform, "UnlabelledNode", "node", {"late"})
        firing(platform, "CertificateExpiring", "gateway", {"platform-gateway"})
        firing(platform, "BackupStale", "severity", {"warning"})
        assert "overdue" in {fault["fault"] for fault in platform.stack.command("status")[1]["faults"]}
    finally:
        cluster.delete(NODE.path(name="late"))
        cluster.patch(certificate, {"spec": {"duration": None, "commonName": None}})
        cluster.patch(f"{backups.STORE_PATH}/status", {"status": status})


def test_the_list_for_a_mirror_has_every_image_of_every_pod(platform):
    assert platform.stack.unlisted_images() == set()


def test_the_next_preview_is_empty(platform):
    platform.stack.assert_unchanged()
