"""What the `cluster` section, a pull secret and a chart's version change in the program's resources."""

import json
import re
from types import SimpleNamespace

import pulumi
import pytest

from components.support import connection
from node_topology.errors import ProblemsError
from node_topology.settings import load
from tests.components.mocks import EVERYTHING, found_under, record, register
from tests.reference import BASE, QWEN, SMOL


def inputs(config):
    return {one.name: one.inputs for one in register(config)}


@pytest.fixture(scope="module")
def everything():
    return inputs(EVERYTHING)


def download(spec):
    (container,) = [one for one in spec["initContainers"] if one["name"] == "storage-initializer"]
    return {one["name"]: one.get("value") for one in container["env"]}


def test_another_dns_domain_reaches_every_name(everything):
    text = json.dumps(everything)
    assert "cluster.local" not in text and text.count(".svc.corp.internal") >= 4
    assert everything["envoy-gateway-release"]["values"]["kubernetesClusterDomain"] == "corp.internal"


def test_the_proxy_reaches_downloads_and_cert_manager_unless_a_model_has_its_own(everything):
    for found in (
        download(everything["qwen-server"]["spec"]["template"]),
        everything["cert-manager-release"]["values"],
    ):
        assert (
            found["https_proxy"] == "http://proxy.example.com:3128" and ".corp.internal" in found["no_proxy"]
        )
    own = inputs({**EVERYTHING, "models": [{**SMOL, "env": {"HTTPS_PROXY": "http://own"}}]})
    assert "proxy.example.com" not in json.dumps(own["smol-server"])


def test_the_s3_ca_is_mounted_for_a_private_endpoint_only(everything):
    spec = everything["stored-server"]["spec"]["predictor"]
    assert download(spec)["AWS_CA_BUNDLE"] == "/etc/s3-ca/ca.crt"
    assert {"name": "s3-ca", "configMap": {"name": everything["stored-s3-ca"]["metadata"]["name"]}} in spec[
        "volumes"
    ]
    assert "AWS_CA_BUNDLE" not in download(everything["smol-server"]["spec"]["predictor"])


def test_whatever_has_pods_names_a_pull_secret_that_is_made(everything):
    made = {one["metadata"]["name"] for one in everything.values() if one.get("kind") == "Secret"}
    for name, one in everything.items():
        if found_under("tolerations", one):
            named = set(re.findall(r"node-topology-pull-[\w-]+", json.dumps(one)))
            assert named and named <= made, name


def test_openshift_chooses_every_user_id():
    found = inputs({**BASE, "cluster": {"openshift": True}})
    removed = [
        name for name, one in found.items() if one.pop("valueYamlFiles", None) and one["allowNullValues"]
    ]
    assert sorted(removed) == [
        "envoy-gateway-release",
        "metallb-release",
        "postgresql-release",
    ]
    assert "runAsUser" not in json.dumps(found)
    notes = found["ai-gateway-gateway"]["metadata"]["annotations"]
    assert notes["aigateway.envoyproxy.io/gateway-config"] == found["ai-gateway-config"]["metadata"]["name"]


@pytest.mark.parametrize(
    ("keys", "user"),
    [
        ({}, 1000),
        ({"image": "a/b:1"}, None),
        ({"model": "pvc://c/m"}, None),
        ({"image": "a/b:1", "run_as_user": 7}, 7),
    ],
)
def test_a_predictor_keeps_its_images_user_only_where_it_may_need_to(keys, user):
    (server,) = inputs({**BASE, "models": [{**SMOL, **keys}]})["smol-server"]["spec"]["predictor"][
        "containers"
    ]
    assert server.get("securityContext", {}).get("runAsUser") == user


def test_kserves_images_name_their_registry():
    found = inputs(BASE)
    for release in ("kserve-release", "kserve-llm-release"):
        images = found_under("image", found[release]["values"]).values()
        assert images and all(image.startswith("docker.io/") for image in images)


def test_a_version_reaches_each_chart_of_its_service():
    found = inputs({**BASE, "envoy_gateway": {"version": "v1.9.0"}, "models": [QWEN]})
    assert found["envoy-gateway-release"]["version"] == "v1.9.0"
    assert found["gateway-crds-apply"]["environment"]["NT_VERSION"] == "v1.9.0"


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"cluster": {"proxy": "http://me:hunter2@proxy:3128"}}, "cluster.proxy: its value holds a password"),
        ({"cluster": {"proxy": "proxy:3128"}}, "Write it like http://"),
        ({"kserve": {"version": 0.2}}, "kserve.version: 0.2 was read as a number"),
        ({"kserve": {"version": "v1", "install": False}}, "kserve.version: has no effect"),
        ({"kserve": {"version": "v1"}, "charts": {"directory": "x"}}, "kserve.version: has no effect"),
        ({"keycloak": {"ca_certificate": "PEM"}}, "keycloak.ca_certificate: is for an existing"),
    ],
)
def test_what_cannot_work_is_refused_by_name(config, said):
    with pytest.raises(ProblemsError) as refusal:
        load(config)
    assert said in str(refusal.value) and "hunter2" not in str(refusal.value)


def test_a_stack_of_an_organisation_is_asked_for_by_its_full_name(monkeypatch):
    seen = SimpleNamespace()
    monkeypatch.setattr(pulumi, "get_organization", lambda: "acme")
    record(lambda: setattr(seen, "name", connection.stack_name()))
    assert seen.name == "acme/node-topology/test"
    assert inputs(BASE)["installation-begin"]["full_stack"] == seen.name
