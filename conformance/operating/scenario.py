"""The scenario's config, and the platform once everything has been turned on in place."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from node_topology.kube.kinds import STORAGE_CLASS
from node_topology.names import Json
from node_topology.sandbox.standins import volumes

from ..harness import images, login, s3, users
from ..serving import platform as serving
from ..serving.platform import DOMAIN, EMBEDDERS, PLAIN, ROUTED, Platform

BUCKET = "backups"
BUDGET = 300
CACHE: Json = {"size": "2Gi", "storage_class": "shared"}
CHAT: Json = {**ROUTED, "cache": CACHE}
EMBED: Json = {**EMBEDDERS[2], "name": PLAIN["name"], "cache": CACHE}  # the name whose own host resolves
BACKUP: Json = {
    "destination": f"s3://{BUCKET}/platform",
    "endpoint": s3.ENDPOINT,
    "access_key_id": "id",
    "secret_access_key": "key",
}
CLIENTS: list[Json] = [
    {"name": "search", "models": [EMBED["name"]]},
    {"name": "frugal", "tokens_per_hour": BUDGET},
    {"name": "lavish", "tokens_per_hour": 1_000_000},
]
BASE: Json = {
    "domain": DOMAIN,
    "metallb": {"addresses": ["192.0.2.240-192.0.2.250"]},
    "keycloak": {"admin_console": False},
    "gateways": {"model_hosts": True},
    "models": [],
}
_QUICKLY = {"scrapeInterval": "5s", "scrapeTimeout": "5s", "evaluationInterval": "5s", "listenLocal": True}
ON: Json = {
    "models": [CHAT, EMBED],
    "clients": CLIENTS,
    "network_policies": True,
    "postgresql": {"backup": BACKUP},
    "monitoring": {
        "enabled": True,
        "alert_after": 1,
        "values": {
            "prometheus": {"prometheusSpec": _QUICKLY},
            "kubernetesServiceMonitors": {"enabled": False},  # there are no kubelets
        },
    },
}


@contextmanager
def running(folder: Path, charts: Path) -> Iterator[Platform]:
    with serving.running(folder, charts, BASE, images.operating()) as platform:
        users.add(platform.stack, platform.outputs, users.USER)
        shared = {"provisioner": volumes.PROVISIONER, "parameters": {volumes.TOPOLOGY_PARAMETER: ""}}
        platform.stack.cluster.create(STORAGE_CLASS.path(), {"metadata": {"name": "shared"}, **shared})
        yield platform


def token(platform: Platform, client: Json) -> str:
    """For an entry of the output `clients`."""
    url = platform.outputs["token_url"]
    status, answer = login.ask_for_token(
        platform.stack.cluster, url, grant_type="client_credentials", **client
    )
    assert status == 200, answer
    return str(answer["access_token"])
