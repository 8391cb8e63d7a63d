"""Keycloak's master realm: its administrator, and a person's account by which a test tells that no data was lost.

The gateway does not always publish that realm, so these requests go to Keycloak's Service.
"""

from typing import Any

import httpx2 as httpx

from node_topology.names import KEYCLOAK_NAMESPACE, Json

from .platform import Platform

USER = {"username": "kept-user", "password": "stored-before-the-change"}


def request(
    platform: Platform, method: str, path: str, target: str = "service/keycloak", **more: Any
) -> httpx.Response:
    headers = {"Host": f"auth.{platform.domain}", "X-Forwarded-Proto": "https"}
    with (
        platform.stack.forwarded(KEYCLOAK_NAMESPACE, target, 8080) as url,
        httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=120) as client,
    ):
        return client.request(method, path, **more)


def administrator(platform: Platform) -> dict[str, str]:
    return {key: platform.outputs[f"keycloak_admin_{key}"] for key in ("username", "password")}


def token(platform: Platform, user: dict[str, str], target: str = "service/keycloak") -> str:
    form = {"grant_type": "password", "client_id": "admin-cli", **user}
    answer = request(platform, "POST", "/realms/master/protocol/openid-connect/token", target, data=form)
    assert answer.status_code == 200, answer.text
    return str(answer.json()["access_token"])


def as_admin(platform: Platform, method: str, path: str, body: Json | None = None) -> httpx.Response:
    headers = {"Authorization": f"Bearer {token(platform, administrator(platform))}"}
    answer = request(platform, method, f"/admin/{path}", json=body, headers=headers)
    assert answer.is_success, answer.text
    return answer


def add(platform: Platform, user: dict[str, str]) -> None:
    credentials = [{"type": "password", "value": user["password"]}]
    body = {"username": user["username"], "enabled": True, "credentials": credentials}
    as_admin(platform, "POST", "realms/master/users", body)


def lasting_token(platform: Platform) -> str:
    """From now on the platform's tokens last two hours, so that a test of calls needs no login."""
    as_admin(platform, "PUT", "realms/inference", {"accessTokenLifespan": 7200})
    return platform.new_token()
