"""A route, a new served name and scaling on requests, on the real engine. The tests run in order."""

import pytest

from node_topology.kube.kinds import AI_ROUTE, AUTOSCALER
from tests.readiness import fewest_ready
from tests.reference import BASE, PLATFORM_TERMS, QWEN, SMOL

pytestmark = [pytest.mark.sandbox, pytest.mark.slow]

PAIRS = [{**one, "replicas": 2, "cpu": 1, "memory": "4Gi"} for one in (QWEN, SMOL)]
CONFIG = {**BASE, "models": PAIRS, "routes": [{"name": "qwen", "models": {"qwen": 90, "smol": 10}}]}


@pytest.fixture(scope="module")
def project(new_project):
    project = new_project()
    project.up(CONFIG)
    return project


def names(project, kind):
    return sorted(one["metadata"]["name"] for one in project.cluster.items(kind.path()))


def test_the_calls_move_after_the_new_route_is_loaded_and_before_the_old_one_goes(project):
    before = set(names(project, AI_ROUTE))
    models = [PAIRS[0], {**PAIRS[1], "served_name": "renamed"}]
    steps = list(
        project.up({**CONFIG, "models": models, "routes": [{"name": "qwen", "models": "smol"}]}).steps
    )
    after = set(names(project, AI_ROUTE))
    (old,), (new,) = ([one for one in part if ".route-" in one] for part in (before - after, after - before))

    for order in (
        [new, f"{new}-loaded", "qwen.route-switch", old],
        ["smol-as-renamed-loaded", "smol-server", f"{new}-smol-ready", "qwen.route-switch", "smol-route"],
    ):
        assert [step for step in steps if step in order] == order
    assert not project.planned()


def test_scaling_on_requests_places_keda_and_loses_no_replica(project):
    scale = {"autoscale": {"max_replicas": 4, "requests_per_replica": 8}}
    with fewest_ready(project.cluster, ["qwen", "smol"]) as fewest:
        project.up({**BASE, "models": [one | scale for one in PAIRS], "monitoring": {"enabled": True}})

    assert fewest == {"qwen": 2, "smol": 2}
    assert names(project, AUTOSCALER) == ["keda-hpa-qwen", "keda-hpa-smol"]
    pods = project.pods("keda")
    assert [(pod["terms"], project.classes()[pod["node"]]) for pod in pods] == [
        (PLATFORM_TERMS, "platform")
    ] * 2
    assert not project.planned() and not project.faults()


def test_keda_goes_with_the_last_model_that_needs_it(project):
    project.up({**BASE, "models": PAIRS})
    assert not project.pods("keda")
    assert names(project, AUTOSCALER) == ["smol-predictor"]
