"""The shape of a catalog entry: all that the rest of the code needs to know about one service."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Final, Literal

from ..names import PLATFORM, Json, NodeClass

Config = Any
"""The validated settings, or a part of them. They import the catalog, so it cannot name their types."""

NAME_LABEL: Final = "app.kubernetes.io/name"
INSTANCE_LABEL: Final = "app.kubernetes.io/instance"
COMPONENT_LABEL: Final = "app.kubernetes.io/component"

Field = Literal["spread", "priority_class"]
SecurityLevel = Literal["restricted", "baseline", "privileged"]


@dataclass(frozen=True)
class Copy:
    """The pods of a model that must share a domain, as one of them sees it."""

    within: str
    """A topology key."""
    role: Literal["leader", "worker", "peer"]
    """Workers follow their leader. Peers have none, and the first to be placed chooses for all."""
    first: Json
    """The label selector of the model's leaders, or of its peers."""


@dataclass(frozen=True)
class Workload:
    """One pod template, as much of it as the policy needs to place it."""

    component: str
    """Its key in `topology.overrides`."""
    node_class: NodeClass = PLATFORM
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
    replicas: int | None = None
    """The number that the config asks for. Unset, the policy decides."""
    security_level: SecurityLevel = "restricted"
    """The strictest Pod Security level that admits its pods."""
    any_namespace: bool = False
    """Its pods run wherever their controller is installed, so only their labels find them."""
    gpus: int = 0
    pool: str | None = None
    """The name of the only pool that may run it."""
    follows: bool = False
    """Its pods are the workers of a leader, and so are not replicas of one another."""
    copy: Copy | None = None

    @property
    def resources(self) -> Json:
        return {"requests": {"cpu": self.cpu, "memory": self.memory}}


@dataclass(frozen=True)
class Chart:
    name: str
    version: str
    source: str
    """An oci:// folder, or a Helm repository's URL."""
    release: str
    namespace: str
    service: str
    """The key of its settings."""

    def deployment(
        self,
        component: str,
        name: str,
        labels: Mapping[str, str],
        cpu: str,
        memory: str,
        *,
        lacks: tuple[Field, ...] = (),
        scalable: bool = True,
    ) -> Workload:
        """A Deployment of this chart's release. Charts that select by name also select by release."""
        selector = {**labels, INSTANCE_LABEL: self.release} if NAME_LABEL in labels else labels
        return Workload(
            component,
            labels=selector,
            lacks=lacks,
            scalable=scalable,
            name=name,
            namespace=self.namespace,
            cpu=cpu,
            memory=memory,
        )


@dataclass(frozen=True)
class PodMatch:
    """How to tell a component's pods, whoever installed them and under whatever release name."""

    component: str
    label: str
    values: tuple[str, ...] = ()
    """The label's values that count. Empty, any value does."""
    namespaces: tuple[str, ...] = ()
    """For software that anybody may run, the namespaces in which it is the platform's."""
    confirm: Callable[[Json], bool] | None = None
    """A further test of the pod, where the label alone does not decide."""


@dataclass(frozen=True)
class Presence:
    """How to tell that a cluster already has the service."""

    crd: str
    chart: Chart
    """Our chart that brings that CRD."""
    controller: tuple[tuple[str, str], ...]
    """Labels of its controller's Deployment. Any one of them is enough."""
    helm_owns_crd: bool = True
    """False where the CRD is in the chart's crds/ folder: Helm then installs beside one that exists."""
    crds_in_use: Callable[[Config], list[str]] | None = None
    """The CRDs that this config needs of somebody else's install. Unset, `crd`."""


@dataclass(frozen=True, kw_only=True)
class Entry:
    key: str
    """Its section of the settings, which has `install`."""
    title: str
    """Its name in messages."""
    charts: tuple[Chart, ...] = ()
    images: tuple[str, ...] = ()
    """The images that installing it brings, those that its operator starts included."""
    operand_images: tuple[str, ...] = ()
    """Those that we name in its resources, whoever installed it. A model's depend on the model."""
    workloads: tuple[Workload, ...]
    """The pod templates that installing it brings."""
    operands: tuple[Workload, ...] = ()
    """The pod templates that its operator makes for us, whoever installed the operator."""
    matches: tuple[PodMatch, ...]
    presence: Presence | None = None
    """Every service that has charts needs one."""
    namespaces: tuple[str, ...] = ()
    """Where we put objects for it, whoever installed it. Its charts name their own."""
    needed: Callable[[Config], bool] = lambda settings: True
    """Whether this config uses the service at all."""
    configured: Callable[[Workload, Config], Workload] = lambda workload, settings: workload
    """One of its pod templates, with the requests and replicas that the config gives it."""

    @property
    def components(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(one.component for one in (*self.workloads, *self.operands)))

    @property
    def privileged(self) -> bool:
        """Whether its pods need more than Pod Security's baseline level."""
        return any(one.security_level == "privileged" for one in self.workloads)

    def installed(self, settings: Config) -> bool:
        """Whether this stack installs it, and does not use the cluster's own."""
        return self.needed(settings) and bool(getattr(settings, self.key).install)


def containers_of(pod: Json) -> list[Json]:
    spec = pod.get("spec") or {}
    return [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())]
