"""The scenario's config, with everything off and on."""

from node_topology.names import Json

from ..harness import s3
from ..harness.models import EMBEDDERS, PLAIN, ROUTED
from ..harness.platform import BASE

BUDGET = 300
CACHE: Json = {"size": "2Gi", "storage_class": "shared"}
CHAT: Json = {**ROUTED, "cache": CACHE}
EMBED: Json = {**EMBEDDERS[2], "name": PLAIN["name"], "cache": CACHE}  # the name whose own host resolves
CLIENTS: list[Json] = [
    {"name": "search", "models": [EMBED["name"]]},
    {"name": "frugal", "tokens_per_hour": BUDGET},
    {"name": "lavish", "tokens_per_hour": 1_000_000},
]
OFF: Json = {**BASE, "keycloak": {"admin_console": False}, "gateways": {"model_hosts": True}, "models": []}
_QUICKLY = {"scrapeInterval": "5s", "scrapeTimeout": "5s", "evaluationInterval": "5s"}
ON: Json = {
    "models": [CHAT, EMBED],
    "clients": CLIENTS,
    "network_policies": True,
    "postgresql": {"backup": s3.BACKUP},
    "monitoring": {
        "enabled": True,
        "alert_after": 1,
        "values": {
            "prometheus": {"prometheusSpec": _QUICKLY},
            "kubernetesServiceMonitors": {
                "enabled": False
            },  # six kubelets every five seconds would take a core
        },
    },
}
