"""What differs between clusters: OpenShift's user ids, another DNS domain, and the volumes that exist."""

import re
from collections.abc import Iterator

from ..catalog.monitoring import PROMETHEUS
from ..errors import Problem
from ..kube import quantity
from ..kube.cluster import Cluster
from ..kube.kinds import CLAIM, CONFIG_MAP
from ..settings import Settings
from ..settings.monitoring import usable_part
from . import changes
from .facts import Facts

_ZONES = re.compile(r"^\s*kubernetes[ \t]+([\w. \t-]+)\{?\s*$", re.MULTILINE)


def detected(settings: Settings, cluster: Cluster) -> Settings:
    """With the defaults that depend on the cluster: `cluster.openshift` and `monitoring.retention_size`."""
    update: dict[str, object] = {}
    if settings.cluster.openshift is None:
        found = {"openshift": cluster.find("/apis/security.openshift.io") is not None}
        update["cluster"] = settings.cluster.model_copy(update=found)
    if "monitoring" in settings.installs and not settings.monitoring.retention_size:
        # A larger monitoring.storage does not enlarge the volumes that exist.
        claims = cluster.items(CLAIM.path(PROMETHEUS.namespace), labels=PROMETHEUS.labels)
        sizes = [claim["spec"]["resources"]["requests"]["storage"] for claim in claims]
        smallest = min([settings.monitoring.storage, *sizes], key=quantity.parse)
        if smallest != settings.monitoring.storage:
            update["monitoring"] = settings.monitoring.model_copy(
                update={"retention_size": usable_part(smallest)}
            )
    return settings.model_copy(update=update)


def dns_domain(facts: Facts) -> Iterator[Problem]:
    """Only CoreDNS's config shows it. A domain that the user has set is believed, since rewrites may serve it."""
    maps = facts.cluster.items(CONFIG_MAP.path("kube-system"), metadata_only=True)
    names = [name for one in maps if (name := one["metadata"]["name"]).endswith("coredns")]
    configs = (facts.cluster.get(CONFIG_MAP.path("kube-system", name)).get("data") or {} for name in names)
    listed = " ".join(zones for config in configs for zones in _ZONES.findall(config.get("Corefile", "")))
    zones = [zone.rstrip(".") for zone in listed.split() if not zone.rstrip(".").endswith(".arpa")]
    cluster = facts.settings.cluster
    if zones and all(zones) and cluster.domain not in zones and "domain" not in cluster.model_fields_set:
        found = f"is not set, and the cluster's DNS serves {zones[0]}, not {cluster.domain}"
        yield Problem("cluster.domain", found, f"Set it to {zones[0]}.", warning=bool(facts.record.finished))


def openshift(facts: Facts) -> Iterator[Problem]:
    """Its security context constraints admit the other pods as they are."""
    settings = facts.settings
    if not settings.cluster.openshift:
        return
    grant = "Run `oc adm policy add-scc-to-group {} system:serviceaccounts:{}`, unless you have."
    if settings.metallb.install and "metallb" not in facts.record.finished:
        found = "MetalLB's speaker needs OpenShift's privileged SCC"
        fix = grant.format("privileged", "metallb-system")
        fix += " Or use OpenShift's MetalLB, with metallb.install: false."
        yield Problem("metallb.install", found, fix, warning=True)
    if settings.kserve.install and "kserve" not in facts.record.finished:
        found = (
            "the chart of KServe's LLM controller fixes its user id, which OpenShift's default SCC refuses"
        )
        yield Problem("kserve.install", found, grant.format("nonroot-v2", "kserve"), warning=True)
    for model in changes.models_with_new_pods(facts):
        if model.multi_node:
            found = f"{model.name} has workers, whose capabilities need OpenShift's privileged SCC"
            fix = grant.format("privileged", "llm-services")
            yield Problem(changes.config_key(facts, model.name), found, fix, True)
