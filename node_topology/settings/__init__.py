"""The stack's configuration as one validated, frozen value."""

from .charts import Charts, Images, UserChart
from .cluster import ClusterSettings
from .gateways import Gateways
from .loading import load
from .models import Model
from .services import (
    KeycloakSettings,
    KServeSettings,
    MetalLBSettings,
    PostgreSQLSettings,
    Service,
    Tls,
)
from .stack import Settings
from .topology import Topology

__all__ = [
    "Charts",
    "ClusterSettings",
    "Gateways",
    "Images",
    "KServeSettings",
    "KeycloakSettings",
    "MetalLBSettings",
    "Model",
    "PostgreSQLSettings",
    "Service",
    "Settings",
    "Tls",
    "Topology",
    "UserChart",
    "load",
]
