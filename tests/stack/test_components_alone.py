"""The components in programs of other people's, on a fresh cluster. The tests run in order."""

import json

import pytest
import yaml

from node_topology.kube.kinds import NAMESPACE, POD, STATEFUL_SET
from node_topology.kube.objects import is_ready
from node_topology.nodes import published
from node_topology.records.installation import Record
from tests.components.examples import IMPORTS, IN_ORDER, example
from tests.stack.project import Project

pytestmark = pytest.mark.sandbox

LOCAL_CHARTS = """
import functools, os
charts = Charts(directory=os.environ["NODE_TOPOLOGY_CHARTS"])
for name in [name for name in dir() if name.endswith("Args") and "charts" in globals()[name].__dataclass_fields__]:
    globals()[name] = functools.partial(globals()[name], charts=charts)
"""
EXPORTS = """
import pulumi_kubernetes as k8s
explicit = k8s.Provider("explicit", kubeconfig=os.environ["WHOLE_KUBECONFIG"])
other = ModelArgs(policy=policy, model=Model(name="other", model="a/b"), kserve=kserve)
LLMInferenceService("other", other, pulumi.ResourceOptions(provider=explicit))
pulumi.export("urls", [predictor.url, llm.url, llm.cluster_url, keycloak.token_url])
pulumi.export("model", llm.model_name)
pulumi.export("address", gateway.address)
"""


@pytest.fixture(scope="module")
def own_project(sandbox, tmp_path_factory):
    """Only the stack's settings lead to the cluster: the current context does not exist."""
    kubeconfig = yaml.safe_load(sandbox.kubeconfig.read_text())
    path = tmp_path_factory.mktemp("kube") / "config"
    path.write_text(yaml.safe_dump({**kubeconfig, "current-context": "nowhere"}))
    with sandbox.cluster() as cluster:

        def make(name, program):
            made = Project(sandbox, cluster, tmp_path_factory.mktemp(name), name, IMPORTS + program)
            made.env = {"KUBECONFIG": str(path), "WHOLE_KUBECONFIG": str(sandbox.kubeconfig)}
            made.configure(
                {"kubernetes:context": kubeconfig["current-context"], f"{name}:password": "theirs"}
            )
            return made

        yield make


@pytest.fixture(scope="module")
def first(own_project):
    made = own_project("first", LOCAL_CHARTS + "".join(map(example, IN_ORDER)) + EXPORTS)
    (made.directory / "search" / "templates").mkdir(parents=True)
    (made.directory / "search" / "Chart.yaml").write_text("{apiVersion: v2, name: search, version: 1.0.0}")
    made.up()
    return made


def test_every_docstrings_example_comes_up_and_its_models_are_ready(first):
    for name in ("smol", "qwen", "other"):
        assert [is_ready(pod) for pod in first.pods(name)] == [True]
    outputs = first.outputs()
    assert outputs["urls"] == [
        "http://smol-predictor.inference-services.svc.cluster.local:80/v1",
        "https://ai.example.com/v1",
        "http://qwen-kserve-workload-svc.llm-services.svc.cluster.local:8000/v1",
        "https://auth.example.com/realms/inference/protocol/openid-connect/token",
    ]
    assert outputs["model"] == "qwen" and outputs["address"].startswith("192.0.2.2")
    keycloak = first.cluster.get(STATEFUL_SET.path("keycloak", "keycloak"))["spec"]["template"]["spec"]
    variables = {one["name"]: one.get("value") for one in keycloak["containers"][0]["env"]}
    assert (variables["KC_DB_URL_HOST"], variables["KC_DB_URL_PORT"]) == ("db.example.com", "5432")
    assert first.planned() == {}


def test_a_second_stack_leaves_the_first_ones_labels(first, own_project):
    dedicated = 'policy = TopologyPolicy(topology=Topology(enforcement="dedicated"))\n'
    second = own_project("second", dedicated + example("NodeLabels"))
    before = first.classes(), first.taints(), first.cluster.get(published.PATH)
    assert "belong to the stack first/dev, whose policy differs" in second.up().text
    second.pulumi("destroy", "--yes", "--skip-preview")
    assert (first.classes(), first.taints(), first.cluster.get(published.PATH)) == before


def test_removing_components_deletes_no_namespace_and_no_label_of_a_platform(first):
    namespaces, classes = first.uids(NAMESPACE.path()), first.classes()
    Record("production").write(first.cluster)  # a platform has been installed since
    (first.directory / "__main__.py").write_text("")
    first.up()
    assert first.uids(NAMESPACE.path()) == namespaces
    assert first.classes() == classes and set(classes.values()) == {"platform", "inference"}
    assert "search" not in json.dumps(list(first.cluster.items(POD.path()))) and not first.pods("qwen")
