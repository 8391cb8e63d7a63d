"""The whole stack configuration, and the checks that span its sections."""

from collections.abc import Iterator
from typing import Self

from ..catalog import CHARTS, SERVICES
from ..errors import Problem, did_you_mean
from ..names import COMPONENTS, INFERENCE, LOGIN_CLIENT
from .base import Domain, InvalidError, Section
from .charts import Charts, Images, UserChart
from .clients import KEYCLOAKS_OWN, Client, RateLimitSettings, past_the_limits, wrong_models
from .cluster import ClusterSettings
from .gateways import Gateways
from .model_checks import cannot_scale, cannot_serve, not_admitted
from .models import Model
from .monitoring import MonitoringSettings
from .routes import PublicName, Route, public_names, wrong_routes
from .services import (
    KeycloakSettings,
    KServeSettings,
    MetalLBSettings,
    PostgreSQLSettings,
    Preflight,
    Service,
    Tls,
)
from .topology import Topology, refuse_role_tolerations

_RENAME = "Rename it, so that each name is used once."


class Settings(Section):
    node_topology_enabled: bool = True
    """Label the nodes and give pods their node affinity. When it is false, pods keep their tolerations."""
    domain: Domain = "ai.internal"
    """Models answer at this name, and Keycloak at auth.<domain>."""
    high_availability: bool = False
    """Run two replicas of every service that allows it, on different nodes, with disruption budgets."""
    topology: Topology = Topology()
    """Which nodes run the platform, and which run the models."""
    models: tuple[Model, ...] = ()
    """The models to serve."""
    routes: tuple[Route, ...] = ()
    """Names that callers send, each for one model or for several by weight."""
    clients: tuple[Client, ...] = ()
    """Up to 128 applications or teams, each with its own credentials, models and token budget."""
    network_policies: bool = False
    """Let only the gateway, a model's own pods and Prometheus reach a model's pods."""
    workloads: tuple[UserChart, ...] = ()
    """Helm charts of your own, whose pods are placed like the platform's or the models'."""
    cert_manager: Service = Service()
    """cert-manager, which issues the certificates of gateways and webhooks."""
    metallb: MetalLBSettings = MetalLBSettings()
    """MetalLB, which gives the gateways their addresses. With a cloud load balancer, set `install: false`."""
    postgresql: PostgreSQLSettings = PostgreSQLSettings()
    """The CloudNativePG operator and Keycloak's database."""
    keycloak: KeycloakSettings = KeycloakSettings()
    """Keycloak, which issues the tokens that callers send."""
    envoy_gateway: Service = Service()
    """Envoy Gateway, which runs the gateways' proxies."""
    envoy_ai_gateway: Service = Service()
    """Envoy AI Gateway, which routes each call by the model that it names."""
    kserve: KServeSettings = KServeSettings()
    """KServe, which runs the models' pods."""
    lws: Service = Service()
    """LeaderWorkerSet, needed only when a model has workers."""
    barman_cloud: Service = Service()
    """CloudNativePG's Barman Cloud plugin, needed only with postgresql.backup."""
    monitoring: MonitoringSettings = MonitoringSettings()
    """Metrics, alerts and a dashboard."""
    keda: Service = Service()
    """KEDA, needed only when a model has `autoscale.requests_per_replica`."""
    rate_limit: RateLimitSettings = RateLimitSettings()
    """The service that counts tokens, needed only when a client has a budget."""
    gateways: Gateways = Gateways()
    """The gateway for the models and the gateway for Keycloak."""
    tls: Tls = Tls()
    """The gateways' certificates. By default a private CA issues them."""
    charts: Charts = Charts()
    """Where the platform's charts come from. By default, each project's own repository."""
    images: Images = Images()
    """Where images come from. By default, each project's own registry."""
    cluster: ClusterSettings = ClusterSettings()
    """The cluster's DNS domain, its proxy, and whether it is OpenShift."""
    preflight: Preflight = Preflight()
    """The checks at the start of every preview and `up`."""

    @property
    def auth_host(self) -> str:
        return f"auth.{self.domain}"

    @property
    def running(self) -> dict[int, Model]:
        """The models that have replicas, by their index in `models`."""
        return {index: model for index, model in enumerate(self.models) if model.replicas}

    @property
    def public_names(self) -> dict[str, PublicName]:
        """Every name that a caller may send as "model": those of the models, their adapters and the routes."""
        return public_names(self.models, self.routes)

    @property
    def services(self) -> dict[str, Service]:
        """The chart-installed services that this stack needs, ours or not, by their key."""
        return {key: getattr(self, key) for key, one in SERVICES.items() if one.charts and one.needed(self)}

    @property
    def installs(self) -> list[str]:
        """The keys of the services that this stack installs."""
        return [key for key, entry in SERVICES.items() if entry.installed(self)]

    def resolved(self) -> Self:
        """With the models' defaults that depend on other sections."""
        values = self.kserve.values.get("kserve")
        theirs = not self.kserve.install or (isinstance(values, dict) and "storage" in values)
        budgeted = [client for client in self.clients if client.has_budget]

        names: dict[str, list[str]] = {model.name: [model.name] for model in self.models}
        for name, behind in self.public_names.items():
            for target in behind.targets:
                names[target.model.name].append(name)

        def completed(model: Model) -> Model:
            counted = any(client.may_call(*names[model.name]) for client in budgeted)
            defaults = {"kserve_download": theirs}
            defaults |= {"always_report_usage": True} if counted and model.task == "chat" else {}
            return model.model_copy(update={k: v for k, v in defaults.items() if getattr(model, k) is None})

        models = tuple(map(completed, self.models))
        return self.model_copy(update={"models": models})

    def problems(self) -> Iterator[Problem]:
        yield from self._repeated_names()
        yield from wrong_routes(self.models, self.routes)
        yield from self._clients()
        for index, model in self.running.items():
            yield from cannot_serve(f"models[{index}]", model)
            yield from not_admitted(f"models[{index}]", model, self.kserve)
            yield from cannot_scale(f"models[{index}]", model, self.monitoring)
            yield from self.topology.problems_of(f"models[{index}]", model)
        if self.postgresql.backup and not self.keycloak.install:
            found = "has no effect, because keycloak.install is false and the stack has no database"
            yield Problem("postgresql.backup", found, "Remove it.")
        for name, service in self.services.items():
            if service.version and self.charts.directory:
                found = "has no effect, because the charts come from charts.directory"
                yield Problem(
                    f"{name}.version", found, "Remove the key, and unpack that version into the folder."
                )
        classes: dict[str, str] = {model.name: INFERENCE for model in self.models}
        classes |= {chart.name: chart.node_class for chart in self.workloads}
        for name, override in self.topology.overrides.items():
            key = f"topology.overrides.{name}"
            if name not in classes and name not in COMPONENTS:
                known = [*COMPONENTS, *classes]
                fix = did_you_mean(name, known, f"Use one of {', '.join(known)}.")
                yield Problem(key, "is not the name of a component, a model or a workload", fix)
            elif classes.get(name) == INFERENCE:
                try:
                    refuse_role_tolerations(override, key)
                except InvalidError as error:
                    yield Problem(error.key, error.found, error.fix)

    def _clients(self) -> Iterator[Problem]:
        taken = dict.fromkeys(KEYCLOAKS_OWN, "one of Keycloak's own clients")
        taken[self.keycloak.client_id] = "the client in keycloak.client_id"
        taken[LOGIN_CLIENT] = "the client through which people log in"
        names = self.public_names
        yield from past_the_limits(self.clients, self.models, names)
        for index, client in enumerate(self.clients):
            key = f"clients[{index}]"
            if (first := taken.setdefault(client.name, key)) != key:
                yield Problem(f"{key}.name", f'"{client.name}" is already the name of {first}', _RENAME)
            yield from wrong_models(f"{key}.models", client, self.models, names)
        if "rate_limit" in self.installs and not self.envoy_gateway.install:
            found = "is true, but this stack cannot turn on rate limiting in an Envoy Gateway that it did not install"
            fix = "Turn on global rate limiting in that Envoy Gateway, and set rate_limit.install: false."
            yield Problem("rate_limit.install", found, fix)

    def _repeated_names(self) -> Iterator[Problem]:
        # A config may have had a workload called keda before the stack could install KEDA.
        taken = {name: "a component" for name in COMPONENTS if name != "keda" or "keda" in self.installs}
        served: dict[str, str] = {}
        releases = {
            (chart.namespace, chart.release) for chart in CHARTS if SERVICES[chart.service].needed(self)
        }
        named: list[tuple[str, Model | UserChart]] = [(f"models[{i}]", m) for i, m in enumerate(self.models)]
        named += [(f"workloads[{i}]", chart) for i, chart in enumerate(self.workloads)]
        for key, entry in named:
            if (first := taken.setdefault(entry.name, key)) != key:
                yield Problem(f"{key}.name", f'"{entry.name}" is already the name of {first}', _RENAME)
            elif isinstance(entry, UserChart):
                if (entry.namespace or entry.name, entry.name) in releases:
                    yield Problem(
                        f"{key}.name",
                        f'"{entry.name}" is the name of a Helm release of the platform',
                        _RENAME,
                    )
            elif (first := served.setdefault(entry.public_name, key)) != key:
                yield Problem(
                    f"{key}.served_name", f'clients already reach {first} as "{entry.public_name}"', _RENAME
                )
        for index, model in enumerate(self.models):
            for number, adapter in enumerate(model.adapters):
                key = f"models[{index}].adapters[{number}]"
                if (first := served.setdefault(adapter.name, key)) != key:
                    yield Problem(
                        f"{key}.name", f'clients already reach {first} as "{adapter.name}"', _RENAME
                    )
                elif any(adapter.name == other.name for other in self.models):
                    yield Problem(f"{key}.name", f'"{adapter.name}" is already the name of a model', _RENAME)
