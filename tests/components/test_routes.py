"""What routes, adapters, a new served name and KEDA register. conformance/serving sends real calls through them."""

import re

import pulumi
import pytest

from components import Platform
from components.routing import object_name
from tests.components.mocks import register
from tests.docs.manual import blocks
from tests.reference import BASE, PLATFORM_TERMS, QWEN, SMOL
from tests.unit.test_diff import changes, section

SQL = {"name": "team/sql.v1", "model": "o/sql"}
MODELS = [{**QWEN, "adapters": [SQL]}, SMOL]
SCALED = {"autoscale": {"max_replicas": 4, "requests_per_replica": 16}, "replicas": 2}
MONITORED = {"monitoring": {"enabled": True}}


def made(*routes, **config):
    return {one.name: one for one in register({**BASE, "models": MODELS, "routes": routes, **config})}


def of_route(found, kind):
    return [one for name, one in found.items() if one.kind == kind and ".route" in name]


@pytest.fixture(scope="module")
def canary():
    route = {"name": "chat", "models": {"smol": 10, "qwen": 90}, "fallback": SQL["name"]}
    return made(route, clients=[{"name": "team", "tokens_per_hour": 9}])


def test_a_route_splits_by_weight_and_falls_back_under_the_gateways_budgets(canary):
    (route,), (policy,) = (of_route(canary, kind) for kind in ("AIGatewayRoute", "BackendTrafficPolicy"))
    backends = route.inputs["spec"]["rules"][0]["backendRefs"]
    hosts = {
        one.inputs["metadata"]["name"]: one.inputs["spec"]["endpoints"][0]["fqdn"]["hostname"].split(".")[0]
        for one in of_route(canary, "Backend")
    }

    assert [
        (hosts[one["name"]], one["modelNameOverride"], one.get("weight"), one.get("priority"))
        for one in backends
    ] == [
        ("qwen-kserve-workload-svc", "qwen", 90, None),
        ("smol-predictor", "smol", 10, None),
        ("qwen-kserve-workload-svc", SQL["name"], None, 1),
    ]
    assert policy.inputs["spec"]["targetRefs"][0]["name"] == route.inputs["metadata"]["name"]
    assert policy.inputs["spec"]["mergeType"] == "StrategicMerge"
    assert all(
        one.inputs["spec"]["llmRequestCosts"] for one in canary.values() if one.kind == "AIGatewayRoute"
    )


def test_new_weights_keep_the_route_and_new_models_make_another_that_the_patch_names():
    def revision(**models):
        found = made({"name": "chat", "models": models})
        (route,), (patch,) = (of_route(found, kind) for kind in ("AIGatewayRoute", "EnvoyPatchPolicy"))
        assert f"!= 'httproute/llm-services/{route.inputs['metadata']['name']}/rule/0'" in str(
            patch.inputs
        ).replace("\\", "")
        return route.name, route.inputs["spec"]["rules"][0]["backendRefs"][0].get("kind")

    assert revision(qwen=90, smol=10) == revision(smol=50, qwen=50) != revision(qwen=100, smol=0)
    assert revision(qwen=1)[1] == "InferencePool"


def test_each_name_is_listed_and_described_once_even_if_a_route_has_taken_it_over():
    found = made({"name": "qwen", "models": "smol"}, {"name": "a.b", "models": "smol"}).values()
    rules = [
        (one.kind, rule)
        for one in found
        if one.kind and "Route" in one.kind
        for rule in one.inputs["spec"].get("rules", ())
    ]
    headers = [
        header for kind, rule in rules if kind == "AIGatewayRoute" for header in rule["matches"][0]["headers"]
    ]
    paths = [rule["matches"][0]["path"]["value"] for _, rule in rules if rule["matches"][0].get("method")]
    names = sorted(["qwen", "smol", "a.b", SQL["name"]])

    assert sorted(one["value"] for one in headers if one["type"] == "Exact") == names
    assert sorted(path.removeprefix("/v1/models/") for path in paths) == names
    patterns = [one["value"] for one in headers if one["type"] != "Exact"]
    assert [sum(bool(re.fullmatch(one, name)) for one in patterns) for name in ("qwen", "a.b", "axb")] == [
        1,
        1,
        0,
    ]


def test_names_that_differ_get_objects_that_differ():
    names = [object_name(name) for name in ("a.b", "a-b", "A-b", "a/b", "_", "é", "x" * 253, "x" * 252)]
    assert len(set(names)) == len(names)
    assert all(re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,48}[a-z0-9])?", name) for name in names)


