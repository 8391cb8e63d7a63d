"""The CloudNativePG operator, and the database that it runs for Keycloak."""

from dataclasses import replace
from typing import Final

from .. import names
from .entry import NAME_LABEL, Chart, Config, Entry, PodMatch, Presence, Workload

_KEY: Final = "postgresql"

CHART: Final = Chart(
    "cloudnative-pg", "0.29.0", "https://cloudnative-pg.github.io/charts", "cnpg", "cnpg-system", _KEY
)
IMAGE: Final = "ghcr.io/cloudnative-pg/postgresql:18.4-system-trixie"

OPERATOR: Final = CHART.deployment(
    "cloudnative_pg", "cloudnative-pg", {NAME_LABEL: "cloudnative-pg"}, "100m", "128Mi"
)
DATABASE: Final = Workload(
    _KEY,
    labels={"cnpg.io/cluster": names.DATABASE, "cnpg.io/podRole": "instance"},
    kind="Database",
    scalable=True,
    name=names.DATABASE,
    namespace=names.DATABASE_NAMESPACE,
)


def database(settings: Config) -> Workload:
    return replace(DATABASE, cpu=settings.cpu, memory=settings.memory, replicas=settings.instances)


ENTRY: Final = Entry(
    key=_KEY,
    title="CloudNativePG",
    charts=(CHART,),
    images=("ghcr.io/cloudnative-pg/cloudnative-pg:1.30.0",),
    operand_images=(IMAGE,),
    workloads=(OPERATOR,),
    operands=(DATABASE,),
    matches=(
        PodMatch(OPERATOR.component, NAME_LABEL, ("cloudnative-pg",)),
        PodMatch(_KEY, "cnpg.io/cluster", namespaces=(names.DATABASE_NAMESPACE, names.KEYCLOAK_NAMESPACE)),
    ),
    presence=Presence("clusters.postgresql.cnpg.io", CHART, ((NAME_LABEL, "cloudnative-pg"),)),
    namespaces=(names.DATABASE_NAMESPACE,),
    needed=lambda settings: settings.keycloak.install,
    configured=lambda one, settings: database(settings.postgresql) if one is DATABASE else one,
)
