"""`node-topology diff`, on the steps of a preview. tests/stack runs it on the real engine."""

import json
from dataclasses import asdict

import click
import pytest

from node_topology.diff import Changes, markdown_text, table_text
from node_topology.diff.clients import clients
from node_topology.diff.steps import Resource
from node_topology.policy import TopologyPolicy
from node_topology.settings import Topology
from tests.components import mocks
from tests.docs.manual import blocks
from tests.reference import BACKUP, BASE, QWEN, SMOL


def step(name, kind, old, new):
    states = {
        f"{age}State": {"type": f"kubernetes:x:{kind}", "inputs": one}
        for age, one in (("old", old), ("new", new))
    }
    return {"op": "update", "urn": f"urn:pulumi:dev::p::kubernetes:x:{kind}::{name}", **states}


def test_only_the_rules_that_differ_are_shown_and_a_new_count_restarts_nothing():
    soft, bounded = (
        {"values": {"controller": TopologyPolicy(topology=Topology(enforcement=mode)).placement("platform")}}
        for mode in ("soft", "bounded")
    )
    steps = [
        step("metallb-release", "Release", soft, bounded),
        step("keycloak-server", "StatefulSet", {"spec": {"replicas": 1}}, {"spec": {"replicas": 2}}),
    ]
    warning = {"severity": "warning", "message": "warning: models[0]: <b>|@all\n  Fix: Wait.\n"}
    assert markdown_text(Changes.of({"steps": steps, "diagnostics": [warning]})).splitlines() == [
        *("**Warnings**", "", r"- models\[0\]: \<b\>\|\@all. Fix: Wait."),
        *("", "**Resources whose pods restart**", "", "- metallb-release", ""),
        "| Resource | Diff | Rules (weight) |",
        "| --- | --- | --- |",
        "| metallb-release | + values.controller.affinity | requires workload-class In platform or fallback Exists |",
        *("", "Resources: 0 to create, 2 to update, 0 to replace, 0 to delete."),
    ]


@pytest.mark.parametrize(
    ("kind", "key", "restarts"),
    [
        ("Cluster", "stopDelay", True),
        ("Cluster", "smartShutdownTimeout", False),
        ("EnvoyProxy", "bootstrap", True),
        ("EnvoyProxy", "filterOrder", False),
    ],
)
def test_a_field_that_an_upgrade_adds_is_a_restart_if_the_operator_puts_it_into_the_pod(kind, key, restarts):
    found = Changes.of({"steps": [step("upgraded", kind, {"spec": {}}, {"spec": {key: 1}})]})
    assert section(found, "Resources whose pods restart") == ["upgraded"] * restarts


def changes(old, new, replaced=(), **options):
    """Between the resources that the program registers for two configs."""
    before, after = (
        {one.name: {"type": one.type, "inputs": one.inputs} for one in registered}
        for registered in (mocks.register({**BASE, **old}), mocks.register({**BASE, **new}, **options))
    )
    steps = []
    for name in before | after:
        first, second = before.get(name), after.get(name)
        kept = "replace" if name in replaced else "same" if first == second else "update"
        operation = kept if first and second else "create" if second else "delete"
        steps.append({"op": operation, "urn": f"urn::{name}", "oldState": first, "newState": second})
    return Changes.of({"steps": steps})


def section(found, title):
    parts = {part.split("\n")[0]: part for part in click.unstyle(table_text(found)).split("\n\n")}
    return [line.strip() for line in parts.get(title, "").replace("\n    ", " ").splitlines()[1:]]


def test_the_manuals_example_is_real_output():
    search = {"name": "search", "models": ["smol"], "tokens_per_hour": 1_000_000}
    old = {"clients": [search, {"name": "assistant"}]}
    new = {
        "models": [{**QWEN, "model": "Qwen/Qwen2.5-1.5B-Instruct"}],
        "clients": [{**search, "models": ["qwen"], "tokens_per_hour": 5_000_000}, {"name": "assistant"}],
    }
    text = click.unstyle(table_text(changes(old, new)))
    assert blocks("text", "reviewing.md") == [text.partition("\nResources whose")[0]]
    assert "smol-server" in text.partition("Resources that are deleted")[2]


