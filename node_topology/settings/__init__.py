"""The stack's configuration as one validated, frozen value."""

from .backup import Backup
from .charts import Charts, Images, UserChart
from .clients import Client, RateLimitSettings
from .cluster import ClusterSettings
from .gateways import Gateways
from .loading import load
from .models import Model
from .monitoring import MonitoringSettings
from .routes import PublicName, Route
from .services import (
    IdentityProvider,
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
    "Backup",
    "Charts",
    "Client",
    "ClusterSettings",
    "Gateways",
    "IdentityProvider",
    "Images",
    "KServeSettings",
    "KeycloakSettings",
    "MetalLBSettings",
    "Model",
    "MonitoringSettings",
    "PostgreSQLSettings",
    "PublicName",
    "RateLimitSettings",
    "Route",
    "Service",
    "Settings",
    "Tls",
    "Topology",
    "UserChart",
    "load",
]
