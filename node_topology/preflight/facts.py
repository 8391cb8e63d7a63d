"""What the checks know of the cluster. Each fact is read once, and only if a check asks for it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from .. import names, workloads
from ..catalog import CHARTS
from ..catalog.envoy_ai_gateway import PROXY
from ..kube.cluster import Cluster
from ..kube.kinds import DATABASE, DEPLOYMENT, POD, SERVICE
from ..kube.objects import annotations_of, digest, is_finished, labels_of
from ..names import Json
from ..nodes import labelling
from ..nodes.published import Layout, PublishedPolicy
from ..nodes.roles import Classes, is_spot, repels_models
from ..policy import TopologyPolicy
from ..records.installation import Record
from ..records.inventory import Inventory
from ..records.state import State
from ..serving import model_pods
from ..serving.model_pods import Pods
from ..settings import Model, Settings
from ..workloads import Workload
from . import pools
from .devices import with_dra_devices
from .sizes import Sizes, size_models


@dataclass(frozen=True)
class Stack:
    name: str
    state: Callable[[], State | None]
    """None for a rehearsal, which plans no recovery."""
    preview: bool = False
    """Whether this run writes nothing, and so needs only read rights."""


@dataclass
class Facts:
    settings: Settings
    cluster: Cluster
    stack: Stack

    @cached_property
    def nodes(self) -> list[Json]:
        return labelling.discover(self.cluster)

    @cached_property
    def published(self) -> PublishedPolicy | None:
        return PublishedPolicy.read(self.cluster)

    @cached_property
    def stored_record(self) -> Record:
        return Record.read(self.cluster)

    @cached_property
    def state(self) -> State:
        return self.stack.state() or State()

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory.read(self.cluster)

    @cached_property
    def record(self) -> Record:
        """With the releases that Pulumi has still to uninstall. If it was deleted, the state stands in for it."""
        record = self.stored_record
        lost = not record.stack and bool(self.published or self.database)
        releases = [one for one in self.state.releases if lost or one in self.inventory.leaving]
        keys = [chart.service for chart in CHARTS if f"{chart.namespace}/{chart.release}" in releases]
        more = (*releases, *keys, *(["keycloak"] if lost and releases and self.database else []))
        return replace(record, services=(*record.services, *more), finished=(*record.finished, *more))

    @cached_property
    def classes(self) -> Classes:
        return TopologyPolicy.from_settings(self.settings).published().classify(self.nodes)

    @cached_property
    def policy(self) -> TopologyPolicy:
        policy = TopologyPolicy.from_settings(self.settings)
        if self.published and self.published.shares_layout_with(policy.published()):
            return replace(policy, layout=self.published.layout)
        platform = [
            node for node in self.nodes if self.classes.by_node[node["metadata"]["name"]] == names.PLATFORM
        ]

        def several(label: str | None) -> bool:
            return len({labels_of(one).get(label or "") for one in platform} - {None}) > 1

        layout = Layout(
            platform_outside_control_plane=any(
                names.CONTROL_PLANE_LABEL not in labels_of(one) for one in platform
            ),
            several_platform_nodes=len(platform) != 1,
            several_platform_zones=several(names.ZONE_LABEL),
            platform_open_to_models=not platform or not all(map(repels_models, platform)),
            database_outside=self._database_outside(platform),
            several_platform_racks=several(self.settings.topology.rack_label),
            spot_nodes=any(is_spot(labels_of(one)) for one in self.nodes),
        )
        return replace(policy, layout=layout)

    def _database_outside(self, platform: list[Json]) -> bool:
        if self.settings.topology.enforcement != "bounded" or not self.database:
            return False
        fallback = [node for node in self.nodes if names.FALLBACK_LABEL in labels_of(node)]
        allowed = {node["metadata"]["name"] for node in (*platform, *fallback)}
        selector = f"cnpg.io/cluster={names.DATABASE}"
        pods = self.cluster.items(POD.path(names.DATABASE_NAMESPACE), labels=selector)
        return any(pod["spec"].get("nodeName") not in allowed for pod in pods)

    @cached_property
    def future_nodes(self) -> list[Json]:
        """The nodes as this `up` will leave them."""
        return labelling.after(self.nodes, self.policy.published(), self.policy.node_marks(), "both")

    @cached_property
    def nodes_with_devices(self) -> list[Json]:
        """`future_nodes` with the GPUs that they offer through DRA, and then the nodes that pools can add."""
        wanted = {model.device for model in self.settings.running.values() if model.device}
        present = with_dra_devices(self.cluster, self.future_nodes, wanted)
        return [*present, *pools.nodes_to_come(self.policy, self.nodes)]

    @cached_property
    def pods(self) -> list[Json]:
        """Every pod that holds room on a node, cut down to what the checks read."""
        unread = ("managedFields", "annotations")
        return [
            {"metadata": {k: v for k, v in pod["metadata"].items() if k not in unread}, "spec": pod["spec"]}
            for pod in self.cluster.items(POD.path(), fields="spec.nodeName!=")
            if not is_finished(pod)
        ]

    @cached_property
    def deployments(self) -> list[Json]:
        return list(self.cluster.items(DEPLOYMENT.path(), metadata_only=True))

    @cached_property
    def local_traffic_policy(self) -> bool:
        """Whether a gateway's Service has it now."""
        services = self.cluster.items(SERVICE.path(), labels=PROXY.labels)
        return any(one["spec"].get("externalTrafficPolicy") == "Local" for one in services)

    @cached_property
    def database(self) -> Json | None:
        return self.cluster.find(DATABASE.path(names.DATABASE_NAMESPACE, names.DATABASE))

    @cached_property
    def database_instances(self) -> int:
        """Fewer instances would delete a volume, so only an explicit number lowers them."""
        running: int = self.database["spec"]["instances"] if self.database else 0
        return self.settings.postgresql.instances or max(running, self.policy.replicas(workloads.DATABASE))

    @cached_property
    def live_models(self) -> dict[tuple[str, str], Json]:
        """The cluster's models in our namespaces, by kind and name."""
        return {
            (kind, found["metadata"]["name"]): found
            for kind, path in model_pods.COLLECTIONS.items()
            for found in self.cluster.items(path, missing_ok=True)
        }

    def live(self, model: Model) -> Json | None:
        """One that an `up` stopped has no pods, and so counts as new."""
        return None if self.stopped(model) else self.live_models.get((model.kind, model.name))

    def stopped(self, model: Model) -> Json | None:
        live = self.live_models.get((model.kind, model.name))
        return (
            live if live and model_pods.STOPPED_ANNOTATIONS.items() <= annotations_of(live).items() else None
        )

    @cached_property
    def platform_workloads(self) -> list[Workload]:
        routers = [
            model_pods.router_workload(model) for model in self.settings.running.values() if model.has_router
        ]
        return [*workloads.platform(self.settings), *routers]

    @cached_property
    def every_workload(self) -> list[Workload]:
        models = [
            one for model in self.settings.running.values() for one, _ in model_pods.workloads(model).values()
        ]
        charts = [one for chart in self.settings.workloads for one in workloads.of_chart(chart).values()]
        return [*self.platform_workloads, *models, *charts]

    @cached_property
    def platform_pods(self) -> list[Pods]:
        return [
            Pods(
                one,
                {**self.policy.placement(one), "containers": [{"resources": one.resources}]},
                self.database_instances if one.kind == "Database" else self.policy.replicas(one),
            )
            for one in self.platform_workloads
        ]

    @cached_property
    def platform_fingerprint(self) -> str:
        return digest([(pods.spec, pods.count) for pods in self.platform_pods])

    @cached_property
    def sizes(self) -> Sizes:
        return size_models(self.settings, self.live, self.nodes_with_devices, self.policy)

    @cached_property
    def serving_pods(self) -> dict[str, list[Pods]]:
        settings = self.settings
        return {
            model.name: model_pods.serving(
                model,
                self.policy,
                settings.images,
                settings.gateways,
                self.sizes.by_model[model.name],
                settings.cluster,
            )
            for model in settings.running.values()
        }
