"""The wiring of keys, groups and limits. conformance/operating has the real gateway and Keycloak obey it."""

import base64
import json
from types import SimpleNamespace

import pulumi
import pytest
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_der_private_key, load_der_public_key

from components import client_rules, outputs, signing
from components.gateway_policies import TokenRule, policies
from components.keys import Keys
from node_topology.errors import ProblemsError
from node_topology.preflight import exposure
from node_topology.settings import Gateways, load
from node_topology.settings.base import SecretText
from tests.components.mocks import record, register
from tests.reference import BASE

PROVIDER = {
    "name": "corp",
    "issuer": "https://sso.example.com",
    "client_id": "a",
    "client_secret": "idp-text",
}
CLIENTS = [
    {"name": "ide", "api_key": True, "models": "qwen", "secret_version": 3, "previous_key_version": 1},
    {"name": "people", "group": "ml", "tokens_per_day": 9},
]
KEYCLOAK = {
    "identity_providers": [PROVIDER],
    "memory": "3Gi",
    "env": {"A": "$(B)", "B": SecretText("env-text")},
}


def decoded(text):
    return base64.urlsafe_b64decode(text + "==")


def test_a_key_verifies_only_with_its_own_stacks_public_key():
    signed, _, signature = signing.api_key("signer", "ide", "id").rpartition(".")
    assert json.loads(decoded(signed.split(".")[1])) == {"iss": "node-topology", "azp": "ide", "jti": "id"}

    def verify(signer):
        (public,) = json.loads(signing.api_jwks(signer))["keys"]
        assert "d" not in public
        Ed25519PublicKey.from_public_bytes(decoded(public["x"])).verify(decoded(signature), signed.encode())

    verify("signer")
    with pytest.raises(InvalidSignature):
        verify("another")


def test_the_gateway_has_the_public_half_of_the_key_that_keycloak_gets():
    point = (
        load_der_private_key(base64.b64decode(signing.realm_private_key("a")), None)
        .public_key()
        .public_numbers()
    )
    assert load_der_public_key(base64.b64decode(signing.realm_public_key("a"))).public_numbers() == point
    (public,) = json.loads(signing.realm_jwks("a"))["keys"]
    assert [int.from_bytes(decoded(public[axis])) for axis in "xy"] == [
        point.x,
        point.y,
    ] and "d" not in public


def test_credentials_reach_only_secrets_and_secret_outputs():
    secret = {}

    async def note(clients):
        secret.update(key=await clients["ide"]["api_key"].is_secret(), people=clients["people"])

    def extend(platform):
        clients = outputs.outputs(platform, SimpleNamespace(find=lambda path: None))["clients"]
        pulumi.Output.from_input(note(clients))

    found = {
        one.name: one for one in register({**BASE, "clients": CLIENTS, "keycloak": KEYCLOAK}, extend=extend)
    }
    assert secret == {"key": True, "people": {"client_id": "people", "group": "ml"}}
    for text in ("idp-text", "env-text", signing.realm_private_key("generated")):
        assert {one.kind for one in found.values() if text in json.dumps(one.inputs)} == {"Secret"}
    assert [name for name in found if "api_key" in name] == ["keys-api_key.ide.1", "keys-api_key.ide.3"]
    assert "people.json" not in found["keycloak-clients"].inputs["stringData"]["value"]
    (container,) = found["keycloak-server"].inputs["spec"]["template"]["spec"]["containers"]
    assert {"name": "A", "value": "$$(B)"} in container["env"]
    assert [one["memory"] for one in container["resources"].values()] == ["3Gi"] * 2


def test_a_client_is_given_its_current_key_and_the_gateway_also_knows_the_previous_one(monkeypatch):
    def password(name, opts, in_use):
        return SimpleNamespace(value=pulumi.Output.from_input(name))

    def program():
        keys = Keys("keys", load({**BASE, "clients": CLIENTS}), {})
        rule = keys.added_to(TokenRule("https://a", "b", "https://c"))
        return pulumi.Output.all(keys.api_keys["ide"], *rule.clients[0].keys).apply(seen.extend)

    seen = []
    monkeypatch.setattr("components.keys.Password", password)
    record(program)
    current, previous = (signing.key_id(f"keys-api_key.ide.{version}") for version in (3, 1))
    assert seen == [signing.api_key("keys-api_signer", "ide", current), current, previous]


