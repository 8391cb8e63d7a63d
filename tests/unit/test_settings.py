import json

import pytest

from node_topology.errors import ProblemsError, nearest
from node_topology.settings import KeycloakSettings, Model, load

MODEL = {"name": "m", "model": "a/b"}


def problems(config):
    with pytest.raises(ProblemsError) as caught:
        load(config)
    return caught.value.problems


def model(**fields):
    return {"models": [{**MODEL, **fields}]}


def pool(*addresses):
    return {"metallb": {"addresses": addresses}}


def chart(**fields):
    return {"workloads": [{"name": "w", "chart": "w", "paths": ["."], **fields}]}


def platform(**fields):
    return {"topology": {"platform": fields}}


@pytest.mark.parametrize("text", [False, "false", "False", "FALSE", "no", "No", "off", "0", 0])
def test_every_spelling_of_off(text):
    loaded = load({"node_topology_enabled": text, "postgresql": json.dumps({"protect": text})})
    assert loaded.node_topology_enabled is False and loaded.postgresql.protect is False


def test_values_mean_what_they_say():
    loaded = load(
        {
            "domain": " AI.Example.com. ",
            "metallb": '{"addresses": "192.0.2.1 - 192.0.2.4, 192.0.2.9"}',
            "topology": {
                "platform": {"nodes": "a,b", "node_selector": {"x": True, "y": 3}},
                "inference": {
                    "tolerations": [{"key": "k", "effect": "NoExecute", "tolerationSeconds": "30"}]
                },
                "overrides": {"keycloak": None},
            },
            "cert_manager": "null",
            **model(replicas="2", cpu=0.5, gpus="1", env={"A": 1}, args=["--n", 4]),
        }
    )
    assert loaded.domain == "ai.example.com"
    assert loaded.metallb.addresses == ("192.0.2.1-192.0.2.4", "192.0.2.9-192.0.2.9")
    assert loaded.topology.platform.nodes == ("a", "b")
    assert loaded.topology.platform.node_selector == {"x": "true", "y": "3"}
    assert loaded.topology.inference.tolerations[0].toleration_seconds == 30
    found = loaded.models[0]
    assert (found.replicas, found.cpu, found.gpus, found.env, found.args) == (
        2,
        "500m",
        1,
        {"A": "1"},
        ("--n", "4"),
    )
    assert found.model == "hf://a/b"


