"""KEDA, which scales a model on the requests that Prometheus counts."""

from typing import Final

from .entry import NAME_LABEL, Chart, Entry, PodMatch, Presence

_KEY: Final = "keda"
_OPERATOR, _METRICS = "keda-operator", "keda-operator-metrics-apiserver"

# A KEDA in the namespace `keda` is somebody else's.
CHART: Final = Chart("keda", "2.20.2", "https://kedacore.github.io/charts", "keda", "platform-keda", _KEY)

OPERATOR: Final = CHART.deployment(_KEY, _OPERATOR, {NAME_LABEL: _OPERATOR}, "100m", "100Mi")
METRICS_SERVER: Final = CHART.deployment(_KEY, _METRICS, {NAME_LABEL: _METRICS}, "100m", "100Mi")

ENTRY: Final = Entry(
    key=_KEY,
    title="KEDA",
    charts=(CHART,),
    images=tuple(f"ghcr.io/kedacore/{name}:{CHART.version}" for name in ("keda", "keda-metrics-apiserver")),
    workloads=(OPERATOR, METRICS_SERVER),
    matches=(PodMatch(_KEY, NAME_LABEL, (_OPERATOR, _METRICS), (CHART.namespace,)),),
    presence=Presence("scaledobjects.keda.sh", CHART, ((NAME_LABEL, _OPERATOR),)),
    needed=lambda settings: any(model.scales_on_requests for model in settings.running.values()),
)
