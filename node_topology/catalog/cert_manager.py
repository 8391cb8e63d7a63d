"""cert-manager, which issues the certificates of the gateways and of KServe's webhooks."""

from typing import Final

from ..names import PROJECT, Json
from .entry import COMPONENT_LABEL, NAME_LABEL, Chart, Entry, PodMatch, Presence, Workload, containers_of

_KEY: Final = "cert_manager"

CHART: Final = Chart(
    "cert-manager", "v1.21.1", "oci://quay.io/jetstack/charts", "cert-manager", "cert-manager", _KEY
)
OWN_ISSUERS: Final = (f"{PROJECT}-ca", f"{PROJECT}-self-signed")
"""The ClusterIssuers of the private CA."""


def _deployment(name: str, part: str, memory: str) -> Workload:
    labels = {NAME_LABEL: name.removeprefix("cert-manager-"), COMPONENT_LABEL: part}
    return CHART.deployment(_KEY, name, labels, "50m", memory)


def _mentions_cert_manager(pod: Json) -> bool:
    metadata = pod["metadata"]
    hints = [metadata.get("namespace"), metadata.get("name"), metadata["labels"].get("helm.sh/chart")]
    hints += [container.get("image") for container in containers_of(pod)]
    return any("cert-manager" in (hint or "") for hint in hints)


CONTROLLER: Final = _deployment("cert-manager", "controller", "128Mi")
WEBHOOK: Final = _deployment("cert-manager-webhook", "webhook", "64Mi")
INJECTOR: Final = _deployment("cert-manager-cainjector", "cainjector", "128Mi")
STARTUP_CHECK: Final = Workload(
    _KEY, kind="Job", name="cert-manager-startupapicheck", namespace=CHART.namespace, cpu="10m", memory="32Mi"
)

ENTRY: Final = Entry(
    key=_KEY,
    title="cert-manager",
    charts=(CHART,),
    images=tuple(
        f"quay.io/jetstack/cert-manager-{part}:{CHART.version}"
        for part in ("controller", "webhook", "cainjector", "startupapicheck", "acmesolver")
    ),
    workloads=(CONTROLLER, WEBHOOK, INJECTOR, STARTUP_CHECK),
    matches=(
        PodMatch(_KEY, NAME_LABEL, ("cert-manager", "cainjector", "startupapicheck")),
        PodMatch(_KEY, NAME_LABEL, ("webhook",), confirm=_mentions_cert_manager),  # others use this name too
    ),
    presence=Presence(
        "certificates.cert-manager.io", CHART, ((NAME_LABEL, "cert-manager"), ("app", "cert-manager"))
    ),
)
