"""The pod templates that the platform causes: whose they are, their labels and their requests."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Final, Literal

from . import names
from .catalog import versions
from .names import Json, NodeClass
from .settings import PostgreSQLSettings, Settings, UserChart

Field = Literal["spread", "priority_class"]
_NAME, _INSTANCE, _PART = (f"app.kubernetes.io/{key}" for key in ("name", "instance", "component"))


@dataclass(frozen=True)
class Workload:
    """One pod template, as much of it as the policy needs to place it."""

    component: str
    """Its key in `topology.overrides`."""
    node_class: NodeClass = names.PLATFORM
    labels: Mapping[str, str] = field(default_factory=dict)
    """What selects its pods. Without them it gets no spread and no rule about its own pods."""
    kind: Literal["Deployment", "StatefulSet", "DaemonSet", "Job", "Database"] = "Deployment"
    lacks: tuple[Field, ...] = ()
    """The placement fields that its chart has no path for."""
    scalable: bool = False
    """Whether high availability gives it a second replica."""
    device_taints: tuple[str, ...] = ()
    pins: Mapping[str, str] = field(default_factory=dict)
    """Node labels that it needs whether or not the policy is on."""
    name: str = ""
    namespace: str = ""
    cpu: str = "0"
    memory: str = "0"

    @property
    def resources(self) -> Json:
        return {"requests": {"cpu": self.cpu, "memory": self.memory}}


def _controller(
    component: str,
    name: str,
    chart: versions.Chart,
    labels: Mapping[str, str],
    cpu: str,
    memory: str,
    *,
    lacks: tuple[Field, ...] = (),
    scalable: bool = True,
) -> Workload:
    selector = {**labels, _INSTANCE: chart.release} if _NAME in labels else labels
    return Workload(
        component,
        labels=selector,
        lacks=lacks,
        scalable=scalable,
        name=name,
        namespace=chart.namespace,
        cpu=cpu,
        memory=memory,
    )


def _cert_manager(name: str, part: str, memory: str) -> Workload:
    labels = {_NAME: name.removeprefix("cert-manager-"), _PART: part}
    return _controller("cert_manager", name, versions.CERT_MANAGER, labels, "50m", memory)


def _proxy(component: str, gateway: str, namespace: str) -> Workload:
    owner = "gateway.envoyproxy.io/owning-gateway"
    labels = {f"{owner}-name": gateway, f"{owner}-namespace": namespace}
    return _controller(component, f"{gateway}-proxy", versions.GATEWAY, labels, "100m", "512Mi")


_BOTH: Final[tuple[Field, ...]] = ("spread", "priority_class")

CERT_MANAGER: Final = _cert_manager("cert-manager", "controller", "128Mi")
CERT_MANAGER_WEBHOOK: Final = _cert_manager("cert-manager-webhook", "webhook", "64Mi")
CERT_MANAGER_INJECTOR: Final = _cert_manager("cert-manager-cainjector", "cainjector", "128Mi")
CERT_MANAGER_CHECK: Final = Workload("cert_manager", kind="Job", cpu="10m", memory="32Mi")
METALLB: Final = _controller(
    "metallb",
    "metallb-controller",
    versions.METALLB,
    {_NAME: "metallb", _PART: "controller"},
    "50m",
    "128Mi",
    lacks=("spread",),
    scalable=False,
)
METALLB_SPEAKER: Final = Workload("metallb", kind="DaemonSet", cpu="20m", memory="64Mi")
CLOUDNATIVE_PG: Final = _controller(
    "cloudnative_pg", "cloudnative-pg", versions.CLOUDNATIVE_PG, {_NAME: "cloudnative-pg"}, "100m", "128Mi"
)
ENVOY_GATEWAY: Final = _controller(
    "envoy_gateway", "envoy-gateway", versions.GATEWAY, {"control-plane": "envoy-gateway"}, "100m", "256Mi"
)
ENVOY_GATEWAY_CERTGEN: Final = Workload("envoy_gateway", kind="Job", lacks=_BOTH, cpu="10m", memory="64Mi")
PLATFORM_PROXY: Final = _proxy("envoy_gateway_proxy", names.PLATFORM_GATEWAY, names.GATEWAY_NAMESPACE)
AI_GATEWAY: Final = _controller(
    "envoy_ai_gateway",
    "ai-gateway-controller",
    versions.AI_GATEWAY,
    {_NAME: "ai-gateway-helm"},
    "100m",
    "256Mi",
    lacks=_BOTH,
)
AI_PROXY: Final = _proxy("envoy_ai_gateway_proxy", names.AI_GATEWAY, names.AI_GATEWAY_NAMESPACE)
# KServe's charts set these requests themselves; the first is the sum of two containers.
KSERVE: Final = _controller(
    "kserve",
    "kserve-controller",
    versions.KSERVE,
    {"control-plane": "kserve-controller-manager"},
    "200m",
    "600Mi",
    lacks=("priority_class",),
    scalable=False,
)
KSERVE_LLM: Final = _controller(
    "kserve",
    "llmisvc-controller",
    versions.KSERVE_LLM,
    {"control-plane": "llmisvc-controller-manager"},
    "100m",
    "300Mi",
    lacks=("priority_class",),
)
LWS: Final = _controller("lws", "lws-controller", versions.LWS, {_NAME: "lws"}, "200m", "512Mi", lacks=_BOTH)
KEYCLOAK: Final = Workload(
    "keycloak",
    labels={_NAME: "keycloak"},
    kind="StatefulSet",
    scalable=True,
    name="keycloak",
    namespace=names.KEYCLOAK_NAMESPACE,
    cpu="500m",
    memory="1700Mi",
)
DATABASE: Final = Workload(
    "postgresql",
    labels={"cnpg.io/cluster": names.DATABASE, "cnpg.io/podRole": "instance"},
    kind="Database",
    scalable=True,
    name=names.DATABASE,
    namespace=names.DATABASE_NAMESPACE,
)

_BY_SERVICE: Final = {
    "cert_manager": (CERT_MANAGER, CERT_MANAGER_WEBHOOK, CERT_MANAGER_INJECTOR),
    "metallb": (METALLB,),
    "postgresql": (CLOUDNATIVE_PG,),
    "envoy_gateway": (ENVOY_GATEWAY,),
    "envoy_ai_gateway": (AI_GATEWAY,),
    "kserve": (KSERVE, KSERVE_LLM),
    "lws": (LWS,),
}


def database(settings: PostgreSQLSettings) -> Workload:
    return replace(DATABASE, cpu=settings.cpu, memory=settings.memory)


def platform(settings: Settings) -> list[Workload]:
    """The long-running workloads that the stack brings, models and their routers aside."""
    found = [AI_PROXY, *(one for key in settings.installs for one in _BY_SERVICE.get(key, ()))]
    if settings.keycloak.install:
        found += [KEYCLOAK, database(settings.postgresql), PLATFORM_PROXY]
    return found


def of_chart(chart: UserChart) -> dict[str, Workload]:
    """A user's chart's pod templates, by their values path."""
    return {
        pods.path: Workload(
            chart.name, chart.node_class, pods.match_labels, "DaemonSet" if pods.daemon_set else "Deployment"
        )
        for pods in chart.paths
    }