@pytest.mark.parametrize("model", [QWEN, SMOL])
def test_a_renamed_model_gets_a_new_route_that_sends_the_first_name(model):
    found = made(models=[{**model, "served_name": "new", "internal_name": "first"}])
    (route,) = [one for one in found.values() if one.kind == "AIGatewayRoute"]
    (rule,) = route.inputs["spec"]["rules"]

    assert route.name != f"{model['name']}-route"
    assert (rule["matches"][0]["headers"][0]["value"], rule["backendRefs"][0]["modelNameOverride"]) == (
        "new",
        "first",
    )


def test_keda_scales_both_kinds_and_nothing_else_does():
    found = made(models=[QWEN | SCALED, SMOL | SCALED], **MONITORED)
    scalers = [found[f"{name}-scaled-object"].inputs["spec"] for name in ("qwen", "smol")]

    assert [one["scaleTargetRef"]["name"] for one in scalers] == ["qwen-kserve", "smol-predictor"]
    assert {
        (one["minReplicaCount"], one["maxReplicaCount"], one["triggers"][0]["metadata"]["threshold"])
        for one in scalers
    } == {(2, 4, "16")}
    assert "replicas" not in found["qwen-server"].inputs["spec"] and "qwen-autoscaler" not in found
    assert (
        found["smol-server"].inputs["metadata"]["annotations"]["serving.kserve.io/autoscalerClass"]
        == "external"
    )
    values = found["keda-release"].inputs["values"]
    assert [values[part]["affinity"] for part in ("operator", "metricsServer")] == [
        {"nodeAffinity": PLATFORM_TERMS}
    ] * 2


def test_diff_names_routes_adapters_parsers_and_scaling():
    old = {
        "models": MODELS,
        "routes": [{"name": "a.b", "models": "qwen"}, {"name": "gone", "models": SQL["name"]}],
    }
    law = {"name": "law", "model": "pvc://tuned/law"}
    new = {
        "models": [{**QWEN, "adapters": [law], "tool_parser": "hermes"}, SMOL | SCALED],
        "routes": [{"name": "a.b", "models": {"qwen": 9, "smol": 1}, "fallback": "law"}],
    }
    found = changes(old | MONITORED, new | MONITORED)

    assert section(found, "Routes") == [
        "a.b: qwen 100% -> qwen 90%, smol 10%, fallback law.",
        "gone: removed (team/sql.v1 100%).",
    ]
    assert section(found, "Models") == [
        "qwen: tool parser none -> hermes; adapter team/sql.v1 hf://o/sql -> none; "
        "adapter law none -> pvc://tuned/law; pods restart.",
        "smol: 1 replica -> 2 to 4 replicas of 16 requests each; pods restart.",
    ]
    assert [line.split('"')[1] for line in found.downtime] == [SQL["name"], "gone"]


def test_diff_expects_no_downtime_when_a_route_keeps_the_name_of_a_removed_model():
    assert not changes({}, {"models": [SMOL], "routes": [{"name": "qwen", "models": "smol"}]}).downtime


def test_the_manuals_transformation_reaches_the_models_resource(monkeypatch):
    (example,) = [text for text in blocks("python", "python-api.md") if "transformation" in text]
    monkeypatch.setattr("node_topology.components.run", lambda: None)
    added = []
    with monkeypatch.context() as patch:
        patch.setattr(pulumi.runtime, "register_stack_transformation", added.append)
        exec(example, {})

    def transformed(*args):
        pulumi.runtime.register_stack_transformation(*added)
        return Platform(*args)

    monkeypatch.setattr("tests.components.mocks.Platform", transformed)
    assert made()["qwen-server"].inputs["spec"]["template"]["hostAliases"][0]["ip"] == "192.0.2.7"


def test_ai_gateways_objects_are_deleted_in_the_background_so_that_its_finalizer_is_lifted(canary):
    its = [one for one in canary.values() if one.kind in ("AIGatewayRoute", "AIServiceBackend")]
    kinds = [one.kind for one in its]
    assert kinds.count("AIServiceBackend") == 4  # two of the route, and those of smol and of the adapter
    assert "AIGatewayRoute" in kinds
    notes = [one.inputs["metadata"]["annotations"] for one in its]
    assert {one.get("pulumi.com/deletionPropagationPolicy") for one in notes} == {"background"}
