"""The examples in the components' docstrings, as one program."""

import inspect
import textwrap

from node_topology import components

IN_ORDER = [
    "NodeLabels",
    "PriorityClasses",
    "CertManager",
    "MetalLB",
    "BarmanCloud",
    "Monitoring",
    "Keda",
    "RateLimit",
    "CloudNativePG",
    "Keycloak",
    "GatewayCrds",
    "LeaderWorkerSet",
    "KServe",
    "EnvoyAIGateway",
    "EnvoyGateway",
    "Gateway",
    "InferenceService",
    "LLMInferenceService",
    "ModelRoute",
    "PlacedChart",
]
IMPORTS = """\
import pulumi
from node_topology.components import *
from node_topology.policy import TopologyPolicy
from node_topology.settings import *

policy = TopologyPolicy()
"""


def example(name):
    return textwrap.dedent(inspect.getdoc(getattr(components, name)).rpartition("\n\n")[2]) + "\n"
