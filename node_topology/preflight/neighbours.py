"""What the cluster already has: other people's services, another stack's install, things the config names."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from .. import installation, names, versions
from ..errors import Problem, listed, nearest
from ..model_pods import FINGERPRINT_ANNOTATION, namespace
from ..names import Json
from ..roles import labels_of
from ..versions import Chart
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


def other_stack(survey: Survey) -> Iterator[Problem]:
    owner, ours = survey.record.stack, survey.stack.name
    if owner and owner != ours:
        change = json.dumps({"data": {"stack": ours}})
        patch = f"kubectl -n {installation.NAMESPACE} patch configmap {installation.NAME} -p '{change}'"
        fix = f"Use that stack, or another cluster. If you renamed the stack, run `{patch}`."
        yield Problem("cluster", f"the stack {owner} has installed the platform here", fix)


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


def taken_names(survey: Survey) -> Iterator[Problem]:
    """Objects that are not ours under names that we would write to."""
    if survey.settings.keycloak.install and "keycloak" not in survey.record.services:
        theirs = survey.cluster.find(
            f"/apis/apps/v1/namespaces/{names.KEYCLOAK_NAMESPACE}/statefulsets/keycloak"
        )
        theirs = theirs or survey.cluster.find(
            f"/api/v1/namespaces/{names.KEYCLOAK_NAMESPACE}/services/keycloak"
        )
        if theirs := theirs or survey.database:
            found = f"the cluster already has the {theirs['kind']} {_full_name(theirs)}"
            yield Problem(
                "keycloak.install", found, "Set keycloak.install: false and keycloak.url, or remove it."
            )
    if not survey.settings.keycloak.install and "keycloak" in survey.record.services:
        found = "is false, which would delete this stack's Keycloak and its database"
        yield Problem("keycloak.install", found, "Leave it true, or destroy the stack first.")
    for index, model in enumerate(survey.settings.models):
        if (live := survey.live(model)) and FINGERPRINT_ANNOTATION not in live["metadata"].get(
            "annotations", {}
        ):
            found = f"{namespace(model)} already has a model {model.name}, which this stack did not make"
            yield Problem(f"models[{index}].name", found, "Choose another name, or delete that one.")


def references(survey: Survey) -> Iterator[Problem]:
    """Objects that the config names and does not make."""
    topology, issuer = survey.settings.topology, survey.settings.tls.issuer
    sections = {"platform": topology.platform, "inference": topology.inference}
    wanted = [
        (
            f"topology.{key}.priority_class",
            rules.priority_class,
            "PriorityClass",
            "scheduling.k8s.io/v1/priorityclasses",
        )
        for key, rules in (*sections.items(), *((f"overrides.{k}", v) for k, v in topology.overrides.items()))
    ]
    wanted.append(("tls.issuer", issuer, "ClusterIssuer", "cert-manager.io/v1/clusterissuers"))
    wanted.append(
        (
            "postgresql.storage_class",
            survey.settings.postgresql.storage_class,
            "StorageClass",
            "storage.k8s.io/v1/storageclasses",
        )
    )
    for key, name, kind, path in wanted:
        if name:
            there = [
                one["metadata"]["name"] for one in survey.cluster.items(f"/apis/{path}", missing_ok=True)
            ]
            if name not in there:
                close = nearest(name, there)
                fix = (
                    f"Did you mean {close}?"
                    if close
                    else f"Create it first. There is {listed(there) or 'none'}."
                )
                yield Problem(key, f'the cluster has no {kind} "{name}"', fix)


def _foreign(survey: Survey, signs: _Signs) -> str | None:
    if controller := _controller(survey, signs):
        return f"Deployment {_full_name(controller)}"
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


def _full_name(found: Json) -> str:
    return f"{found['metadata']['namespace']}/{found['metadata']['name']}"
