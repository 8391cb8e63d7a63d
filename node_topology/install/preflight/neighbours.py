"""Services that the cluster already has: whether they are ours, declared, and fit for use."""

from collections.abc import Iterator
from dataclasses import dataclass

from ... import names
from ...catalog import versions
from ...catalog.versions import Chart
from ...errors import Problem
from ...kube.objects import labels_of
from ...names import Json
from .access import major_minor
from .survey import Survey

_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_NAME = "app.kubernetes.io/name"


@dataclass(frozen=True)
class _Signs:
    """How a service shows: a CRD, the chart of ours that would bring it, and its controller's labels."""

    title: str
    crd: str
    chart: Chart
    labels: tuple[tuple[str, str], ...]


_SIGNS = {
    "cert_manager": _Signs(
        "cert-manager",
        "certificates.cert-manager.io",
        versions.CERT_MANAGER,
        ((_NAME, "cert-manager"), ("app", "cert-manager")),
    ),
    "metallb": _Signs(
        "MetalLB", "ipaddresspools.metallb.io", versions.METALLB, ((_NAME, "metallb"), ("app", "metallb"))
    ),
    "postgresql": _Signs(
        "a CloudNativePG operator",
        "clusters.postgresql.cnpg.io",
        versions.CLOUDNATIVE_PG,
        ((_NAME, "cloudnative-pg"),),
    ),
    "envoy_gateway": _Signs(
        "Envoy Gateway",
        "envoyproxies.gateway.envoyproxy.io",
        versions.GATEWAY_CRDS,
        (("control-plane", "envoy-gateway"),),
    ),
    "envoy_ai_gateway": _Signs(
        "Envoy AI Gateway",
        "aigatewayroutes.aigateway.envoyproxy.io",
        versions.AI_GATEWAY_CRDS,
        ((_NAME, "ai-gateway-helm"),),
    ),
    "kserve": _Signs(
        "KServe",
        "inferenceservices.serving.kserve.io",
        versions.KSERVE_CRDS,
        (("control-plane", "kserve-controller-manager"),),
    ),
    "lws": _Signs(
        "LeaderWorkerSet", "leaderworkersets.leaderworkerset.x-k8s.io", versions.LWS, ((_NAME, "lws"),)
    ),
}


def services(survey: Survey) -> Iterator[Problem]:
    for key, service in survey.settings.services.items():
        signs, ours = _SIGNS[key], key in survey.record.services
        if ours and not service.install:
            found = f"is false, which would uninstall the {signs.title} of this very stack"
            # Nothing of ours needs MetalLB once it has no pool: this is the move to a cloud's load balancer.
            spare = key == "metallb" and not survey.settings.metallb.addresses
            fix = "None, if another load balancer takes over." if spare else "Leave it true."
            yield Problem(f"{key}.install", found, fix, warning=spare)
        elif service.install and not ours and (sign := _foreign(survey, signs)):
            yield Problem(
                f"{key}.install",
                f"the cluster already has {signs.title} ({sign})",
                f"Set {key}.install: false to use it, or remove it.",
            )
        elif not service.install and (key != "metallb" or survey.settings.metallb.addresses):
            needed = [signs.crd]
            if key == "kserve" and any(model.is_llm for model in survey.settings.models):
                needed.append("llminferenceservices.serving.kserve.io")
            if missing := [name for name in needed if not _crd(survey, name)]:
                found = f"is false, but the cluster has no CRD {missing[0]}"
                yield Problem(f"{key}.install", found, f"Install {signs.title} first, or remove the key.")


def borrowed_controllers(survey: Survey) -> Iterator[Problem]:
    """What somebody else's controllers need, which we must not change for them."""
    settings = survey.settings
    if not settings.envoy_gateway.install:
        path = f"/api/v1/namespaces/{homes(survey)['envoy_gateway']}/configmaps/envoy-gateway-config"
        if (config := survey.cluster.find(path)) and "extensionManager" not in str(config.get("data")):
            found = "that Envoy Gateway has no extensionManager, so no request would reach a model"
            yield Problem(
                "envoy_gateway.install", found, "Give it AI Gateway's values: see docs/install.md.", True
            )
    if "lws" in settings.installs and "lws" not in survey.record.finished and not settings.kserve.install:
        fix = (
            "After LWS is up, run `kubectl -n kserve rollout restart deployment llmisvc-controller-manager`."
        )
        yield Problem("kserve.install", "that KServe looks for LeaderWorkerSet only at its start", fix, True)


def homes(survey: Survey) -> dict[str, str]:
    """Each service's namespace: ours, or the one that its controller was found in."""
    found = {key: signs.chart.namespace for key, signs in _SIGNS.items()}
    for key, service in survey.settings.services.items():
        if not service.install and (controller := _controller(survey, _SIGNS[key])):
            found[key] = controller["metadata"]["namespace"]
    return found


def foreign_gateway_api(survey: Survey) -> Json | None:
    """The HTTPRoute CRD, if somebody else installed it. Such CRDs are used as they are."""
    crd = _crd(survey, "httproutes.gateway.networking.k8s.io")
    return crd if crd and not _applied_by_us(crd) else None


def gateway_api(survey: Survey) -> Iterator[Problem]:
    if crd := foreign_gateway_api(survey):
        found = crd["metadata"].get("annotations", {}).get("gateway.networking.k8s.io/bundle-version")
        if found and major_minor(found) < versions.OLDEST_GATEWAY_API:
            oldest = ".".join(map(str, versions.OLDEST_GATEWAY_API))
            yield Problem(
                "cluster", f"its Gateway API CRDs are {found}", f"Upgrade them to v{oldest} or later."
            )


def _foreign(survey: Survey, signs: _Signs) -> str | None:
    if controller := _controller(survey, signs):
        return "Deployment {namespace}/{name}".format(**controller["metadata"])
    # A CRD that our own destroy left behind is no obstacle. Helm never owns, or minds, LWS's.
    crd = _crd(survey, signs.crd) if signs.chart != versions.LWS else None
    if crd and not _applied_by_us(crd):
        notes = crd["metadata"].get("annotations", {})
        owner = (notes.get("meta.helm.sh/release-name"), notes.get("meta.helm.sh/release-namespace"))
        if owner != (signs.chart.release, signs.chart.namespace):
            return f"CRD {signs.crd}"
    return None


def _controller(survey: Survey, signs: _Signs) -> Json | None:
    return next((one for one in survey.deployments if labels_of(one).items() & set(signs.labels)), None)


def _crd(survey: Survey, name: str) -> Json | None:
    return survey.cluster.find(f"{_CRDS}/{name}", metadata_only=True)


def _applied_by_us(crd: Json) -> bool:
    return any(entry.get("manager") == names.PROJECT for entry in crd["metadata"].get("managedFields", ()))