@pytest.mark.parametrize(
    ("config", "key", "value", "fix"),
    [
        ({"node_topology_enable": True}, "node_topology_enable", "", "node_topology_enabled?"),
        ({"topology.enforcement": "strict"}, "topology.enforcement", "", "--path"),
        ({"node_topology_enabled": "maybe"}, "node_topology_enabled", "maybe", "true or false"),
        ({"topology": {"enforcement": "stirct"}}, "topology.enforcement", "stirct", "strict?"),
        ({"topology": "strict"}, "topology", "strict", "--path"),
        (
            {"topology": {"overrides": {"cert-manager": {}}}},
            "topology.overrides.cert-manager",
            "",
            "cert_manager?",
        ),
        (
            {"topology": {"overrides": {"keycloak": {"sprad": []}}}},
            "topology.overrides.keycloak.sprad",
            "",
            "spread?",
        ),
        (
            {"topology": {"platform": {"nodes": ["a"]}, "inference": {"nodes": ["a"]}}},
            "topology.inference.nodes",
            "a",
            "one class",
        ),
        ({"topology": {"priority": {"platform": 5}}}, "topology.priority.platform", "5", "Raise"),
        (
            {"topology": {"inference": {"tolerations": [{"key": "CriticalAddonsOnly"}]}}},
            "topology.inference.tolerations",
            "CriticalAddonsOnly",
            "Remove",
        ),
        (
            platform(tolerations=[{"operator": "Exists"}]),
            "topology.platform.tolerations[0].key",
            "",
            "Set it",
        ),
        (
            platform(tolerations=[{"key": "k", "toleration_seconds": 5}]),
            "topology.platform.tolerations[0].toleration_seconds",
            "NoExecute",
            "effect",
        ),
        (
            platform(labels={"workload-class": "x"}),
            "topology.platform.labels.workload-class",
            "workload-class",
            "enforcement",
        ),
        (
            platform(labels={"node-role.kubernetes.io/x": ""}),
            "topology.platform.labels",
            "node-role",
            "your own",
        ),
        (platform(spread=[{}, {}]), "topology.platform.spread", "two entries", "Remove one"),
        (
            platform(
                node_affinity={
                    "required": [{"match_expressions": [{"key": "k", "operator": "Gt", "values": ["x"]}]}]
                }
            ),
            "topology.platform.node_affinity.required[0].match_expressions[0].values",
            "x",
            "whole number",
        ),
        (
            {"domain": "https://ai.example.com/v1"},
            "domain",
            "https://ai.example.com/v1",
            "Write ai.example.com",
        ),
        ({"domain": "192.0.2.1"}, "domain", "192.0.2.1", "ai.example.com"),
        (
            {"metallb": {"addresses": ["192.0.2.9-192.0.2.1"]}},
            "metallb.addresses[0]",
            "192.0.2.9-192.0.2.1",
            "192.0.2.1-192.0.2.9",
        ),
        (
            {"metallb": {"addresses": ["192.0.2.1-9"]}},
            "metallb.addresses[0]",
            "192.0.2.1-9",
            "192.0.2.240-192.0.2.250",
        ),
        ({"metallb": {"addresses": ["192.0.2.1/32"]}}, "metallb.addresses", "192.0.2.1/32", "two"),
        ({"metallb": {"addresses": ["192.0.2.0/24", "192.0.2.7"]}}, "metallb.addresses", "192.0.2.7", "once"),
        (
            {"metallb": {"values": {"controller": {"affinity": {}}}}},
            "metallb.values",
            "affinity",
            "topology.overrides",
        ),
        ({"postgresql": {"storage": "10GB"}}, "postgresql.storage", "10GB", "10Gi"),
        ({"postgresql": {"instances": True}}, "postgresql.instances", "true", "number"),
        ({"keycloak": {"install": False}}, "keycloak.url", "install: false", "Set it to that Keycloak's"),
        ({"keycloak": {"url": "https://sso.example.com"}}, "keycloak.url", "existing", "install: false"),
        (
            {"keycloak": {"install": False, "url": "https://example.com/auth/realms/staff/"}},
            "keycloak.url",
            "/realms/staff",
            "Write https://example.com/auth, and set keycloak.realm: staff.",
        ),
        (pool("192.0.2.240/24"), "metallb.addresses[0]", "192.0.2.0/24", "192.0.2.240-192.0.2.241"),
        (pool("2001:db8::5/64"), "metallb.addresses[0]", "2001:db8::/64", "2001:db8::5-2001:db8::6"),
        (pool("192.0.2.240/255.255.255.248"), "metallb.addresses[0]", "netmask", "Write 192.0.2.240/29."),
        (pool("192.0.2.240", "255.255.255.0"), "metallb.addresses[1]", "netmask", "nodes' network"),
        (pool("127.0.0.1-127.0.0.9"), "metallb.addresses[0]", "loopback", "nodes' network"),
        (pool("0.0.0.0/0"), "metallb.addresses[0]", "any host", "nodes' network"),
        (model(image="https://example.com/vllm:1"), "models[0].image", "URL", "Write example.com/vllm:1."),
        (model(served_name="a", servedName="b"), "models[0].served_name", "servedName", "Remove one"),
        (
            chart(**{"class": "platform", "node_class": "inference"}),
            "workloads[0].node_class",
            "twice",
            "Remove",
        ),
        (chart(version=1.10), "workloads[0].version", "1.1 was read as a number", "quotes"),
        (chart(version=2), "workloads[0].version", "2 was read as a number", "quotes"),
        (
            {"topology": {"enforcement": "hard"}},
            "topology.enforcement",
            "soft, bounded, strict",
            "one of those",
        ),
        (model(storage="1Gi"), "models[0].storage", "not a known key", "The keys here are name, "),
        ({"ingress": {}}, "ingress", "not a known key", "The keys here are "),
        ({"models": [MODEL, MODEL]}, "models[1].name", '"m"', "Rename"),
        (
            {"models": [MODEL, {**MODEL, "name": "n", "served_name": "m"}]},
            "models[1].served_name",
            '"m"',
            "Rename",
        ),
        ({"models": MODEL}, "models", "list", "- "),
        (model(name="Qwen2.5_7B"), "models[0].name", "Qwen2.5_7B", "qwen2-5-7b"),
        (model(name="keycloak"), "models[0].name", "keycloak", "Rename"),
        (model(memory="16GB"), "models[0].memory", "16GB", "16Gi"),
        (model(memory=16), "models[0].memory", "16", "16Gi"),
        (model(replica=2), "models[0].replica", "", "replicas?"),
        (model(replicas=-1), "models[0].replicas", "-1", "0 or more"),
        (model(kind="llminferenceservice"), "models[0].kind", "llminferenceservice", "LLMInferenceService?"),
        (model(model="https://example.com/m"), "models[0].model", "https://example.com/m", "hf://"),
        (model(cpu="1500m", exclusive_cpus=True), "models[0].cpu", "1500m", "Write 2"),
        (model(gpus=1, tensor_parallel=2), "models[0].tensor_parallel", "2", "Raise gpus"),
        (model(gpus=1, accelerator="gaudi"), "models[0].image", "gaudi", "image"),
        (
            model(kind="InferenceService", workers=1),
            "models[0].workers",
            "InferenceService",
            "LLMInferenceService",
        ),
        (model(args="--a 1"), "models[0].args", "is not a list", "list"),
        (model(huge_pages={"1Gi": "1500Mi"}), "models[0].huge_pages", "1500Mi", "Round"),
    ],
)
def test_a_mistake_gets_its_key_its_value_and_the_fix(config, key, value, fix):
    (problem,) = problems(config)
    assert problem.key == key
    assert value in problem.found
    assert fix in problem.fix


