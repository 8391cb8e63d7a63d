"""Where MetalLB's speaker is not running, and whether the gateways' addresses are announced all the same."""

import time

from ..catalog.envoy_ai_gateway import PROXY as AI_PROXY
from ..catalog.keycloak import PROXY as LOGIN_PROXY
from ..catalog.metallb import SPEAKER
from ..errors import listed
from ..kube.cluster import Cluster
from ..kube.kinds import DAEMON_SET, POD
from ..kube.objects import is_ready, is_terminating
from ..names import Json
from ..settings import Settings
from . import delays
from .waiting import PLATFORM_SECONDS, Outcome


def wait(cluster: Cluster, settings: Settings) -> Outcome:
    """Waits only for the speakers that the gateways need."""
    if not (settings.metallb.install and settings.metallb.addresses):
        return Outcome([], [])
    deadline = time.monotonic() + PLATFORM_SECONDS
    while True:
        selector = "app.kubernetes.io/component=speaker"
        pods = cluster.items(POD.path(SPEAKER.namespace), labels=selector)
        speakers = {_node(pod): pod for pod in pods if not is_terminating(pod)}
        if not speakers and not cluster.find(DAEMON_SET.path(SPEAKER.namespace, SPEAKER.name)):
            return Outcome([], [])  # the Helm values have turned it off
        running = {node for node, pod in speakers.items() if is_ready(pod)}
        unheard = {
            name: nodes
            for name, nodes in _announcers(cluster, settings, speakers).items()
            if not nodes & running
        }
        needed = [speakers[node] for nodes in unheard.values() for node in nodes if node in speakers]
        hopeless = needed and all(delays.of_pod(pod).final for pod in needed)
        if not unheard or hopeless or time.monotonic() > deadline:
            break
        time.sleep(1)
    failures = [
        f"Nothing announces the address of {name}: MetalLB's speaker is not running on {listed(sorted(nodes))}. "
        "Make room for it there, or set gateways.external_traffic_policy: Cluster so that any node can announce it."
        for name, nodes in unheard.items()
    ]
    lacking = sorted(node for node, pod in speakers.items() if delays.refusal(pod))
    warning = (
        f"MetalLB's speaker finds no room on {listed(lacking)}. The gateways are announced from other nodes."
    )
    return Outcome(failures, [warning] if lacking and not failures else [])


def _announcers(cluster: Cluster, settings: Settings, speakers: dict[str, Json]) -> dict[str, set[str]]:
    """The nodes that may announce each proxy's address: its own, or with the policy Cluster any."""
    found = {}
    for proxy in (AI_PROXY, LOGIN_PROXY):
        pods = cluster.items(POD.path(), labels=proxy.labels)
        if nodes := {pod["spec"]["nodeName"] for pod in pods if is_ready(pod) and not is_terminating(pod)}:
            found[proxy.name] = (
                set(speakers) if settings.gateways.external_traffic_policy == "Cluster" else nodes
            )
    return found


def _node(pod: Json) -> str:
    """A DaemonSet's pod names its node in its affinity, also while it is Pending."""
    required = pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    return str(required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0])
