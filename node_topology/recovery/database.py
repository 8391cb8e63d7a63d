"""Whether Keycloak's data is still the data that the last `up` left."""

from collections.abc import Collection

from ..kube.cluster import Cluster
from ..kube.kinds import CLAIM
from ..kube.objects import is_terminating
from ..names import DATABASE, DATABASE_NAMESPACE, Json


def claims(cluster: Cluster, database: Json | None) -> list[Json]:
    """The claims that hold its data and will stay. `database` is the Cluster object, if there is one."""
    owners = {database["metadata"]["uid"]} if database and not is_terminating(database) else set()
    return [
        claim
        for claim in cluster.items(CLAIM.path(DATABASE_NAMESPACE), labels=f"cnpg.io/cluster={DATABASE}")
        if not is_terminating(claim)
        and claim["spec"].get("volumeName")
        and claim.get("status", {}).get("phase") != "Lost"
        and {owner["uid"] for owner in claim["metadata"].get("ownerReferences", ())} <= owners
    ]


def identity(database: Json | None, holding: Collection[Json]) -> tuple[str, ...]:
    """Its volumes, and PostgreSQL's system identifier, which outlives any one volume. Empty with no volume."""
    system = ((database or {}).get("status") or {}).get("systemID")
    volumes = sorted(claim["spec"]["volumeName"] for claim in holding)
    return (*volumes, f"system {system}") if volumes and system else tuple(volumes)
