"""Config that is empty, ambiguous, without effect or past a limit."""

import json

import pytest

from node_topology.catalog.versions import KSERVE
from node_topology.errors import ProblemsError
from node_topology.settings import load
from node_topology.settings.doubts import doubts, misread_numbers
from node_topology.settings.sensitive import unkept_secrets
from tests.reference import BACKUP, BASE, OPERATED

MODEL = {"name": "m", "model": "a/b"}
CROSSED = [{**MODEL, "name": "qwen", "served_name": "old"}, {**MODEL, "name": "next", "served_name": "qwen"}]


def model(**keys):
    return {"models": [{**MODEL, **keys}]}


def client(**keys):
    return {**model(), "clients": [{"name": "a", **keys}]}


def many(models, clients, lists=False):
    names = [f"model-{i}" for i in range(models)]
    return {
        "models": [{**MODEL, "name": name, "served_name": f"{'x' * 60}/{name}"} for name in names],
        "clients": [{"name": f"c{i}", **({"models": names[i:]} if lists else {})} for i in range(clients)],
    }


@pytest.mark.parametrize(
    ("config", "key", "words"),
    [
        (client(models=None), "clients[0].models", "To allow every model, remove the key"),
        (client(models=""), "clients[0].models", "is empty"),
        ({"clients": json.dumps([{"name": "a", "models": None}])}, "clients[0].models", "is empty"),
        (
            {**client(models=["qwen"]), "models": CROSSED},
            "clients[0].models",
            "Write old for the first, or next",
        ),
        (client(tokens_per_hour="1.000"), "clients[0].tokens_per_hour", "Write digits only: 1000."),
        (client(tokens_per_hour="1,000,000"), "clients[0].tokens_per_hour", "Write digits only: 1000000."),
        (client(tokens_per_month=1), "clients[0].tokens_per_month", "Remove it. The keys here are"),
        (client(token_per_huor=1), "clients[0].token_per_huor", "Did you mean tokens_per_hour?"),
        (model(env={"A": None}), "models[0].env.A", "is empty"),
        (model(args=["--api-key=x"]), "models[0].args", "Remove --api-key"),
        (model(args=["--api_key", "x"]), "models[0].args", "Remove --api-key"),
        (model(env={"VLLM_API_KEY": "x"}), "models[0].env", "Remove VLLM_API_KEY"),
        (model(args=["--enable-auto-tool-choice"]), "models[0].args", "--tool-call-parser=hermes"),
        (model(args=["--enable-log-outputs"]), "models[0].args", "Add --enable-log-requests"),
        (model(args=["--host", "localhost"]), "models[0].args", "Remove --host"),
        (
            model(kind="InferenceService", env={"PYTHONPATH": "/x"}),
            "models[0].env.PYTHONPATH",
            "KServe refuses",
        ),
        (
            model(kind="InferenceService", env={"PYTHONPATH": "/x"})
            | {"kserve": {"version": KSERVE.version}},
            "models[0].env.PYTHONPATH",
            "KServe refuses",
        ),
        (model(prefill={}), "models[0].prefill", "NIXL"),
        (many(1, 129), "clients", "at most 128 clients"),
        (many(150, 128, lists=True), "clients", "at most 1200 kB"),
    ],
)
def test_it_is_refused_by_its_key(config, key, words):
    with pytest.raises(ProblemsError) as refused:
        load(config)
    (problem,) = refused.value.problems
    assert problem.key == key and words in str(problem)


@pytest.mark.parametrize(
    "config",
    [
        BASE,
        OPERATED,
        {**client(models=["old", "next", "qwen"]), "models": CROSSED},
        client(tokens_per_hour="1_000"),
        model(args=["--enable-auto-tool-choice", "--tool_call_parser", "hermes", "--host=0.0.0.0"]),
        model(args=["--enable-auto-tool-choice", "--config", "/mnt/models/vllm.yaml"]),
        model(args=["--api-key=x"], prefill={}, replicas=0),
        model(prefill={}, gpus=1),
        model(prefill={}, image="example.com/nixl@sha256:abc"),
        {"monitoring": {"enabled": False, "storage": "50Gi"}},
        many(257, 0),
    ],
)
def test_what_works_passes_without_a_warning(config):
    assert list(doubts(config, load(config))) == []


