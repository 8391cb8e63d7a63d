"""Our values and resources against upstream's own files. Helm ignores a misspelt key, and so do mocks."""

import gzip
import json
import re
import subprocess
from pathlib import Path

import jsonschema
import pytest
import yaml

from components.support.values import merged
from node_topology import workloads
from node_topology.catalog import versions
from node_topology.sandbox import programs
from node_topology.scheduler.scheduling import selects_labels
from node_topology.settings import load
from tests.components.mocks import EVERYTHING, leaves, register
from tests.reference import BACKUP, BASE, OPERATED, PLATFORM_TERMS, QWEN, ROLE_TOLERATIONS, SMOL

UPSTREAM = Path(__file__).resolve().parents[3] / "shared" / "upstream"
needs_upstream = pytest.mark.skipif(not UPSTREAM.is_dir(), reason="../shared/upstream is absent")
ADDITIONS = {
    "adapters": [{"name": "sql", "model": "owner/sql"}],
    "pod": {
        "labels": {"team": "a"},
        "annotations": {"example.com/note": "b"},
        "volumes": [{"name": "templates", "config_map": {"name": "templates"}}],
        "volume_mounts": [{"name": "templates", "mount_path": "/etc/templates"}],
    },
}
SCALED = {**SMOL, "autoscale": {"max_replicas": 3, "requests_per_replica": 16}}
CONFIGS = {
    "default": {**BASE, "models": [{**QWEN, "workers": 1}]},
    "off": {**BASE, "node_topology_enabled": False},
    "everything": EVERYTHING,
    "operated": {
        **OPERATED,
        "keycloak": {"admin_password": "old"},
        "postgresql": {"backup": {**BACKUP, "restore_from": "old"}},
    },
    "versions": {
        **OPERATED,
        "models": [
            {**QWEN, **ADDITIONS, "cache": {"size": "9Gi"}, "exclusive_cpus": True, "internal_name": "first"},
            {**SMOL, **ADDITIONS, "adapters": [{"name": "law", "model": "pvc://tuned/law"}]},
        ],
        "routes": [
            {"name": "qwen", "models": {"qwen": 9, "smol": 1}, "fallback": "sql"},
            {"name": "Org/Chat.v1", "models": "qwen"},
        ],
    },
    "borrowed": {**BASE, "kserve": {"install": False}, "tls": {"issuer": "acme"}},
    "openshift": {
        **BASE,
        "cluster": {"openshift": True},
        "metallb": {"install": False},
        "gateways": {"external_traffic_policy": "Cluster"},
        "keycloak": {"install": False, "url": "https://sso.example.com:8443", "ca_certificate": "PEM"},
    },
}
if (UPSTREAM / "keda").is_dir():
    CONFIGS["keda"] = {**EVERYTHING, "models": [SCALED], "monitoring": {"enabled": True}}


def read(path):
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return yaml.load(data, yaml.CSafeLoader)


@pytest.fixture(scope="module", params=CONFIGS)
def resources(request):
    return register(CONFIGS[request.param], stop_first=["smol"])


def has_path(defaults, path):
    """An empty map takes any keys. So do the pod spec's own types, though they have defaults."""
    for key in path:
        if defaults in ({}, None) or key == "kubernetes.io/os":
            return True
        if key not in defaults:
            return False
        defaults = (
            {}
            if key in ("resources", "nodeSelector", "securityContext", "podSecurityContext", "annotations")
            else defaults[key]
        )
    return True


@needs_upstream
def test_every_values_path_is_one_of_the_charts_own(resources):
    releases = [one for one in resources if one.chart and one.inputs.get("values")]
    assert len(releases) >= 5
    for release in releases:
        defaults = read(UPSTREAM / release.chart / "values.yaml")
        if release.chart == "gateway-helm":  # its `config` is free-form; AI Gateway publishes what goes there
            published = [
                read(path)["config"]["envoyGateway"]
                for path in sorted(UPSTREAM.glob("ai-gateway-helm/envoy-*"))
            ]
            defaults["config"]["envoyGateway"] = published[1]
            published[1] |= {"rateLimit": {}, "provider": {}}  # the conformance suite shows these at work
            published[1]["extensionManager"] |= {
                "backendResources": published[0]["extensionManager"]["backendResources"]
            }
            published[1]["extensionManager"]["maxMessageSize"] = None
        if release.chart == "ai-gateway-helm":  # a comment in its values.yaml
            defaults["controller"]["maxRecvMsgSize"] = None
        if release.chart == "cert-manager":  # its schema has these, and its values.yaml only as comments
            defaults |= dict.fromkeys(("http_proxy", "https_proxy", "no_proxy"))
        if release.chart == "kube-prometheus-stack":  # its subcharts have values files of their own
            defaults |= dict.fromkeys(("grafana", "kube-state-metrics"))
            defaults["prometheusOperator"]["clusterDomain"] = None  # a comment in its values.yaml
        unknown = [path for path, _ in leaves(release.inputs["values"]) if not has_path(defaults, path)]
        assert not unknown, release.chart
        if (schema := UPSTREAM / release.chart / "values.schema.json").exists():
            errors = jsonschema.Draft7Validator(json.loads(schema.read_text())).iter_errors(
                release.inputs["values"]
            )
            assert [error.message for error in errors if error.validator != "required"] == []


