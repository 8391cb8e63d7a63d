"""MetalLB, which gives the gateways their addresses where there is no cloud load balancer."""

from typing import Final

from ..names import Json
from .entry import COMPONENT_LABEL, NAME_LABEL, Chart, Entry, PodMatch, Presence, Workload

_KEY: Final = "metallb"
_POOLS: Final = "ipaddresspools.metallb.io"

CHART: Final = Chart(
    "metallb", "0.16.1", "https://metallb.github.io/metallb", "metallb", "metallb-system", _KEY
)

CONTROLLER: Final = CHART.deployment(
    _KEY,
    "metallb-controller",
    {NAME_LABEL: "metallb", COMPONENT_LABEL: "controller"},
    "50m",
    "128Mi",
    lacks=("spread",),
    scalable=False,
)
SPEAKER: Final = Workload(
    _KEY,
    kind="DaemonSet",
    name="metallb-speaker",
    namespace=CHART.namespace,
    cpu="20m",
    memory="64Mi",
    security_level="privileged",  # it uses the host's network
)


def _is_controller(pod: Json) -> bool:
    labels: dict[str, str] = pod["metadata"]["labels"]
    return (labels.get(COMPONENT_LABEL) or labels.get("component")) == "controller"


ENTRY: Final = Entry(
    key=_KEY,
    title="MetalLB",
    charts=(CHART,),
    images=tuple(f"quay.io/metallb/{part}:v{CHART.version}" for part in ("controller", "speaker")),
    workloads=(CONTROLLER, SPEAKER),
    matches=(PodMatch(_KEY, NAME_LABEL, ("metallb",), confirm=_is_controller),),
    presence=Presence(
        _POOLS,
        CHART,
        ((NAME_LABEL, "metallb"), ("app", "metallb")),
        crds_in_use=lambda settings: [_POOLS] if settings.metallb.addresses else [],
    ),
)
