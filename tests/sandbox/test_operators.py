"""The stand-in operators, on the stand-in charts: the pods that they make, and what they do when things change."""

import base64
import json

import pytest
from cryptography import x509

from node_topology.catalog import versions
from node_topology.kube import kinds
from node_topology.kube.objects import dig, holds, is_terminating
from node_topology.sandbox import charts

pytestmark = pytest.mark.sandbox
CRDS = {"crds": {"enabled": True, "gatewayAPI": {"enabled": True}, "envoyGateway": {"enabled": True}}}
SERVER = {"name": "main", "image": "server", "resources": {"requests": {"cpu": "1"}}}


def on(node):
    return {"nodeSelector": {"kubernetes.io/hostname": node}}


@pytest.fixture(scope="module")
def cluster(start_module_sandbox):
    sandbox = start_module_sandbox(charts=charts.stand_ins())
    for chart in versions.CHARTS:
        folder = charts.stand_ins() / chart.name
        sandbox.run(
            "helm", "install", chart.release, folder, "--no-hooks", "--values=-", input=json.dumps(CRDS)
        )
    with sandbox.cluster() as client:
        yield client


@pytest.fixture
def put(cluster, eventually):
    """Applies a resource and, given a condition, waits for it."""

    def apply(kind, name, spec, until=None, namespace="default"):
        path = kind.path(namespace, name)
        cluster.apply(
            path,
            {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}, "spec": spec},
        )
        if until:
            eventually(lambda: holds(cluster.get(path), until))
        return path

    return apply


def pods(cluster, labels):
    found = cluster.items(kinds.POD.path("default"), labels=labels)
    return {pod["metadata"]["name"]: pod for pod in found if holds(pod, "Ready") and not is_terminating(pod)}


def nodes(cluster, labels):
    return sorted(pod["spec"]["nodeName"] for pod in pods(cluster, labels).values())


def test_a_certificate_is_signed_by_its_issuers_authority(cluster, put):
    def by(issuer):
        return {"issuerRef": {"kind": "ClusterIssuer", "name": issuer}}

    leaf = put(kinds.CERTIFICATE, "leaf", {"secretName": "leaf", "dnsNames": ["a.example.com"], **by("ca")})
    put(kinds.CLUSTER_ISSUER, "ca", {"ca": {"secretName": "ca"}}, namespace="")
    put(kinds.CLUSTER_ISSUER, "self", {"selfSigned": {}}, "Ready", namespace="")
    assert not holds(cluster.get(leaf), "Ready")
    put(kinds.CERTIFICATE, "ca", {"secretName": "ca", "isCA": True, **by("self")}, "Ready")
    put(kinds.CERTIFICATE, "leaf", cluster.get(leaf)["spec"], "Ready")
    data = cluster.get(kinds.SECRET.path("default", "leaf"))["data"]
    issued, authority = (
        x509.load_pem_x509_certificate(base64.b64decode(data[k])) for k in ("tls.crt", "ca.crt")
    )
    issued.verify_directly_issued_by(authority)
    assert issued.subject != authority.subject


def test_a_gateway_gets_proxies_and_an_address_and_takes_them_along(cluster, put, eventually):
    settings = {"envoyDeployment": {"replicas": 2, "pod": on("worker-2")}}
    put(kinds.ENVOY_PROXY, "proxy", {"provider": {"type": "Kubernetes", "kubernetes": settings}})
    named = {"kind": "EnvoyProxy", "name": "proxy", "namespace": "default"}
    spec = {"controllerName": "gateway.envoyproxy.io/gatewayclass-controller", "parametersRef": named}
    owner = put(kinds.GATEWAY_CLASS, "envoy", spec, "Accepted", namespace="")
    listeners = [{"name": "web", "port": 80, "protocol": "HTTP"}]
    gateway = put(kinds.GATEWAY, "door", {"gatewayClassName": "envoy", "listeners": listeners}, "Accepted")
    proxies = "gateway.envoyproxy.io/owning-gateway-name=door"
    eventually(lambda: nodes(cluster, proxies) == ["worker-2"] * 2)
    assert not holds(cluster.get(gateway), "Programmed")

    put(kinds.ADDRESS_POOL, "pool", {"addresses": ["192.0.2.8-192.0.2.9"]})
    eventually(lambda: holds(cluster.get(gateway), "Programmed"))
    assert cluster.get(gateway)["status"]["addresses"][0]["value"] == "192.0.2.8"
    cluster.delete(owner)
    assert cluster.find(owner), "a class in use is held by its finalizer"
    cluster.delete(gateway)
    eventually(lambda: not cluster.find(owner) and not pods(cluster, proxies))


def test_a_database_rolls_fails_over_and_stays_with_its_volumes(cluster, put, eventually):
    instances = "cnpg.io/cluster=db,cnpg.io/podRole=instance"

    def uids():
        return {pod["metadata"]["uid"] for pod in pods(cluster, instances).values()}

    def primary():
        return next(iter(pods(cluster, f"{instances},cnpg.io/instanceRole=primary").values()), None)

    spec = {"instances": 2, "storage": {"size": "1Gi"}, "primaryUpdateMethod": "switchover"}
    path = put(kinds.DATABASE, "db", spec, "Ready")
    homes, before = nodes(cluster, instances), uids()
    assert len(set(homes)) == 2

    put(kinds.DATABASE, "db", {**spec, "resources": {"requests": {"cpu": "2"}}})
    eventually(lambda: len(uids() - before) == 2 and holds(cluster.get(path), "Ready"))
    assert nodes(cluster, instances) == homes

    node = eventually(primary)["spec"]["nodeName"]
    cluster.patch(kinds.NODE.path(name=node), {"spec": {"unschedulable": True}})
    eventually(lambda: dig(primary(), "spec", "nodeName") in set(homes) - {node})
    cluster.patch(kinds.NODE.path(name=node), {"spec": {"unschedulable": False}})

    before = uids()
    cluster.delete(kinds.POD.path("default", "db-1"))
    eventually(lambda: len(uids() - before) == 1 and nodes(cluster, instances) == homes)


def test_a_predictor_follows_its_placement(cluster, put, eventually):
    for node in ("worker-1", "worker-3"):
        predictor = {"minReplicas": 2, "containers": [SERVER], **on(node)}
        put(kinds.INFERENCE_SERVICE, "small", {"predictor": predictor}, "Ready")
        eventually(lambda node=node: nodes(cluster, "serving.kserve.io/inferenceservice=small") == [node] * 2)


def test_each_pod_spec_of_an_llm_is_placed_by_itself_and_goes_with_it(cluster, put, eventually):
    spec = {
        "model": {"uri": "hf://example/big"},
        "parallelism": {"pipeline": 3},
        "template": {"containers": [{**SERVER, "readinessProbe": {"timeoutSeconds": 5}}], **on("worker-1")},
        "worker": on("worker-2"),
        "prefill": {"template": on("worker-3")},
        "router": {"route": {}, "scheduler": {"template": on("worker-1")}},
    }
    path = put(kinds.LLM_SERVICE, "big", spec, "Ready")
    expected = {
        "workload-leader": ["worker-1"],
        "workload-worker": ["worker-2"] * 2,
        "workload-prefill": ["worker-3"],
        "router-scheduler": ["worker-1"],
    }
    part = "app.kubernetes.io/component=llminferenceservice-"
    eventually(lambda: {name: nodes(cluster, part + name) for name in expected} == expected)
    cluster.delete(path)
    eventually(lambda: not cluster.find(path) and not pods(cluster, "app.kubernetes.io/name=big"))
