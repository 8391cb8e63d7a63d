"""Stand-ins for the kubelet and the operators: the part of their work that matters to placement.

They read only the objects in the cluster, never the policy.
"""

from collections.abc import Collection

from ...errors import UserError
from ...kube.cluster import Cluster
from ...kube.store import Stores
from ..folder import SandboxRecord
from . import (
    cert_manager,
    cloudnative_pg,
    envoy_gateway,
    keda,
    kserve,
    llmisvc,
    load_balancers,
    lws,
    monitoring,
    routes,
)
from .kubelet import Kubelet
from .operator import Operator
from .volumes import Provisioner, Reclaimer

_BARE: dict[str, tuple[type[Operator], ...]] = {"kubelet": (Kubelet,), "volumes": (Provisioner, Reclaimer)}
_ALL: dict[str, tuple[type[Operator], ...]] = {
    **_BARE,
    "cloud_load_balancer": (load_balancers.Cloud,),
    "metallb": (load_balancers.MetalLB,),
    "cert_manager": (cert_manager.Issuers, cert_manager.ClusterIssuers, cert_manager.Certificates),
    "cloudnative_pg": (cloudnative_pg.Databases, cloudnative_pg.Backups),
    "envoy_gateway": (
        envoy_gateway.GatewayClasses,
        envoy_gateway.Gateways,
        envoy_gateway.RateLimitService,
        routes.Routes,
        routes.SecurityPolicies,
        routes.ClientPolicies,
    ),
    "envoy_ai_gateway": (routes.AIRoutes, routes.AIBackends),
    "kserve": (kserve.InferenceServices,),
    "llmisvc": (llmisvc.LLMServices,),
    "keda": (keda.ScaledObjects,),
    "lws": (lws.LeaderWorkerSets,),
    "monitoring": (monitoring.Prometheuses, monitoring.Alertmanagers),
}


def names(*, bare: bool = False, without: Collection[str] = ()) -> list[str]:
    return [name for name in (_BARE if bare else _ALL) if name not in without]


def check_names(given: Collection[str]) -> None:
    if unknown := sorted(set(given) - set(_ALL)):
        raise UserError(f"No stand-in is called {', '.join(unknown)}. Choose from {', '.join(_ALL)}.")


def start(cluster: Cluster, record: SandboxRecord) -> None:
    """Run them on threads that last as long as the process."""
    stores = Stores(cluster)
    for name in names(bare=record.bare, without=record.without):
        for operator in _ALL[name]:
            operator(cluster, stores, record).start()
    stores.start()
