"""Keycloak, on the operator's PostgreSQL, gives a token that the gateway accepts."""

import base64
import json

from ..harness import users
from ..harness.waiting import eventually

NEW_SECRET = "another-secret-0123456789"


def accepted_claims(platform):
    """The client trusts only the outputs' CA, so this also checks both gateways' certificates."""
    platform.connect()
    token = platform.new_token()
    assert platform.call("/v1/models", token=token).status_code == 200
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


def test_the_outputs_get_a_token_that_the_gateway_accepts(platform):
    assert accepted_claims(platform)["iss"] == f"https://auth.{platform.domain}/realms/inference"


def test_a_wrong_secret_gets_no_token(platform):
    for secret in ("wrong", "${CLIENT_SECRET}"):  # the second is what the realm's file says
        assert platform.login({**platform.outputs, "client_secret": secret}).status_code == 401


def test_the_outputs_log_the_administrator_in(platform):
    assert users.token(platform, users.administrator(platform))


def test_a_new_domain_takes_effect(platform):
    subject = accepted_claims(platform)["sub"]
    platform.stack.up(domain="llm.example.org")
    claims = eventually(lambda: accepted_claims(platform))
    assert claims["iss"] == "https://auth.llm.example.org/realms/inference"
    assert claims["sub"] == subject  # a new pod, and the same realm from the database


def test_a_new_client_secret_takes_effect_and_a_new_realm_is_refused(platform):
    subject, before = accepted_claims(platform)["sub"], platform.outputs
    platform.stack.up(keycloak={"client_secret": NEW_SECRET})
    assert accepted_claims(platform)["sub"] == subject
    assert platform.outputs["client_secret"] == NEW_SECRET
    assert platform.login(before).status_code == 401

    refusal = platform.stack.failed_up(keycloak={"client_secret": NEW_SECRET, "realm": "another"})
    assert "keycloak.realm" in refusal and NEW_SECRET not in refusal
