"""Each file says which models it needs, so each can also be run alone."""

import pytest

from ..harness.models import PLAIN, ROUTED
from ..harness.platform import BASE, empty

CONFIG = {
    **BASE,
    "keycloak": {"admin_console": False, "replicas": 1},
    "gateways": {"model_hosts": True},
    "models": [ROUTED, PLAIN],
    # For two proxies and two routers. What a request does not pass stays single, to save memory.
    "high_availability": True,
    "postgresql": {"instances": 1, "values": {"replicaCount": 1}},
    "cert_manager": {
        "values": {"replicaCount": 1, **{n: {"replicaCount": 1} for n in ("webhook", "cainjector")}}
    },
    "envoy_ai_gateway": {"values": {"controller": {"replicaCount": 1}}},
}


@pytest.fixture(scope="session")
def platform(tmp_path_factory):
    with empty(tmp_path_factory.mktemp("platform")) as platform:
        platform.install(**CONFIG)
        yield platform
