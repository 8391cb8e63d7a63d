"""A person's account in Keycloak's master realm, by which a test tells that the database kept its data."""

import json

from node_topology.names import Json

from . import login
from .stack import Stack

USER = {"username": "kept-user", "password": "stored-before-the-change"}


def token(stack: Stack, outputs: Json, **user: str) -> str:
    url = f"{outputs['keycloak_url']}/realms/master/protocol/openid-connect/token"
    status, answer = login.ask_for_token(
        stack.cluster, url, grant_type="password", client_id="admin-cli", **user
    )
    assert status == 200, answer
    return str(answer["access_token"])


def as_admin(
    stack: Stack, outputs: Json, method: str, path: str, body: Json | None = None
) -> tuple[int, bytes]:
    admin = token(stack, outputs, username="admin", password=outputs["keycloak_admin_password"])
    headers = {"Authorization": f"Bearer {admin}", "Content-Type": "application/json"}
    url = f"{outputs['keycloak_url']}/admin/{path}"
    return login.through_gateway(stack.cluster, method, url, json.dumps(body) if body else None, headers)


def add(stack: Stack, outputs: Json, user: dict[str, str]) -> None:
    credentials = [{"type": "password", "value": user["password"]}]
    body = {"username": user["username"], "enabled": True, "credentials": credentials}
    assert as_admin(stack, outputs, "POST", "realms/master/users", body)[0] == 201