@pytest.mark.parametrize(
    ("key", "typed", "kept"),
    [
        ("cpu", "8000m", "8"),
        ("cpu", 1.5, "1500m"),
        ("memory", "1024Mi", "1Gi"),
        ("memory", "1.5Gi", "1536Mi"),
        ("memory", "12000M", "12G"),
        ("memory", "2e9", "2G"),
        ("memory", "0.1Gi", "107374183"),
    ],
)
def test_quantities_are_spelt_as_webhooks_would_rewrite_them(key, typed, kept):
    assert getattr(load(model(**{key: typed})).models[0], key) == kept


def test_all_mistakes_are_reported_at_once():
    found = problems({"domain": "a/b", "topologie": {}, **model(memory="1GB", cpu="many")})
    assert {problem.key for problem in found} == {"domain", "topologie", "models[0].memory", "models[0].cpu"}


@pytest.mark.parametrize(
    "config",
    [
        {"keycloak": {"client_secret": "hunter2!"}},
        model(hf_tokn="hunter2!"),
        model(hf_token=["hunter2!"]),
        model(env={"A": "{{hunter2!"}),
        model(args=["--api-key hunter2!"]),
        {"models": '[{"hf_token": "hunter2!"'},
    ],
)
def test_no_error_shows_a_secret(config):
    assert "hunter2" not in "".join(map(str, problems(config)))


def test_settings_built_in_python_keep_the_fix():
    with pytest.raises(ValueError, match=r"(?s)memory.*is not a Kubernetes quantity\. Fix: Write 16Gi\."):
        Model(**MODEL, memory="16GB")
    with pytest.raises(ValueError, match=r"url: is missing.*Fix: Set it to that Keycloak's address"):
        KeycloakSettings(install=False)


def test_no_guess_is_offered_between_equally_close_names():
    nodes = ["worker-1", "worker-2", "cp-1"]
    assert [nearest(name, nodes) for name in ("wroker-2", "worker-9", "gpu-1")] == ["worker-2", None, None]
