"""The stack's outputs: what a client needs for its first call."""

import base64
from typing import Any

import pulumi

from node_topology.kube.cluster import Cluster
from node_topology.kube.kinds import GATEWAY, SECRET

from .gateway import Gateway, address_in
from .keycloak_clients import ADMIN
from .platform import Platform
from .support.values import at


def outputs(platform: Platform, cluster: Cluster) -> dict[str, Any]:
    settings, realm = platform.settings, f"{platform.keycloak_url}/realms/{platform.settings.keycloak.realm}"
    served = {name: one for name, one in settings.public_names.items() if one.running}
    found: dict[str, Any] = {
        "api_url": f"https://{settings.domain}/v1",
        "api_address": _address(platform.model_gateway, cluster),
        "models": list(served),
        "keycloak_url": platform.keycloak_url,
        "token_url": f"{realm}/protocol/openid-connect/token",
        "client_id": settings.keycloak.client_id,
        "ca_certificate": _ca_certificate(platform, cluster),
    }
    if tasks := {name: one.task for name, one in served.items() if one.task != "chat"}:
        found["model_tasks"] = tasks
    if settings.clients:
        secrets = platform.keycloak.client_secrets if platform.keycloak else {}
        found["clients"] = {
            one.name: {
                "client_id": one.name,
                **at("client_secret", secrets.get(one.name)),
                **at("api_key", platform.keys.api_keys.get(one.name)),
                **at("group", one.group),
                **at(
                    "models",
                    list(one.served_names(settings.models, settings.public_names))
                    if one.models and one.api_key
                    else None,
                ),
            }
            for one in settings.clients
        }
    if any(one.group for one in settings.clients):
        found["issuer"] = realm
    if providers := settings.keycloak.identity_providers:
        found["redirect_uris"] = {one.name: f"{realm}/broker/{one.name}/endpoint" for one in providers}
    if platform.monitoring:
        found |= at("grafana_admin_password", platform.monitoring.grafana_password)
    if settings.keycloak.ca_certificate:
        found["keycloak_ca_certificate"] = settings.keycloak.ca_certificate
    if platform.keycloak and platform.database and platform.login_gateway:
        found |= {
            "keycloak_address": _address(platform.login_gateway, cluster),
            "client_secret": platform.keycloak.client_secret,
            "keycloak_admin_username": ADMIN,
            "keycloak_admin_password": platform.keycloak.admin_password,
            "database_password": platform.database.password,
            **at("backup_archive", platform.database.archive),
            "destroy": "refused: to allow it, set postgresql.protect: false and run `pulumi up`"
            if settings.postgresql.protect
            else "allowed, as postgresql.protect is false: it deletes the database",
        }
    return found


def _address(gateway: Gateway, cluster: Cluster) -> pulumi.Output[str | None]:
    def read(_: str) -> str | None:
        path = GATEWAY.path(gateway.reference["namespace"], gateway.reference["name"])
        return address_in((cluster.find(path) or {}).get("status"))

    return gateway.ready.id.apply(read)


def _ca_certificate(platform: Platform, cluster: Cluster) -> pulumi.Input[str | None]:
    """Read here and not as a resource, which would put the CA's key into the state."""
    if not (authority := platform.cert_manager.authority):
        return platform.settings.tls.ca_certificate

    def read(_: str) -> str | None:
        namespace, _, name = platform.cert_manager.ca_secret.partition("/")
        secret = cluster.find(SECRET.path(namespace, name))
        return base64.b64decode(secret["data"]["tls.crt"]).decode() if secret else None

    return authority.id.apply(read)
