"""The stack's config on its way into a rehearsal: changed as asked, and with no secret."""

import json

import pytest
import yaml

from node_topology.errors import UserError
from node_topology.rehearse import config
from node_topology.rehearse.stack import UserStack
from node_topology.settings import load

MODEL = {"name": "qwen", "model": "Qwen/Qwen2.5-0.5B-Instruct"}
SECURE = {"secure": "v1:ciphertext"}


def write_project(folder, **stacks):
    (folder / "Pulumi.yaml").write_text(
        "name: mine\nruntime: python\nconfig:\n  domain: {default: a.example.com}\n"
    )
    for name, entries in stacks.items():
        (folder / f"Pulumi.{name}.yaml").write_text(yaml.safe_dump({"config": entries}))


def test_set_takes_paths_as_pulumi_does_and_leaves_its_input_alone():
    given = {"models": [MODEL], "topology": '{"enforcement": "strict"}'}
    before = json.dumps(given)
    settings = config.wanted(
        given,
        [
            "node-topology:node_topology_enabled=False",
            "models[0].replicas=3",
            "models[1]={name: b, model: a/b}",
            'topology.platform.node_selector["example.com/pool"]=a',
        ],
    )
    assert not settings.node_topology_enabled
    assert [(model.name, model.replicas) for model in settings.models] == [("qwen", 3), ("b", 1)]
    assert settings.topology.enforcement == "strict"
    assert settings.topology.platform.node_selector == {"example.com/pool": "a"}
    assert json.dumps(given) == before


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("domain", "write KEY=VALUE"),
        ("=1", "write KEY=VALUE"),
        ("a..b=1", "write KEY=VALUE"),
        ('topology[""]=1', "write KEY=VALUE"),
        ("models[5].cpu=1", "up to 1"),
        ("models.cpu=1", "is not a map"),
        ("models[0].name[0]=a", "is not a list"),
        ("models=[{", "not a valid list or map"),
        ("kubernetes:context=other", "only this project's own keys"),
        ("topology.enforcment=strict", "Did you mean enforcement"),
    ],
)
def test_a_bad_set_gets_its_cause(assignment, message):
    with pytest.raises(UserError, match=message):
        config.wanted({"models": [MODEL]}, [assignment])


def test_no_secret_or_environment_value_reaches_the_sandbox(tmp_path):
    model = {
        **MODEL,
        "hf_token": "hunter1",
        "env": {"A": "hunter2", "B": SECURE},
        "args": ["--key", "hunter3"],
    }
    given = {
        "models": [model],
        "keycloak": {"client_secret": "hunter4-hunter4-hunter4"},
        "tls": {"certificate": "hunter5", "key": SECURE},
        "cert_manager": {"values": {"token": SECURE, "extraEnv": [{"name": "A", "value": "hunter6"}]}},
    }
    copied = config.for_sandbox(config.wanted(given, []), tmp_path)
    assert "hunter" not in json.dumps(copied) and "ciphertext" not in json.dumps(copied)
    assert load(copied).cert_manager.values["extraEnv"][0]["name"] == "A"


def test_a_label_named_env_keeps_its_value(tmp_path):
    label = {"env": "prod", "args": "few"}
    given = {
        "topology": {"platform": {"node_selector": label}},
        "cert_manager": {"values": {"podLabels": label}},
        "models": [{**MODEL, "env": {"LABELS": "hunter", "env": "hunter"}}],
    }
    copied = config.for_sandbox(config.wanted(given, []), tmp_path)
    assert copied["topology"]["platform"]["node_selector"] == label
    assert copied["cert_manager"]["values"]["podLabels"] == label
    assert "hunter" not in json.dumps(copied)


def test_a_changed_environment_value_is_still_a_change(tmp_path):
    def copied(value):
        return config.for_sandbox(config.wanted({"models": [MODEL]}, [f"models[0].env.A={value}"]), tmp_path)

    assert copied("one") == copied("one") != copied("two")


def test_the_last_ups_secrets_are_withheld_wherever_they_were(tmp_path):
    plain = {
        "domain": "hunter0.example.com",
        "models": [
            {**MODEL, "cpu": 2, "hf_token": "hunter1", "args": ["hunter2"], "env": {"GONE": "hunter3"}}
        ],
        "cert_manager": {"values": {"since_removed": "hunter4"}},
    }
    current = {"domain": SECURE, "models": [{**MODEL, "cpu": 8, "hf_token": SECURE, "args": [SECURE]}]}
    settings = config.deployed(plain, current, [])
    assert settings.models[0].cpu == "2"
    assert "hunter" not in json.dumps(config.for_sandbox(settings, tmp_path))


def test_the_last_up_is_rebuilt_without_nodes_that_have_gone():
    plain = {"topology": {"platform": {"nodes": ["here", "gone"]}}}
    assert config.deployed(plain, plain, ["here"]).topology.platform.nodes == ("here",)


def test_the_only_stack_is_found_from_a_subfolder_with_the_projects_defaults(tmp_path):
    write_project(tmp_path, dev={"mine:high_availability": True, "kubernetes:kubeconfig": "./admin.conf"})
    (tmp_path / "below").mkdir()
    stack = UserStack.find(tmp_path / "below", None)
    assert stack.config() == {"domain": "a.example.com", "high_availability": True}
    assert stack.target().kubeconfig == str(tmp_path.resolve() / "admin.conf")


def test_a_missing_project_or_stack_is_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match=r"no Pulumi\.yaml"):
        UserStack.find(tmp_path, None)
    write_project(tmp_path, dev={}, prod={"kubernetes:kubeconfig": SECURE})
    with pytest.raises(UserError, match="The stacks here are: dev, prod"):
        UserStack.find(tmp_path, None)
    with pytest.raises(UserError, match="stack test has no"):
        UserStack.find(tmp_path, "test")
    with pytest.raises(UserError, match="is a secret, and pulumi is not on PATH"):
        UserStack.find(tmp_path, "org/mine/prod").target()
    (tmp_path / "Pulumi.dev.yaml").write_text("config: [")
    with pytest.raises(UserError, match="not valid YAML"):
        UserStack.find(tmp_path, "dev")
