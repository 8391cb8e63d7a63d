"""The real webhooks and finalizers let everything go, and the platform can then be installed again."""

import pytest

from node_topology import names

from ..harness import metrics
from ..harness.waiting import eventually
from .placement import assert_all_placed, assert_jobs_placed


def test_destroy_is_refused_while_the_database_is_protected(stack):
    before = {pod["metadata"]["uid"] for pod in stack.pods()}
    assert stack.pulumi("destroy", "--yes", "--skip-preview", check=False).returncode
    assert {pod["metadata"]["uid"] for pod in stack.pods()} == before


@pytest.fixture(scope="module")
def destroyed(stack):
    stack.up(postgresql={**stack.config["postgresql"], "protect": False})
    stack.pulumi("destroy", "--yes", "--skip-preview")


def test_destroy_leaves_no_pod_webhook_or_finalizer(stack, destroyed):
    def gone():
        assert stack.items("v1", "pods") == []
        namespaces = stack.items("v1", "namespaces")
        assert [each["metadata"]["name"] for each in namespaces if each["status"]["phase"] != "Active"] == []
        definitions = stack.items("apiextensions.k8s.io/v1", "customresourcedefinitions")
        assert [
            each["metadata"]["name"] for each in definitions if "deletionTimestamp" in each["metadata"]
        ] == []

    eventually(gone)
    for kind in ("mutating", "validating"):
        assert stack.items("admissionregistration.k8s.io/v1", f"{kind}webhookconfigurations") == []
    assert not any(names.CLASS_LABEL in node["metadata"]["labels"] for node in stack.items("v1", "nodes"))
    presets = "llminferenceserviceconfig.kserve-webhook-server.v1alpha2.validator"
    assert presets in metrics.admitted(stack, "DELETE")
    assert metrics.refusals(stack) == []


def test_it_installs_again_and_is_dedicated_from_the_start(stack, destroyed):
    earlier = len(stack.pods_ever())
    stack.up(node_topology_enabled=True, topology={"enforcement": "dedicated"})
    assert_jobs_placed(stack, stack.pods_ever()[earlier:], "dedicated")
    eventually(lambda: assert_all_placed(stack, "dedicated"))
