"""Pulumi's options mean what Pulumi says they mean. The tests share one install, and run in order."""

import pytest

from node_topology.kube import kinds
from tests.reference import BASE, QWEN, SMOL

pytestmark = pytest.mark.sandbox

CONFIG = {**BASE, "keycloak": {"admin_console": False}, "gateways": {"model_hosts": False}}
SMOL_PATH = kinds.INFERENCE_SERVICE.path("inference-services", "smol")
QWEN_URN = "urn:pulumi:dev::node-topology::node-topology:index:LLMInferenceService::qwen"


@pytest.fixture(scope="module")
def project(new_project):
    made = new_project()
    made.up({**CONFIG, "models": [QWEN, SMOL]})
    return made


def test_a_targeted_up_leaves_a_removed_model_that_it_does_not_target(project):
    before = project.cluster.get(SMOL_PATH)["metadata"]["uid"]
    project.configure({**CONFIG, "models": [{**QWEN, "args": ["--seed=1"]}]})
    project.pulumi("up", "--yes", "--skip-preview", "--target", QWEN_URN, "--target-dependents")
    assert project.cluster.get(SMOL_PATH)["metadata"]["uid"] == before
    assert [pod["spec"]["containers"][0]["args"][-1] for pod in project.pods("qwen")] == ["--seed=1"]
