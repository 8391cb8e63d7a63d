"""The wiring of clients, backups, the cache and monitoring. conformance/operating runs the real programs."""

import json
from types import SimpleNamespace

import pytest

from node_topology.preflight import distribution
from node_topology.settings import load
from tests.components.mocks import found_under, register
from tests.reference import BASE, INFERENCE_TERMS, OPERATED, PLATFORM_TERMS


def by_name(config):
    return {one.name: one.inputs for one in register(config)}


@pytest.fixture(scope="module")
def on():
    return by_name(OPERATED)


def test_every_new_pod_template_has_its_class_terms(on):
    off = by_name(BASE)
    found = {
        (name, path.removesuffix(".affinity")): terms
        for name, inputs in on.items()
        for path, terms in found_under("nodeAffinity", inputs).items()
        if path not in found_under("nodeAffinity", off.get(name, {}))
    }
    assert found.pop(("qwen-download", "spec.template.spec")) == INFERENCE_TERMS
    parts = (
        "prometheusOperator",
        "prometheus.prometheusSpec",
        "alertmanager.alertmanagerSpec",
        "kube-state-metrics",
        "grafana",
    )
    assert found == dict.fromkeys(
        [
            ("keycloak-clients-job", "spec.template.spec"),
            ("rate-limit-store", "spec.template.spec"),
            (
                "envoy-gateway-release",
                "values.config.envoyGateway.provider.kubernetes.rateLimitDeployment.pod",
            ),
            ("barman-cloud-release", "values"),
            *(("monitoring-release", f"values.{part}") for part in parts),
        ],
        PLATFORM_TERMS,
    )


def test_with_no_client_left_their_audience_is_refused():
    providers = by_name({**OPERATED, "clients": []})["ai-gateway-token"]["spec"]["jwt"]["providers"]
    assert [one["audiences"] for one in providers] == [["inference-api"]] * 2


def test_only_a_chat_model_under_a_budget_is_made_to_report_its_usage(on):
    flagged = {
        name
        for name in ("qwen", "smol")
        if "--enable-force-include-usage" in json.dumps(on[f"{name}-server"])
    }
    assert flagged == {"smol"}


def test_a_cached_model_keeps_its_router_and_its_pods_download_nothing(on):
    spec = on["qwen-server"]["spec"]
    assert spec["router"]["scheduler"] and "initContainers" not in spec["template"]
    (mount,) = spec["template"]["containers"][0]["volumeMounts"]
    assert (
        mount["readOnly"]
        and mount["subPath"] in on["qwen-download"]["spec"]["template"]["spec"]["containers"][0]["args"]
    )


def test_the_rules_spell_a_label_as_kube_state_metrics_does(on):
    assert (
        'label_cnpg_io_pod_role="instance"' in on["monitoring-rules"]["spec"]["groups"][0]["rules"][0]["expr"]
    )


def test_with_an_operator_of_the_clusters_own_only_monitors_rules_and_the_dashboard_are_added():
    found = by_name(
        {**BASE, "monitoring": {"enabled": True, "install": False, "labels": {"release": "theirs"}}}
    )
    selected = [one for one in found.values() if one.get("apiVersion") == "monitoring.coreos.com/v1"]
    assert "monitoring-release" not in found and "monitoring-dashboard" in found
    assert len(selected) == 8 and all(one["metadata"]["labels"] == {"release": "theirs"} for one in selected)


def test_a_chart_of_the_users_may_still_be_called_monitoring():
    own = [{"name": "monitoring", "chart": "./own", "paths": ["."]}]
    releases = [one for one in register({**OPERATED, "workloads": own}) if one.name == "monitoring-release"]
    assert {one.inputs["namespace"] for one in releases} == {"monitoring", "platform-monitoring"}


def test_a_backup_with_an_iam_role_gets_the_role_the_region_and_a_direct_way_to_its_credentials():
    role = "arn:aws:iam::123456789012:role/backups"
    backup = {"destination": "s3://backups/platform", "region": "eu-west-1", "role_arn": role}
    found = by_name({**BASE, "postgresql": {"backup": backup}, "cluster": {"proxy": "http://proxy:3128"}})
    account = found["postgresql-cluster"]["spec"]["serviceAccountTemplate"]
    assert account == {"metadata": {"annotations": {"eks.amazonaws.com/role-arn": role}}}
    store = found["postgresql-store"]["spec"]
    assert store["configuration"]["s3Credentials"] == {"inheritFromIAMRole": True}
    env = {one["name"]: one["value"] for one in store["instanceSidecarConfiguration"]["env"]}
    assert env["AWS_DEFAULT_REGION"] == "eu-west-1"
    assert {"169.254.169.254", "169.254.170.23"} <= set(env["no_proxy"].split(","))


@pytest.mark.parametrize(
    ("keys", "claims", "size"),
    [
        ({"storage": "8Gi"}, [], "6553MiB"),
        ({"storage": "50Gi"}, ["8Gi", "50Gi"], "6553MiB"),
        ({"storage": "50Gi", "retention_size": "30Gi"}, ["8Gi"], "30720MiB"),
        ({"values": {"prometheus": {"prometheusSpec": {"retentionSize": "9GB"}}}}, [], "9GB"),
    ],
)
def test_prometheus_keeps_less_than_its_smallest_volume_holds(keys, claims, size):
    found = [{"spec": {"resources": {"requests": {"storage": one}}}} for one in claims]
    cluster = SimpleNamespace(find=lambda path: None, items=lambda path, labels: found)
    detected = distribution.detected(load({"monitoring": {"enabled": True, **keys}}), cluster).monitoring
    config = {**BASE, "monitoring": detected.model_dump(exclude_unset=True)}
    assert (
        by_name(config)["monitoring-release"]["values"]["prometheus"]["prometheusSpec"]["retentionSize"]
        == size
    )


def test_with_high_availability_two_backup_plugins_both_answer():
    own = {"barman_cloud": {"values": {"additionalArgs": ["--log-level=info"]}}}
    found = by_name({**OPERATED, **own, "high_availability": True})
    values = found["barman-cloud-release"]["values"]
    assert (values["replicaCount"], values["additionalArgs"]) == (
        2,
        ["--log-level=info", "--leader-elect=false"],
    )
    assert found["barman-cloud-plugin-barman-cloud-budget"]["spec"]["maxUnavailable"] == 1


@pytest.mark.parametrize(("high", "count", "flags"), [(False, 2, ["--leader-elect=false"]), (True, 1, None)])
def test_the_backup_plugins_leader_election_follows_the_users_count(high, count, flags):
    own = {"barman_cloud": {"values": {"replicaCount": count}}, "high_availability": high}
    assert by_name({**OPERATED, **own})["barman-cloud-release"]["values"].get("additionalArgs") == flags