@pytest.mark.parametrize("model", [QWEN, SMOL], ids=["LLMInferenceService", "InferenceService"])
@pytest.mark.parametrize(
    ("keys", "old", "new"),
    [
        ({}, "hf://a/one", "hf://a/two:v2"),
        ({"cache": {"size": "10Gi"}}, "hf://a/one", "hf://a/two"),
        ({"kserve_download": True}, "hf://a/one", "s3://bucket/two"),
        ({}, "pvc://claim/one", "oci://registry.example.com/two:1"),
    ],
)
def test_a_new_source_is_named_wherever_the_download_is(model, keys, old, new):
    found = changes(*({"models": [{**model, **keys, "model": source}]} for source in (old, new)))
    assert section(found, "Models") == [f"{model['name']}: source {old} -> {new}; pods restart."]
    assert not found.downtime


def test_credentials_in_a_source_are_not_shown():
    spec = {"model": {"uri": "https://me:hunter2@example.com/m.tar?sig=hunter2"}}
    found = Changes.of({"steps": [step("m", "LLMInferenceService", {"spec": "[secret]"}, {"spec": spec})]})
    assert found.models[0].new.source == "https://example.com/m.tar?..."
    assert "hunter2" not in json.dumps(asdict(found))


def test_models_that_come_are_parked_scale_or_get_another_name():
    scale = {"autoscale": {"max_replicas": 4}}
    old = [QWEN, SMOL, {**QWEN, "name": "parked"}, {**SMOL, "name": "chat"}, {**SMOL, "name": "same"}]
    new = [
        *({**QWEN, **scale, "replicas": 2}, {**SMOL, **scale}, {**old[2], "replicas": 0}),
        *({**old[3], "served_name": "chat-v2"}, old[4], {**QWEN, "name": "added", "replicas": 3}),
    ]
    found = changes({"models": old}, {"models": new})
    assert section(found, "Models") == [
        'added: added (hf://Qwen/Qwen2.5-0.5B-Instruct, served as "added", 3 replicas).',
        'chat: served as "chat" -> "chat-v2"; pods restart.',
        'parked: removed (hf://Qwen/Qwen2.5-0.5B-Instruct, served as "parked", 1 replica).',
        "qwen: 1 replica -> 2 to 4 replicas.",
        "smol: 1 replica -> 1 to 4 replicas.",
    ]
    assert [text.split()[2] for text in found.downtime] == ['"chat"', '"parked"']


def test_clients_that_come_go_or_change():
    old = [{"name": name} for name in ("a", "b", "rotated")] + [{"name": "gone", "tokens_per_hour": 10}]
    new = [*old[:2], {"name": "rotated", "models": ["qwen", "smol"], "secret_version": 2}]
    new.append({"name": "new", "models": ["big"], "tokens_per_hour": 2000})
    found = changes({"clients": old}, {"clients": new, "models": [QWEN, SMOL, {**QWEN, "name": "big"}]})
    assert section(found, "Clients") == [
        "a, b: may now also call big.",
        "gone: removed (could call qwen, smol; budget 10 tokens an hour).",
        "new: added (may call big; budget 2,000 tokens an hour).",
        "rotated: new secret, so the old one stops working.",
    ]
    assert asdict(found)["clients"][0]["new"]["models"] == ("big", "qwen", "smol")


def test_keys_groups_and_limits():
    ide, people = {"name": "ide", "api_key": True}, {"name": "people", "group": "ml"}
    old = [ide, {**ide, "name": "kept"}, people]
    new = [
        {**ide, "secret_version": 2},
        {**ide, "name": "kept", "secret_version": 2, "previous_key_version": 1},
        {**people, "group": "all", "tokens_per_day": 5000, "requests_per_minute": 60},
        {**ide, "name": "ui"},
    ]
    assert section(changes({"clients": old}, {"clients": new}), "Clients") == [
        "ide: new secret, so the old one stops working; new API key; API key 1 stops working.",
        "kept: new secret, so the old one stops working; new API key.",
        "people: budget unlimited -> 5,000 tokens a day and 60 requests a minute; group ml -> all.",
        "ui: added (may call qwen, smol; budget unlimited; API key).",
    ]


