"""CloudNativePG's Barman Cloud plugin, which archives the database to S3 through a sidecar in each instance."""

from typing import Final

from . import postgresql
from .entry import NAME_LABEL, Chart, Entry, PodMatch, Presence

_KEY: Final = "barman_cloud"

# It must be in the operator's namespace.
CHART: Final = Chart(
    "plugin-barman-cloud",
    "0.7.0",
    postgresql.CHART.source,
    "plugin-barman-cloud",
    postgresql.CHART.namespace,
    _KEY,
)
IMAGE: Final = "ghcr.io/cloudnative-pg/plugin-barman-cloud:v0.13.0"
SIDECAR_IMAGE: Final = "ghcr.io/cloudnative-pg/plugin-barman-cloud-sidecar:v0.13.0"
PLUGIN: Final = "barman-cloud.cloudnative-pg.io"
SIDECAR: Final = "plugin-barman-cloud"

CONTROLLER: Final = CHART.deployment(
    _KEY, "plugin-barman-cloud", {NAME_LABEL: "plugin-barman-cloud"}, "20m", "64Mi"
)

ENTRY: Final = Entry(
    key=_KEY,
    title="the Barman Cloud plugin",
    charts=(CHART,),
    images=(IMAGE, SIDECAR_IMAGE),
    workloads=(CONTROLLER,),
    matches=(PodMatch(_KEY, NAME_LABEL, ("plugin-barman-cloud",), (CHART.namespace,)),),
    presence=Presence(
        "objectstores.barmancloud.cnpg.io",
        CHART,
        ((NAME_LABEL, "plugin-barman-cloud"), ("app", "barman-cloud")),
    ),
    needed=lambda settings: settings.keycloak.install and settings.postgresql.backup is not None,
)
