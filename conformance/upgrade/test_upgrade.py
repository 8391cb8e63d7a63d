"""A user that the last release's Keycloak stored can log in after the upgrade."""

import json
import os
from pathlib import Path

from node_topology.sandbox import shapes
from tests.reference import BASE
from tests.release import unpack

from ..harness import build, servers
from ..harness.real import real_sandbox
from ..harness.stack import eventually, stack_on
from ..harness.users import USER, add, as_admin, token


def version(stack, outputs):
    return json.loads(as_admin(stack, outputs, "GET", "serverinfo")[1])["systemInfo"]["version"]


def test_the_upgrade_keeps_users_and_outputs_and_leaves_nothing_to_do(tmp_path_factory):
    release, charts = unpack(tmp_path_factory.mktemp("release")), Path(os.environ["CHARTS"])
    as_released = {"PYTHONPATH": str(release), "NODE_TOPOLOGY_CHARTS": os.environ["RELEASED_CHARTS"]}
    with (
        real_sandbox(
            tmp_path_factory.mktemp("real"), charts, shapes.SHAPES["kubeadm"], released=True
        ) as real,
        stack_on(real.sandbox, tmp_path_factory.mktemp("project"), as_released) as stack,
    ):
        stack.up(**BASE)
        outputs = stack.outputs()
        assert version(stack, outputs) == servers.RELEASED_KEYCLOAK_VERSION
        add(stack, outputs, USER)

        stack.env.clear()
        stack.up()
        assert eventually(lambda: version(stack, outputs)) == servers.KEYCLOAK_VERSION
        assert token(stack, outputs, **USER)
        assert stack.outputs() == outputs
        controllers = [pod for pod in real.kubelet.pods if pod.name.startswith("envoy-gateway-")]
        tags = [pod.spec["spec"]["containers"][0]["image"].rpartition(":")[2] for pod in controllers]
        assert tags == [build.RELEASED_ENVOY_GATEWAY.version, build.ENVOY_GATEWAY.version]
        routes = {
            one["metadata"]["name"] for one in stack.items("gateway.networking.k8s.io/v1", "httproutes")
        }
        assert "smol.by-host" in routes and not routes & {"smol", "smol-predictor"}
        preview = stack.pulumi("preview", "--diff", "--expect-no-changes", check=False)
        assert preview.returncode == 0, preview.stdout
