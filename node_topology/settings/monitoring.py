"""The `monitoring` section."""

from typing import Annotated

from pydantic import Field

from ..kube import quantity
from .base import Bytes, Labels, Name, Seconds, ShortName, Text, matching
from .services import Service


class MonitoringSettings(Service):
    enabled: bool = False
    """Scrape the platform and the models, and add the alerts and the dashboard."""
    install: bool = True
    """Set it to false to use the cluster's own Prometheus Operator, in place of kube-prometheus-stack."""
    labels: Labels = Field(default_factory=dict)
    """Labels for the PodMonitors and the PrometheusRule, by which a Prometheus of your own selects them."""
    prometheus_namespace: ShortName | None = None
    """The namespace of a Prometheus of your own, which `network_policies` lets in. By default, its operator's
    namespace."""
    prometheus_url: (
        Annotated[
            Text,
            matching(r"https?://[\w.:-]+(/[\w./-]*)?", "a URL", "Write http://host:port, with no password."),
        ]
        | None
    ) = None
    """Where KEDA reaches a Prometheus of your own, for `autoscale.requests_per_replica`."""
    storage: Bytes = "20Gi"
    """The size of each new Prometheus volume."""
    storage_class: Name | None = None
    """The volumes' StorageClass. By default, the cluster's default."""
    retention: Annotated[Text, matching(r"[1-9]\d*[hdwy]", "a duration", "Write it like 15d or 8w.")] = "15d"
    """How long metrics are kept."""
    retention_size: Bytes | None = None
    """Prometheus deletes its oldest metrics beyond this size. By default, 80% of its smallest volume."""
    alert_after: Seconds = 600
    """How long a problem must last before its alert fires, as in 600 or 10m."""


def usable_part(volume: str) -> str:
    """Prometheus needs the rest of its volume while it compacts its blocks."""
    return f"{max(1, quantity.parse(volume) * 4 // 5 // quantity.parse('1Mi'))}Mi"
