"""From an empty cluster of real nodes to a model's first answer: `pulumi up`, against helm and kubectl in turn."""

import base64
import os
import time
from collections.abc import Iterator
from functools import partial

from conformance.harness.models import ROUTED, chat
from conformance.harness.platform import BASE, Platform
from conformance.harness.waiting import eventually
from node_topology import names
from node_topology.kube.kinds import SECRET
from node_topology.names import Json

from . import by_hand, on_nodes
from .report import Row

CONFIG = {**BASE, "models": [ROUTED]}


def measure() -> Iterator[Row]:
    ours, resources, outputs = on_nodes.run(with_pulumi)
    theirs = on_nodes.run(partial(with_helm, resources, outputs))
    yield Row.ratio("Empty cluster to the first answer / helm and kubectl", ours, theirs, at_most=0.6)


def with_pulumi(platform: Platform) -> tuple[float, list[Json], Json]:
    began = time.monotonic()
    platform.install(**CONFIG)
    _answer(platform)
    return time.monotonic() - began, by_hand.exported(platform.stack.run), platform.outputs


def with_helm(resources: list[Json], outputs: Json, platform: Platform) -> float:
    """The passwords are those of the first cluster, and the CA and the addresses are this one's."""
    stack = platform.stack
    # The state names each chart by its place in the first project.
    stack.run("mkdir", "-p", ".node-topology/dev")
    stack.run("ln", "-s", os.environ["CHARTS"], ".node-topology/dev/charts")
    began = time.monotonic()
    by_hand.install(stack.run, resources, ready=True)
    gateways = stack.items("gateway.networking.k8s.io/v1", "gateways")
    address = {one["metadata"]["name"]: one["status"]["addresses"][0]["value"] for one in gateways}
    secret = stack.cluster.get(SECRET.path(names.AI_GATEWAY_NAMESPACE, f"{names.AI_GATEWAY}-tls"))
    own = {
        "ca_certificate": base64.b64decode(secret["data"]["ca.crt"]).decode(),
        "api_address": address[names.AI_GATEWAY],
        "keycloak_address": address[names.PLATFORM_GATEWAY],
    }
    platform.connect(outputs | own)
    _answer(platform)
    return time.monotonic() - began


def _answer(platform: Platform) -> None:
    def answers() -> None:
        assert platform.call("/v1/chat/completions", chat(ROUTED["name"], 1)).status_code == 200

    eventually(answers)