def test_a_misspelt_path_would_be_noticed():
    assert not has_path({"controller": {"affinity": {}}}, ("controler", "affinity"))
    assert not has_path({"controller": {"affinity": {}}}, ("controller", "afinity", "nodeAffinity"))


@pytest.fixture(scope="module")
def api_server(bare_sandbox):
    crds = [read(path) for path in sorted(UPSTREAM.glob("*/crds/*"))]
    for crd in crds:  # without their controllers, conversion webhooks cannot answer
        crd["spec"].pop("conversion", None)
    with bare_sandbox.cluster() as cluster:
        for crd in crds:
            cluster.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
    bare_sandbox.run("kubectl", "wait", "--for=condition=Established", "crd", "--all", "--timeout=120s")
    return bare_sandbox


@needs_upstream
@pytest.mark.sandbox
def test_the_real_api_server_accepts_every_object_strictly(resources, api_server):
    objects = [
        {**one.inputs, "metadata": {**one.inputs["metadata"], "namespace": "default"}}
        for one in resources
        if one.kind and one.kind != "Secret"
    ]
    command = ["kubectl", "create", "--dry-run=server", "--validate=strict", "-o", "name", "-f", "-"]
    accepted = api_server.run(
        *command, input=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    )
    assert len(accepted.stdout.splitlines()) == len(objects) > 20


def rendered(config, charts):
    for release in register(config):
        if release.chart:
            inputs = release.inputs
            command = [programs.find("helm"), "template", inputs["name"], charts / release.chart, "-f", "-"]
            command += ["--namespace", inputs["namespace"], "--kube-version", "1.34.0"]
            removed = [json.loads(asset.text) for asset in inputs.get("valueYamlFiles", ())]
            text = subprocess.run(
                command,
                input=json.dumps(merged(*removed, inputs.get("values", {}))),
                text=True,
                capture_output=True,
                check=True,
            ).stdout
            parts = (part for part in text.split("\n---") if "kind: CustomResourceDefinition" not in part)
            for found in filter(None, (yaml.load(part, yaml.CSafeLoader) for part in parts)):
                if "spec" in found.get("spec", {}).get("template", {}):
                    yield found


@pytest.fixture
def charts(real_charts):
    return real_charts or pytest.skip("CHARTS does not name the real charts")


def test_every_pod_template_of_the_real_charts_has_the_rule(charts):
    found = list(rendered({**OPERATED, "models": [{**QWEN, "workers": 1}, SMOL]}, charts))
    assert {one["kind"] for one in found} == {"Deployment", "DaemonSet", "Job"}
    for one in found:
        spec, name = one["spec"]["template"]["spec"], one["metadata"]["name"]
        assert spec.get("affinity") == (
            None if one["kind"] == "DaemonSet" else {"nodeAffinity": PLATFORM_TERMS}
        ), name
        assert all(entry in spec["tolerations"] for entry in ROLE_TOLERATIONS), name
        assert spec["nodeSelector"] == {"kubernetes.io/os": "linux"}, name
        assert all(container["resources"]["requests"]["cpu"] for container in spec["containers"]), name


def test_the_real_charts_take_replicas_spread_priority_and_the_mirror(charts):
    found = list(rendered(EVERYTHING, charts))
    known = [
        one
        for one in workloads.platform(load(EVERYTHING))
        if one.kind == "Deployment" and "proxy" not in one.name
    ]
    assert len(known) == sum(one["kind"] == "Deployment" for one in found)
    for workload in known:
        (one,) = [
            x
            for x in found
            if selects_labels(
                {"matchLabels": workload.labels}, x["spec"]["template"]["metadata"].get("labels", {})
            )
        ]
        spec = one["spec"]["template"]["spec"]
        assert one["spec"].get("replicas", 1) == (2 if workload.scalable else 1), workload.name
        assert ("topologySpreadConstraints" in spec) == ("spread" not in workload.lacks), workload.name
        assert ("priorityClassName" in spec) == ("priority_class" not in workload.lacks), workload.name
    images = [
        container["image"] for one in found for container in one["spec"]["template"]["spec"]["containers"]
    ]
    assert [image for image in images if not image.startswith("mirror.example.com/ai/")] == []


def test_on_openshift_only_the_llm_controller_keeps_a_fixed_id(charts):
    config = {**OPERATED, "models": [{**QWEN, "workers": 1}, SMOL], "cluster": {"openshift": True}}
    fixed = [one for one in rendered(config, charts) if re.search("runAsUser|runAsGroup|fsGroup", str(one))]
    assert [one["metadata"]["name"] for one in fixed] == ["llmisvc-controller-manager"]


def test_the_images_that_we_repeat_are_the_presets_own(charts):
    presets = "".join(path.read_text() for path in (charts / versions.KSERVE_PRESETS.name).rglob("*.yaml"))
    for image in (versions.LLM_CUDA_IMAGE, versions.LLM_SIDECAR_IMAGE, versions.LLM_ROUTER_IMAGE):
        assert image in presets
