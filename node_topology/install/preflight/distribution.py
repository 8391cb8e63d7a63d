"""What particular distributions need: OpenShift's user ids, and another DNS domain."""

import re
from collections.abc import Iterator

from ...errors import Problem
from ...kube.cluster import Cluster
from ...kube.kinds import CONFIG_MAP
from ...settings import Settings
from . import changes
from .survey import Survey

_ZONES = re.compile(r"^\s*kubernetes[ \t]+([\w. \t-]+)\{?\s*$", re.MULTILINE)


def detected(settings: Settings, cluster: Cluster) -> Settings:
    """With `cluster.openshift` filled in."""
    if settings.cluster.openshift is not None:
        return settings
    found = {"openshift": cluster.find("/apis/security.openshift.io") is not None}
    return settings.model_copy(update={"cluster": settings.cluster.model_copy(update=found)})


def dns_domain(survey: Survey) -> Iterator[Problem]:
    """Only CoreDNS's config shows it. A domain that the user has set is believed, since rewrites may serve it."""
    maps = survey.cluster.items(CONFIG_MAP.path("kube-system"), metadata_only=True)
    names = [name for one in maps if (name := one["metadata"]["name"]).endswith("coredns")]
    configs = (survey.cluster.get(CONFIG_MAP.path("kube-system", name)).get("data") or {} for name in names)
    listed = " ".join(zones for config in configs for zones in _ZONES.findall(config.get("Corefile", "")))
    zones = [zone.rstrip(".") for zone in listed.split() if not zone.rstrip(".").endswith(".arpa")]
    cluster = survey.settings.cluster
    if zones and all(zones) and cluster.domain not in zones and "domain" not in cluster.model_fields_set:
        found = f"is not set, and the cluster's DNS serves {zones[0]}, not {cluster.domain}"
        yield Problem("cluster.domain", found, f"Set it to {zones[0]}.", warning=bool(survey.record.finished))


def openshift(survey: Survey) -> Iterator[Problem]:
    """Its security context constraints admit the other pods as they are."""
    settings = survey.settings
    if not settings.cluster.openshift:
        return
    grant = "Run `oc adm policy add-scc-to-group privileged system:serviceaccounts:{}`, unless you have."
    if settings.metallb.install and "metallb" not in survey.record.finished:
        found = "MetalLB's speaker needs OpenShift's privileged SCC"
        fix = grant.format("metallb-system") + " Or use OpenShift's MetalLB, with metallb.install: false."
        yield Problem("metallb.install", found, fix, warning=True)
    if settings.kserve.install and "kserve" not in survey.record.finished:
        found = (
            "the chart of KServe's LLM controller fixes its user id, which OpenShift's default SCC refuses"
        )
        fix = (
            "Run `oc adm policy add-scc-to-group nonroot-v2 system:serviceaccounts:kserve`, unless you have."
        )
        yield Problem("kserve.install", found, fix, warning=True)
    for model in changes.models_with_new_pods(survey):
        if model.multi_node:
            found = f"{model.name} has workers, whose capabilities need OpenShift's privileged SCC"
            yield Problem(changes.config_key(survey, model.name), found, grant.format("llm-services"), True)
