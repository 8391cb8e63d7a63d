"""Services that the cluster already has: whether they are ours, declared, and fit for use."""

from collections.abc import Iterator

from .. import names
from ..catalog import SERVICES, barman_cloud, envoy_gateway
from ..catalog.entry import Presence
from ..errors import Problem
from ..kube.kinds import CONFIG_MAP, CRD
from ..kube.objects import annotations_of, labels_of
from ..names import Json
from .access import major_minor
from .facts import Facts

_PRESENCE = {key: entry.presence for key, entry in SERVICES.items() if entry.presence}


def services(facts: Facts) -> Iterator[Problem]:
    for name, section in facts.settings.services.items():
        key, title, presence = f"{name}.install", SERVICES[name].title, _PRESENCE[name]
        ours = name in facts.record.services
        in_use = presence.crds_in_use(facts.settings) if presence.crds_in_use else [presence.crd]
        if ours and not section.install:
            found = f"is false, which would uninstall the {title} that this stack installed"
            if in_use:
                yield Problem(key, f"{found} and still needs", "Set it back to true.", code="uninstall")
            else:  # such as MetalLB with no addresses, on the move to a cloud's load balancer
                fix = "Make sure that something else has taken over its job."
                yield Problem(key, found, fix, warning=True, code="uninstall")
        elif section.install and not ours and (evidence := _installed_by_others(facts, presence)):
            found = f"the cluster already has {title} ({evidence}), and this stack did not install it"
            fix = f"Set {key}: false to use that one, or uninstall it first."
            yield Problem(key, found, fix, code="already-installed")
        elif not section.install and (missing := [crd for crd in in_use if not _crd(facts, crd)]):
            found = f"is false, but the cluster has no CRD {missing[0]}"
            fix = f"Install {title} first, or set {key}: true to have this stack install it."
            yield Problem(key, found, fix, code="not-installed")


def borrowed_controllers(facts: Facts) -> Iterator[Problem]:
    """What somebody else's controllers need, which we must not change for them."""
    settings = facts.settings
    if not settings.envoy_gateway.install:
        path = CONFIG_MAP.path(service_namespaces(facts)["envoy_gateway"], "envoy-gateway-config")
        if (config := facts.cluster.find(path)) and "extensionManager" not in str(config.get("data")):
            found = "the cluster's Envoy Gateway has no extensionManager, so no request would reach a model"
            fix = "Add the Helm values that AI Gateway needs to its release. docs/install.md lists them."
            yield Problem("envoy_gateway.install", found, fix, warning=True)
    if (
        "barman_cloud" in settings.installs
        and (home := service_namespaces(facts)["postgresql"]) != barman_cloud.CHART.namespace
    ):
        found = f"the plugin must run in the namespace of CloudNativePG, which is {home} in this cluster"
        fix = "Install the Barman Cloud plugin there, and set barman_cloud.install: false."
        yield Problem("barman_cloud.install", found, fix)
    if "lws" in settings.installs and "lws" not in facts.record.finished and not settings.kserve.install:
        found = "the cluster's KServe will not notice the new LeaderWorkerSet controller until it restarts"
        fix = (
            "After this `up`, run `kubectl -n kserve rollout restart deployment llmisvc-controller-manager`."
        )
        yield Problem("kserve.install", found, fix, warning=True)


def service_namespaces(facts: Facts) -> dict[str, str]:
    """Each service's namespace: ours, or the one that its controller was found in."""
    found = {key: presence.chart.namespace for key, presence in _PRESENCE.items()}
    for key, service in facts.settings.services.items():
        if not service.install and (controller := _controller(facts, _PRESENCE[key])):
            found[key] = controller["metadata"]["namespace"]
    return found


def foreign_gateway_api(facts: Facts) -> Json | None:
    """The HTTPRoute CRD, if somebody else installed it. Such CRDs are used as they are."""
    crd = _crd(facts, "httproutes.gateway.networking.k8s.io")
    return crd if crd and not _applied_by_us(crd) else None


def gateway_api(facts: Facts) -> Iterator[Problem]:
    if crd := foreign_gateway_api(facts):
        version = annotations_of(crd).get("gateway.networking.k8s.io/bundle-version")
        if version and major_minor(version) < envoy_gateway.OLDEST_GATEWAY_API:
            oldest = ".".join(map(str, envoy_gateway.OLDEST_GATEWAY_API))
            found = f"its Gateway API CRDs are {version}, which is too old for Envoy Gateway"
            yield Problem("cluster", found, f"Upgrade them to v{oldest} or later.", code="too-old")


def _installed_by_others(facts: Facts, presence: Presence) -> str | None:
    if controller := _controller(facts, presence):
        return "Deployment {namespace}/{name}".format(**controller["metadata"])
    # A CRD that our own destroy left behind is no obstacle.
    crd = _crd(facts, presence.crd) if presence.helm_owns_crd else None
    if crd and not _applied_by_us(crd):
        notes = annotations_of(crd)
        owner = (notes.get("meta.helm.sh/release-name"), notes.get("meta.helm.sh/release-namespace"))
        if owner != (presence.chart.release, presence.chart.namespace):
            return f"CRD {presence.crd}"
    return None


def _controller(facts: Facts, presence: Presence) -> Json | None:
    return next((one for one in facts.deployments if labels_of(one).items() & set(presence.controller)), None)


def _crd(facts: Facts, name: str) -> Json | None:
    return facts.cluster.find(CRD.path(name=name), metadata_only=True)


def _applied_by_us(crd: Json) -> bool:
    return any(entry.get("manager") == names.PROJECT for entry in crd["metadata"].get("managedFields", ()))