@pytest.mark.parametrize(
    ("config", "key", "words"),
    [
        (client(tokens_per_hour=None), "clients[0].tokens_per_hour", "is empty"),
        ({"keycloak": {"adminConsole": None}}, "keycloak.admin_console", "is empty"),
        ({"network_policies": "null"}, "network_policies", "is empty"),
        (
            {"topology": {"overrides": {"keycloak": {"enforcement": None}}}},
            "topology.overrides.keycloak.enforcement",
            "is empty",
        ),
        ({"topology": {"platform": {"nodes": []}}}, "topology.platform.nodes", "roles decide"),
        ({"monitoring": {"install": True}}, "monitoring.install", "monitoring.enabled is not true"),
        (
            {"monitoring": {"enabled": True, "install": False, "storage": "8Gi"}},
            "monitoring.storage",
            "install is false",
        ),
        ({"topology": {"priority": {"preempt": True}}}, "topology.priority.preempt", "enabled is not true"),
        ({"lws": {"values": {"a": 1}}}, "lws.values", "no model has workers"),
        ({"rate_limit": {"fail_closed": True}}, "rate_limit.fail_closed", "no client has a limit"),
        ({"cluster": {"no_proxy": ".example.com"}}, "cluster.no_proxy", "cluster.proxy is not set"),
        (model(kind="InferenceService", router=True), "models[0].router", "InferenceService"),
        (model(model="pvc://a", hf_token="t"), "models[0].hf_token", "Hugging Face"),
    ],
)
def test_it_still_loads_with_a_warning(config, key, words):
    (problem,) = doubts(config, load(config))
    assert problem.warning and problem.key == key and words in problem.found


@pytest.mark.parametrize(
    ("key", "written", "value", "warnings"),
    [
        ("tokens_per_hour", "1.000", 1, [False]),
        ("tag", "1.10", 1.1, [True]),
        ("UMASK", "0022", 18, [True]),
        ("commit", "12e4", 120000, [True]),
        ("tokens_per_hour", "1_000", 1000, []),
        ("utilization", "0.90", 0.9, []),
        ("cpu", "2.50", 2.5, []),
        ("tag", "1.10", "1.10", []),
    ],
)
def test_a_number_that_yaml_changes_is_named(key, written, value, warnings):
    found = list(misread_numbers([{key: value}], [{key: written}], ("section",)))
    assert [one.warning for one in found] == warnings
    assert all(one.key == f"section[0].{key}" and written in one.found for one in found)


@pytest.mark.parametrize(
    "config",
    [
        {"charts": {"registry": "oci://me:hunter2@example.com/charts"}},
        {"images": {"registry": "me:hunter2@example.com"}},
        {"postgresql": {"backup": {**BACKUP, "endpoint": "https://me:hunter2@example.com"}}},
        {"postgresql": {"backup": {**BACKUP, "destination": "s3://me:hunter2@bucket"}}},
        {"keycloak": {"install": False, "url": "https://example.com/?password=hunter2"}},
        {"cluster": {"proxy": "http://me:hunter2@example.com"}},
        {"domain": "https://me:hunter2@example.com"},
        model(
            model="s3://b/m",
            s3={
                **dict.fromkeys(("access_key_id", "secret_access_key"), "k"),
                "endpoint": "https://me:hunter2@example.com",
            },
        ),
        model(model="oci://me:hunter2@example.com/m:1"),
        model(image="https://me:hunter2@example.com/vllm"),
        model(image="me:hunter2@example.com/vllm"),
        model(args=["--api-key=hunter2"]),
    ],
)
def test_a_password_in_an_address_is_refused_and_not_shown(config):
    with pytest.raises(ProblemsError) as refused:
        load(config)
    assert "hunter2" not in str(refused.value)


def test_a_secret_that_cannot_be_kept_is_warned_of():
    secure = {"secure": "v1:abc"}
    value = [{"served_name": "a", "hf_token": "b", "env": {"A": "c"}}]
    written = [{"served_name": secure, "hf_token": secure, "env": {"A": secure}}]
    assert [one.key for one in unkept_secrets(value, written, ("models",))] == ["models[0].served_name"]


@pytest.mark.parametrize(("backup", "schedule"), [("backup", "schedule"), ("Backup", "Schedule")])
def test_a_six_field_schedule_is_doubted_however_its_keys_are_spelt(backup, schedule):
    config = {"postgresql": {backup: {"destination": "s3://backups/a", schedule: "0 2 * * ? *"}}}
    assert [one.key for one in doubts(config, load(config))] == ["postgresql.backup.schedule"]