def test_a_client_gets_the_names_that_it_lists_and_not_what_stands_behind_a_route():
    config = {
        "models": [
            {"name": "qwen", "model": "a/b", "served_name": "Qwen/Large"},
            {"name": "smol", "model": "a/b"},
        ],
        "routes": [{"name": "chat", "models": "smol"}],
        "clients": [{"name": "a", "models": "qwen"}, {"name": "b", "models": "chat"}, {"name": "c"}],
    }
    table = client_rules.table("audience", client_rules.of_settings(load(config)))
    lists = [table[table[f"client:{name}"]["models"]] for name in "abc"]
    assert lists == [["Qwen/Large"], ["chat"], ["Qwen/Large", "smol", "chat"]]


def test_the_headers_of_limits_have_the_prefix_that_outlasts_a_retry():
    rules = client_rules.budgets([client_rules.ClientRule("a", (), 1)])["global"]["rules"]
    headers = [header["name"] for one in rules for header in one["clientSelectors"][0]["headers"]]
    assert len(headers) == 3 and all(name.startswith("x-ai-eg-") for name in headers)


def test_what_is_copied_into_every_route_is_the_same_for_one_client_as_for_the_most():
    def made(models, clients):
        config = {
            "models": [{"name": f"model-{i}", "model": "a/b"} for i in range(models)],
            "clients": [
                {"name": f"c{i}", "tokens_per_hour": i + 1, "tokens_per_day": 9} for i in range(clients)
            ],
        }
        rule = TokenRule("https://a", "b", "https://c", clients=client_rules.of_settings(load(config)))
        return policies("ns", "gateway", rule, Gateways())

    few, many = made(1, 1), made(100, 128)
    assert len(json.dumps(many.pop("clients"))) - len(json.dumps(few.pop("clients"))) < 30_000
    assert few == many


@pytest.mark.parametrize(
    ("config", "key"),
    [
        (
            {"clients": [{"name": "a", "secret_version": 2, "previous_key_version": 1}]},
            "clients[0].previous_key_version",
        ),
        (
            {"clients": [{"name": "a", "api_key": True, "previous_key_version": 1}]},
            "clients[0].previous_key_version",
        ),
        ({"clients": [{"name": "a", "group": ""}]}, "clients[0].group"),
        ({"clients": [{"name": "node-topology-login"}]}, "clients[0].name"),
        ({"gateways": {"cors_origins": ["https://example.com/"]}}, "gateways.cors_origins[0]"),
        ({"keycloak": {"env": {"KC_HOSTNAME": "a"}}}, "keycloak.env"),
        ({"keycloak": {"memory": "100Mi"}}, "keycloak.memory"),
        ({"keycloak": {"login_duration": "11h"}}, "keycloak.login_duration"),
        ({"keycloak": {"identity_providers": [PROVIDER] * 2}}, "keycloak.identity_providers"),
        (
            {
                "keycloak": {
                    "identity_providers": [PROVIDER],
                    "install": False,
                    "url": "https://a.example.com",
                }
            },
            "keycloak.identity_providers",
        ),
    ],
)
def test_it_is_refused_by_its_key(config, key):
    with pytest.raises(ProblemsError) as refused:
        load(config)
    assert [one.key for one in refused.value.problems] == [key] and "idp-text" not in str(refused.value)


@pytest.mark.parametrize(
    ("patches", "fields", "words"),
    [
        ("true", ["clientSelectors", "fromMetadata"], []),
        ("false", ["clientSelectors"], ["enableEnvoyPatchPolicy", "1.9"]),
    ],
)
def test_a_borrowed_envoy_gateway_must_be_able_to_enforce_the_rules(monkeypatch, patches, fields, words):
    def find(path):
        return (
            {"data": {"a.yaml": f"enableEnvoyPatchPolicy: {patches}"}}
            if "configmaps" in path
            else {"spec": fields}
        )

    monkeypatch.setattr(exposure, "service_namespaces", lambda facts: {"envoy_gateway": "theirs"})
    borrowed = {key: {"install": False} for key in ("envoy_gateway", "rate_limit")}
    settings = load({**borrowed, "clients": [{"name": "a", "requests_per_minute": 1}]})
    found = exposure.borrowed_gateway(SimpleNamespace(settings=settings, cluster=SimpleNamespace(find=find)))
    assert all(word in one.fix for word, one in zip(words, found, strict=True))
