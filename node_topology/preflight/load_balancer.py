"""Will the gateways get their addresses, and will traffic to those addresses reach a proxy?"""

from collections.abc import Iterator

from ..errors import Problem, listed
from ..kube.kinds import SERVICE
from ..kube.objects import annotations_of, labels_of
from ..names import GATEWAY_NAMESPACE
from ..settings import Settings
from ..settings.addresses import pool_size
from .facts import Facts

_EXCLUDED = "node.kubernetes.io/exclude-from-external-load-balancers"


def addresses(facts: Facts) -> Iterator[Problem]:
    metallb, installed = facts.settings.metallb, bool(facts.record.finished)
    if metallb.install and not metallb.addresses:
        fix = "List two free addresses there. With a cloud load balancer, set metallb.install: false instead."
        yield Problem(
            "metallb.addresses", "is empty, so the gateways answer only inside the cluster", fix, True
        )
        return
    arguments = [annotations_of(node).get("k3s.io/node-args", "") for node in facts.nodes]
    servers = [text for text in arguments if '"server"' in text]
    if servers and not any("servicelb" in text for text in servers):
        found = "k3s's ServiceLB is on. It contends with MetalLB, and has only one port 443 for two gateways"
        fix = "Start every k3s server with --disable=servicelb, and set metallb.addresses."
        yield Problem("metallb", found, fix, warning=installed)
    if metallb.addresses and metallb.auto_assign and not installed:
        waiting = [
            "{namespace}/{name}".format(**one["metadata"])
            for one in facts.cluster.items(SERVICE.path())
            if one["spec"].get("type") == "LoadBalancer"
            and one["metadata"]["namespace"] != GATEWAY_NAMESPACE
            and not (one["spec"].get("loadBalancerClass") or one["status"]["loadBalancer"].get("ingress"))
        ]
        if waiting and pool_size(metallb.addresses) - len(waiting) < 1 + facts.settings.keycloak.install:
            found = (
                f"would leave too few for the gateways, since {listed(waiting)} would take an address first"
            )
            yield Problem("metallb.addresses", found, "List more, or set metallb.auto_assign: false.")


def with_traffic_policy(facts: Facts) -> Settings:
    """Other load balancers skip the nodes that kubeadm excludes. With `Local`, those are where the proxies are."""
    settings = facts.settings
    skipped = not settings.metallb.install and any(_EXCLUDED in labels_of(node) for node in facts.nodes)
    steady = _must_not_move(settings) and not facts.local_traffic_policy
    if settings.gateways.external_traffic_policy or not (skipped or steady):
        return settings
    gateways = settings.gateways.model_copy(update={"external_traffic_policy": "Cluster"})
    return settings.model_copy(update={"gateways": gateways})


def moving_address(facts: Facts) -> Iterator[Problem]:
    """A gateway that runs keeps its policy, since somebody's rules may depend on the callers' addresses."""
    if facts.settings.high_availability and _must_not_move(facts.settings) and facts.local_traffic_policy:
        found = (
            "is not set, so MetalLB moves a gateway's address when its proxy stops, as in a drain, "
            "and calls in flight then fail"
        )
        fix = "Set it to Cluster. Set it to Local if the gateways must see the callers' addresses."
        yield Problem("gateways.external_traffic_policy", found, fix, warning=True)


def _must_not_move(settings: Settings) -> bool:
    """With `Local`, MetalLB announces from a node that has a proxy, and no connection survives a change of node."""
    return bool(settings.metallb.addresses) and not settings.gateways.external_traffic_policy
