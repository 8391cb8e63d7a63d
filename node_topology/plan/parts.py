"""What the components need to know, once every check has passed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ..errors import Problem
from ..names import Json
from ..nodes.published import PublishedPolicy
from ..policy import TopologyPolicy
from ..preflight.data import Stored
from ..readiness.waiting import Awaited
from ..recovery.repairs import Repairs
from ..serving.model_pods import Size
from ..settings import Settings


@dataclass(frozen=True)
class Install:
    """For the first and the last checkpoint."""

    stack: str
    cluster_id: str
    services: Sequence[str]
    """What the install's record will list."""
    unfinished: Sequence[str] = ()
    """Those that no `up` has brought to its end."""
    fingerprint: str = ""
    namespaces: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """With their labels."""
    missing: Sequence[str] = ()
    """The namespaces, and the record, that do not exist yet."""
    back_up: bool = False
    """The database has no recent backup in its archive."""


@dataclass(frozen=True)
class Found:
    """In the cluster."""

    nodes: list[Json]
    service_namespaces: Mapping[str, str]
    database_instances: int
    published: PublishedPolicy | None = None
    admission_version: str | None = None
    """Of the API server's MutatingAdmissionPolicy, if it has that."""
    foreign_gateway_api: bool = False


@dataclass(frozen=True)
class Models:
    """By the models' names."""

    stop_first: Collection[str] = ()
    recreate: Collection[str] = ()
    sizes: Mapping[str, Size] = field(default_factory=dict)
    caches: Mapping[str, list[str]] = field(default_factory=dict)
    """The folders of its cache that must be kept."""


@dataclass(frozen=True)
class Plan:
    settings: Settings
    policy: TopologyPolicy
    install: Install
    found: Found
    models: Models = field(default_factory=Models)
    stored: Stored = field(default_factory=Stored)
    repairs: Repairs = field(default_factory=Repairs)
    awaited: Sequence[Awaited] = ()
    """The models, and the pods that operators make."""
    warnings: list[Problem] = field(default_factory=list)
