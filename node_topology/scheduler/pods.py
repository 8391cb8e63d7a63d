"""The little of a pod that placement depends on. The rest is dropped as it is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from sys import intern
from typing import NamedTuple, Self

from ..catalog.recognise import Identity, identify
from ..kube.eviction import eviction_objection
from ..kube.health import scheduler_verdict
from ..kube.objects import controller_of, is_ready, is_terminating, labels_of, workload_of
from ..kube.pod_state import PodState, has_trouble
from ..names import Json
from .rules import NodeRules, PeerRules, node_rules, peer_rules
from .scheduling import pod_requests

DEFAULT_SCHEDULER = "default-scheduler"

# What the scheduler's scores, but not its filters, take a container with no request to use.
_ASSUMED_CPU = 100
_ASSUMED_MEMORY = 200 * 2**20 * 1000

_PRIMARY_KEYS = ("cnpg.io/instanceRole", "role", "spilo-role", "postgres-operator.crunchydata.com/role")

_TEMPLATE = attrgetter(
    "owner",
    "namespace",
    "labels",
    "identity",
    "requests",
    "node_rules",
    "peer_rules",
    "ports",
    "claims",
    "ephemeral_claims",
    "has_resource_claims",
    "gates",
    "scheduler",
    "verdict",
    "eviction_objection",
)


class Owner(NamedTuple):
    api_version: str
    kind: str
    name: str
    uid: str

    @classmethod
    def of(cls, item: Json) -> Self | None:
        """The object's controller."""
        owner = controller_of(item)
        if not (owner and owner.get("controller", owner.get("kind") == "DaemonSet")):
            return None  # a mere owner would not make it again
        return cls(*(intern(owner.get(key) or "") for key in ("apiVersion", "kind", "name", "uid")))


class HostPort(NamedTuple):
    """An empty address is every address."""

    port: int
    protocol: str
    address: str


@dataclass(frozen=True, slots=True, eq=False)
class Pod:
    """`identity` is None for a pod that only takes up room. `assumed` is extra CPU and memory, for scores."""

    namespace: str
    name: str
    uid: str
    node: str | None
    labels: Mapping[str, str]
    owner: Owner | None
    identity: Identity | None
    requests: Mapping[str, int]
    assumed: tuple[int, int]
    node_rules: NodeRules
    peer_rules: PeerRules
    ports: tuple[HostPort, ...]
    claims: tuple[str, ...]
    ephemeral_claims: tuple[str, ...]
    has_resource_claims: bool
    gates: tuple[str, ...]
    scheduler: str
    verdict: str | None
    """The scheduler's words, if it has refused the pod."""
    trouble: PodState | None
    """What the kubelet says, if the pod is one that we report and is not ready or has restarted."""
    eviction_objection: tuple[str, str] | None
    ready: bool
    terminating: bool

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def component(self) -> str:
        return self.identity.component if self.identity else ""

    @property
    def is_primary(self) -> bool:
        """A database's primary, or a CloudNativePG instance that does not say it is not."""
        roles = {self.labels.get(key) for key in _PRIMARY_KEYS}
        if self.labels.get("cnpg.io/podRole") == "instance" and "replica" not in roles:
            return True
        return not roles.isdisjoint(("primary", "master"))

    @property
    def workload(self) -> tuple[str, str, str]:
        """The kind, namespace and name of what keeps it running: for a ReplicaSet's pod, the Deployment."""
        kind, name = (self.owner.kind, self.owner.name) if self.owner else ("Pod", self.name)
        if kind == "ReplicaSet" and (revision := self.labels.get("pod-template-hash")):
            kind, name = "Deployment", name.removesuffix(f"-{revision}")
        return kind, self.namespace, name

    def schedules_like(self, other: "Pod") -> bool:
        """Whether the scheduler could not tell the two apart."""
        return bool(_TEMPLATE(self) == _TEMPLATE(other))

    @classmethod
    def of(cls, item: Json) -> Self:
        metadata, spec, status = item["metadata"], item.get("spec") or {}, item.get("status") or {}
        namespace = intern(metadata.get("namespace") or "default")
        labels = {intern(key): intern(value) for key, value in labels_of(item).items()}
        owner, rules = Owner.of(item), node_rules(spec)
        node, known = intern(spec.get("nodeName") or "") or None, identify(item)
        identity = _identity(item, known, labels, owner, rules)
        return cls(
            namespace=namespace,
            name=metadata["name"],
            uid=metadata.get("uid") or "",
            node=node,
            labels=labels,
            owner=owner,
            identity=identity,
            requests=_shared(tuple(sorted(pod_requests(spec, status).items()))),
            assumed=_assumed(spec),
            node_rules=rules,
            peer_rules=peer_rules(spec, namespace, labels),
            ports=_host_ports(spec),
            claims=tuple(
                str(claim["claimName"])
                for volume in spec.get("volumes") or ()
                if (claim := volume.get("persistentVolumeClaim"))
            ),
            ephemeral_claims=tuple(
                f"{metadata['name']}-{volume['name']}"
                for volume in spec.get("volumes") or ()
                if "ephemeral" in volume
            ),
            has_resource_claims=bool(spec.get("resourceClaims")),
            gates=tuple(str(gate["name"]) for gate in spec.get("schedulingGates") or ()),
            scheduler=intern(spec.get("schedulerName") or DEFAULT_SCHEDULER),
            verdict=None if node else scheduler_verdict(item),
            trouble=PodState.of(item) if node and identity and has_trouble(item) else None,
            # The emptyDirs of our own components and models hold only caches and sockets.
            eviction_objection=eviction_objection(item, scratch_only=bool(known)) if identity else None,
            ready=is_ready(item),
            terminating=is_terminating(item),
        )


def _identity(
    item: Json, known: Identity | None, labels: Mapping[str, str], owner: Owner | None, rules: NodeRules
) -> Identity | None:
    """The pod's own term decides its class: an override may have moved a component."""
    if owner and owner.kind == "DaemonSet":
        return None
    if rules.node_class is None or (known and known.node_class == rules.node_class):
        return known
    if known:
        return Identity(known.component, rules.node_class, known.model)
    name = labels.get("app.kubernetes.io/name") or labels.get("app") or workload_of(item)[1]
    return Identity(name, rules.node_class)


@lru_cache(maxsize=4096)
def _shared(requests: tuple[tuple[str, int], ...]) -> Mapping[str, int]:
    return dict(requests)


def _assumed(spec: Json) -> tuple[int, int]:
    cpu = memory = 0
    for container in () if spec.get("resources") else spec.get("containers") or ():
        resources = container.get("resources") or {}
        named = resources.get("requests") or resources.get("limits") or ()
        cpu += 0 if "cpu" in named else _ASSUMED_CPU
        memory += 0 if "memory" in named else _ASSUMED_MEMORY
    return cpu, memory


def _host_ports(spec: Json) -> tuple[HostPort, ...]:
    sidecars = (c for c in spec.get("initContainers") or () if c.get("restartPolicy") == "Always")
    return tuple(
        HostPort(
            int(number), str(port.get("protocol") or "TCP"), "" if address == "0.0.0.0" else str(address)
        )
        for container in (*(spec.get("containers") or ()), *sidecars)
        for port in container.get("ports") or ()
        if (number := port.get("hostPort") or (spec.get("hostNetwork") and port.get("containerPort")))
        for address in [port.get("hostIP") or ""]
    )
