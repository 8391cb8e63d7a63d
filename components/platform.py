"""Wires the components into one platform, with only the ordering that they really need."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pulumi
import pulumi_kubernetes as k8s

from node_topology.kube.cluster import Target
from node_topology.plan import Plan

from .barman_cloud import BarmanCloud, BarmanCloudArgs
from .cert_manager import CertManager, CertManagerArgs
from .cloudnative_pg import CloudNativePG, CloudNativePGArgs
from .envoy_ai_gateway import EnvoyAIGateway, EnvoyAIGatewayArgs
from .envoy_gateway import EnvoyGateway, EnvoyGatewayArgs
from .gateway import Gateway, GatewayArgs, TokenRule
from .gateway_crds import GatewayCrds, GatewayCrdsArgs
from .inference_service import InferenceService
from .installation import Installation
from .keda import Keda, KedaArgs
from .keycloak import Keycloak, KeycloakArgs, token_rule
from .keys import Keys
from .kserve import KServe, KServeArgs
from .llm_inference_service import LLMInferenceService
from .lws import LeaderWorkerSet, LeaderWorkerSetArgs
from .metallb import MetalLB, MetalLBArgs
from .model import ModelArgs
from .monitoring import Monitoring, MonitoringArgs
from .node_labels import NodeLabels, NodeLabelsArgs
from .placed_chart import PlacedChart, PlacedChartArgs
from .priority_classes import PriorityClasses
from .rate_limit import RateLimit, RateLimitArgs
from .routes import ModelRoute, ModelRouteArgs
from .routing import object_name
from .support.base import After, PlatformProvider, waiting_for

Extension = Callable[["Platform"], After | None]


class Platform:
    """Every resource of the stack. `extend` may add more, which new taints and the guard of `destroy` then cover."""

    database: CloudNativePG | None = None
    keycloak: Keycloak | None = None
    login_gateway: Gateway | None = None
    monitoring: Monitoring | None = None
    keda: Keda | None = None

    def __init__(self, plan: Plan, target: Target, extend: Extension | None = None) -> None:
        self.settings, self.policy, self._namespaces = (
            plan.settings,
            plan.policy,
            plan.found.service_namespaces,
        )
        self._common: dict[str, Any] = {
            "policy": plan.policy,
            "charts": plan.settings.charts,
            "images": plan.settings.images,
            "cluster": plan.settings.cluster,
        }
        self.models: dict[str, InferenceService | LLMInferenceService] = {}
        self.routes: dict[str, ModelRoute] = {}
        self._passwords = plan.stored.passwords
        self.installation = Installation("installation", plan, target)
        try:
            self._register(plan, target, extend)
        except Exception as error:
            self.installation.abandon(error)
            raise

    def _register(self, plan: Plan, target: Target, extend: Extension | None) -> None:
        installation = self.installation
        self.provider = _provider(plan, target, installation.begun)
        self.provider.tracker = installation.tracker
        first = waiting_for([installation.begun], providers=[self.provider])
        labels_args = NodeLabelsArgs(
            policy=plan.policy,
            target=target,
            nodes=plan.found.nodes,
            published=plan.found.published,
            two_steps=True,
            admission_version=plan.found.admission_version,
        )
        labels = NodeLabels("node-labels", labels_args, first)
        self._before_pods: list[pulumi.Resource | None] = [
            labels.ready,
            PriorityClasses("priority", plan.policy, first),
        ]

        crds = None
        if plan.settings.envoy_gateway.install:
            crds_args = GatewayCrdsArgs(
                target=target,
                charts=plan.settings.charts,
                gateway_api=not plan.found.foreign_gateway_api,
                version=plan.settings.envoy_gateway.version,
            )
            crds = GatewayCrds("gateway-crds", crds_args, first)
        controllers = [
            *self._controllers(crds),
            *self._gateways_and_login(plan),
            self._monitoring(),
            self._keda(),
        ]
        parts = [
            *controllers,
            *self._models(plan, installation),
            *self._charts(),
        ]
        installation.begin()
        self.provider.planned = False
        # What `extend` adds may have a finalizer, so `destroy` must delete it before any controller.
        self._before_pods += controllers
        made = _noting_resources() if extend else []
        parts += [*((extend and extend(self)) or ()), *made]
        self.finished = installation.finish([labels.close(parts), *parts])

    def options(self, *after: pulumi.Resource | None) -> pulumi.ResourceOptions:
        """Options for a resource that makes pods: the platform's cluster, once its nodes are labelled."""
        return waiting_for([*self._before_pods, *after], providers=[self.provider])

    @property
    def keycloak_url(self) -> str:
        return self.settings.keycloak.url or f"https://{self.settings.auth_host}"

    def _controllers(self, crds: GatewayCrds | None) -> After:
        settings, common, namespaces = self.settings, self._common, self._namespaces
        self.cert_manager = CertManager(
            "cert-manager",
            CertManagerArgs(
                **common,
                settings=settings.cert_manager,
                tls=settings.tls,
                namespace=namespaces["cert_manager"],
            ),
            self.options(),
        )
        lws = None
        if "lws" in settings.services:
            lws = LeaderWorkerSet("lws", LeaderWorkerSetArgs(**common, settings=settings.lws), self.options())
        basics = [self.cert_manager.release, crds]
        kserve_args = KServeArgs(
            **common, settings=settings.kserve, domain=f"models.{settings.domain}", after=basics, lws=lws
        )
        self.kserve = KServe("kserve", kserve_args, self.options())
        # An API server takes new CRDs one at a time. The charts of MetalLB, CloudNativePG and KEDA start a controller
        # together with its CRDs, and it would exit while they wait behind these.
        self._large_crds = [crds, self.kserve.crds]
        self.metallb = MetalLB(
            "metallb",
            MetalLBArgs(**common, settings=settings.metallb, namespace=namespaces["metallb"]),
            self.options(*self._large_crds),
        )
        ai_args = EnvoyAIGatewayArgs(
            **common,
            settings=settings.envoy_ai_gateway,
            after=[*basics, self.kserve.llm_controller],
            namespace=namespaces["envoy_ai_gateway"],
            envoy_namespace=namespaces["envoy_gateway"],
            metrics_by_client=settings.monitoring.enabled,
        )
        self.envoy_ai = EnvoyAIGateway("envoy-ai-gateway", ai_args, self.options())
        counts = None
        if "rate_limit" in settings.installs:
            counts = RateLimit(
                "rate-limit",
                RateLimitArgs(
                    **common, settings=settings.rate_limit, password_in_use=self._passwords.get("rate_limit")
                ),
                self.options(),
            )
        envoy_args = EnvoyGatewayArgs(
            **common,
            settings=settings.envoy_gateway,
            extension=self.envoy_ai,
            rate_limit=counts,
            namespace=namespaces["envoy_gateway"],
        )
        self.envoy = EnvoyGateway("envoy-gateway", envoy_args, self.options(crds, self.kserve.llm_controller))
        return [crds, self.cert_manager, self.metallb, lws, self.kserve, self.envoy_ai, counts, self.envoy]

    def _gateways_and_login(self, plan: Plan) -> After:
        settings, keycloak, plugin = self.settings, self.settings.keycloak, None

        def gateway(name: str, parent: pulumi.Resource, hosts: list[str], token: TokenRule | None) -> Gateway:
            args = GatewayArgs(
                **self._common,
                hosts=hosts,
                envoy=self.envoy,
                certificates=self.cert_manager,
                load_balancer=self.metallb,
                token=token,
                settings=settings.gateways,
            )
            return Gateway(name, args, pulumi.ResourceOptions(parent=parent))

        self.keys = Keys("keys", settings, self._passwords, self.options())
        token = self.keys.added_to(token_rule(keycloak, self.keycloak_url, settings.cluster))
        token = replace(token, name_callers=settings.monitoring.enabled)
        hosts = [settings.domain, *[f"*.models.{settings.domain}"] * settings.gateways.model_hosts]
        self.model_gateway = gateway("ai-gateway", self.envoy_ai, hosts, token)
        if keycloak.install:
            self.login_gateway = gateway("platform-gateway", self.envoy, [settings.auth_host], None)
            if "barman_cloud" in settings.services:
                plugin_args = BarmanCloudArgs(**self._common, settings=settings.barman_cloud)
                plugin = BarmanCloud("barman-cloud", plugin_args, self.options(self.cert_manager.release))
            database_args = CloudNativePGArgs(
                **self._common,
                settings=settings.postgresql,
                instances=plan.found.database_instances,
                password_in_use=self._passwords.get("database_password"),
                plugin=plugin,
                archive=plan.stored.archive,
            )
            self.database = CloudNativePG("postgresql", database_args, self.options(*self._large_crds))
            keycloak_args = KeycloakArgs(
                **self._common,
                settings=keycloak,
                host=settings.auth_host,
                database=self.database,
                gateway=self.login_gateway,
                clients=settings.clients,
                metrics=settings.monitoring.enabled,
                stored=plan.stored,
                keys=self.keys,
            )
            self.keycloak = Keycloak("keycloak", keycloak_args, self.options())
        return [plugin, self.database, self.keycloak]

    def _monitoring(self) -> Monitoring | None:
        if self.settings.monitoring.enabled:
            args = MonitoringArgs(
                **self._common,
                stack=self.settings,
                envoy_namespace=self._namespaces["envoy_gateway"],
                operator_namespace=self._namespaces["monitoring"],
                password_in_use=self._passwords.get("monitoring"),
            )
            self.monitoring = Monitoring("monitoring", args, self.options(self.cert_manager.release))
        return self.monitoring

    def _keda(self) -> Keda | None:
        if self.monitoring and "keda" in self.settings.services:
            url = self.monitoring.prometheus_url
            args = KedaArgs(**self._common, settings=self.settings.keda, prometheus_url=url)
            self.keda = Keda("keda", args, self.options(*self._large_crds))
        return self.keda

    def _models(self, plan: Plan, installation: Installation) -> After:
        """A model has a finalizer, so `destroy` must meet it before KServe goes, even if KServe has gone."""
        before = installation.cleanup("before-models", [self.kserve, self.model_gateway.ready])
        callers = [self.model_gateway.proxies, *([self.monitoring.prometheus] if self.monitoring else ())]
        for model in self.settings.running.values():
            args = ModelArgs(
                **self._common,
                model=model,
                kserve=self.kserve,
                gateway=self.model_gateway,
                keda=self.keda,
                stop_first=model.name in plan.models.stop_first,
                recreate=model.name in plan.models.recreate,
                size=plan.models.sizes.get(model.name),
                cache_in_use=plan.models.caches.get(model.name),
                callers=callers if self.settings.network_policies else None,
                wait=False,  # the program waits for them all, once every change has been made
            )
            kind = LLMInferenceService if model.is_llm else InferenceService
            self.models[model.name] = kind(model.name, args, self.options(before))
        parts = [*self.models.values(), *self._routes(before)]
        gateways = [gateway.ready for gateway in (self.model_gateway, self.login_gateway) if gateway]
        return [*parts, installation.cleanup("after-models", [before, *gateways, *parts])]

    def _routes(self, before: pulumi.Resource) -> After:
        models = list(self.models.values())
        for route in self.settings.routes:
            args = ModelRouteArgs(**self._common, route=route, models=models, gateway=self.model_gateway)
            self.routes[route.name] = ModelRoute(
                f"{object_name(route.name)}.route", args, self.options(before)
            )
        return list(self.routes.values())

    def _charts(self) -> After:
        parts = []
        for chart in self.settings.workloads:
            # They often hold Certificates or LoadBalancer Services.
            options = self.options(self.cert_manager.release, self.metallb)
            parts.append(PlacedChart(chart.name, PlacedChartArgs(policy=self.policy, chart=chart), options))
        return parts


def _noting_resources() -> list[pulumi.Resource]:
    """A list that gains each resource made from now on. A refused `destroy` spares only what its guard depends on."""
    made: list[pulumi.Resource] = []

    def note(args: pulumi.ResourceTransformationArgs) -> None:
        if isinstance(args.resource, pulumi.CustomResource):
            made.append(args.resource)

    pulumi.runtime.register_stack_transformation(note)
    return made


def _provider(plan: Plan, target: Target, after: pulumi.Resource) -> PlatformProvider:
    # From 4.29 a create refuses an object that exists, such as one that a killed `up` made.
    adopt: dict[str, Any] = (
        {"upsert_existing_objects": True} if hasattr(k8s.ProviderArgs, "upsert_existing_objects") else {}
    )
    return PlatformProvider(
        "cluster",
        # Left unset, the SDK would copy this machine's KUBECONFIG into the state.
        kubeconfig=pulumi.Output.secret(target.kubeconfig) if target.kubeconfig else "",
        context=target.context,
        cluster_identifier=plan.install.cluster_id,  # so that a new address or credential replaces nothing
        enable_config_map_mutable=True,
        enable_secret_mutable=True,
        opts=waiting_for([after]),
        **adopt,
    )
