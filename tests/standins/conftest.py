"""One sandbox with the stand-in charts installed, in which each test makes resources of its own.

What these tests expect was seen on the real operators; `make conformance` compares the two again.
"""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from node_topology.catalog import versions
from node_topology.kube.kinds import POD
from node_topology.sandbox import Sandbox, charts, shapes

VALUES = {
    "kserve-resources": {"kserve": {"storage": {"resources": {"requests": {"cpu": "250m"}}}}},
    "cert-manager": {"crds": {"enabled": True}},
    "gateway-crds-helm": {"crds": {"gatewayAPI": {"enabled": True}, "envoyGateway": {"enabled": True}}},
}


class Operators:
    def __init__(self, cluster, eventually):
        self.cluster, self.eventually = cluster, eventually

    def create(self, kind, name, spec, namespace="default"):
        body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}, "spec": spec}
        return self.cluster.create(kind.path(namespace), body)

    def get(self, kind, name):
        return self.eventually(lambda: self.cluster.find(kind.path("default", name)))

    def conditions(self, kind, name):
        status = self.get(kind, name).get("status", {})
        return {each["type"]: each["status"] == "True" for each in status.get("conditions", ())}

    def pods(self, labels, count, namespace="default"):
        """By name, once there are so many and all have been judged by the scheduler."""

        def judged():
            found = list(self.cluster.items(POD.path(namespace), labels=labels))
            done = len(found) == count and all(pod["status"].get("conditions") for pod in found)
            return done and sorted(found, key=lambda pod: pod["metadata"]["name"])

        return self.eventually(judged)


@pytest.fixture(scope="package")
def operators(tmp_path_factory, eventually):
    folder = charts.stand_ins()
    nodes = [*shapes.SHAPES["kubeadm"], shapes.node("gpu-1", devices={"nvidia.com/gpu": 1})]
    options = {"nodes": nodes, "charts": folder, "offline": True}
    with (
        Sandbox.start(tmp_path_factory.mktemp("sandbox"), **options) as sandbox,
        sandbox.cluster() as cluster,
    ):

        def install(chart):
            where = (chart.release, folder / chart.name, f"--namespace={chart.namespace}", "--values=-")
            sandbox.run("helm", "install", *where, input=json.dumps(VALUES.get(chart.name, {})))

        for namespace in {chart.namespace for chart in versions.CHARTS}:
            cluster.create("/api/v1/namespaces", {"metadata": {"name": namespace}})
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(install, set(versions.CHARTS) - {versions.KSERVE, versions.KSERVE_PRESETS}))
        sandbox.run("kubectl", "wait", "--for=condition=Established", "--timeout=120s", "--all", "crd")
        install(versions.KSERVE)  # it holds a custom resource
        yield Operators(cluster, eventually)