def test_the_rules_of_an_earlier_release_are_read_as_the_same_clients():
    principal = {
        "jwt": {"claims": [{"name": "azp", "values": ["a"]}]},
        "headers": [{"name": "x-ai-eg-model", "values": ["qwen"]}],
    }
    rules = {"spec": {"authorization": {"rules": [{"action": "Allow", "principal": principal}]}}}
    now = mocks.register({**BASE, "clients": [{"name": "a", "models": ["qwen"]}]})
    patches = [Resource(one.name, one.kind, one.inputs) for one in now]
    assert clients([Resource("token", "SecurityPolicy", rules)]) == clients(patches) != {}


def grown(model, **keys):
    return {"models": [{**model, **keys}]}, {"models": [{**model, **keys, "memory": "32Gi"}]}


@pytest.mark.parametrize(
    ("old", "new", "options", "said"),
    [
        (*grown(QWEN), {}, []),
        (*grown(QWEN), {"stop_first": ["qwen"]}, ["its only replica stops"]),
        (*grown(SMOL), {"stop_first": ["smol"]}, ["its only replica stops"]),
        (*grown(SMOL, replicas=2), {"stop_first": ["smol"]}, []),
        (*grown(QWEN, replicas=2, gpus=1, prefill={}), {"stop_first": ["qwen"]}, ["its only replica stops"]),
        (*grown(QWEN, gpus=1, workers=1), {}, ["its only replica stops"]),
        (*grown(QWEN, replicas=2), {"replaced": ["qwen-server"]}, ["creates it again"]),
        ({}, {"gateways": {"max_request_size": "20Mi"}}, {}, ["all of its routers"]),
        ({}, {"domain": "ai.example.org"}, {}, ["Keycloak's only pod", "auth.ai.example.org"]),
        ({}, {"postgresql": {"backup": BACKUP}}, {}, ["Keycloak's database"]),
        ({"high_availability": True}, {"high_availability": True, "keycloak": {"image": "a/b:1"}}, {}, []),
        ({"keycloak": {"replicas": 2}}, {"keycloak": {"image": "a/b:1"}}, {}, ["Keycloak's only pod"]),
        (
            {"postgresql": {"backup": BACKUP, "instances": 2}},
            {"postgresql": {"backup": BACKUP, "instances": 1}},
            {},
            ["Keycloak's database"],
        ),
    ],
)
def test_downtime_is_named_only_where_no_other_pod_answers(old, new, options, said):
    found = changes(old, new, **options).downtime
    assert len(found) == len(said) and all(words in " ".join(found) for words in said), found


@pytest.mark.parametrize(
    "change",
    [
        {"topology": {"enforcement": "bounded"}},
        {"envoy_ai_gateway": {"version": "1.0.1"}},
        {"envoy_gateway": {"version": "1.9.1"}},
    ],
)
@pytest.mark.parametrize(
    ("both", "moves"),
    [
        ({}, True),
        ({"gateways": {"external_traffic_policy": "Local"}, "high_availability": True}, True),
        ({"gateways": {"external_traffic_policy": "Cluster"}}, False),
        ({"metallb": {"install": False}}, False),
    ],
)
def test_a_new_proxy_is_downtime_where_metallb_may_move_its_address(both, change, moves):
    found = changes(both, both | change).downtime
    assert sum("MetalLB may move" in line for line in found) == moves, found


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"metallb": {**BASE["metallb"], "version": "0.16.2"}}, "its speakers restart."),
        ({"topology": {"priority": {"enabled": True}}}, "its speakers restart."),
        ({"gateways": {"external_traffic_policy": "Local"}}, "its traffic policy changes."),
        ({"metallb": {**BASE["metallb"], "values": {"controller": {"logLevel": "debug"}}}}, None),
    ],
)
def test_what_else_moves_an_address_is_downtime_too(change, cause):
    steady = {"gateways": {"external_traffic_policy": "Cluster"}}
    found = changes(steady, steady | change).downtime
    assert [line.partition(" when ")[2] for line in found if "MetalLB" in line] == ([cause] if cause else [])
