"""A user that the first release's Keycloak stored can log in after the upgrade."""

import os

from tests.release import unpack

from ..harness import build, idle, s3, servers, users
from ..harness.platform import BASE, empty
from ..harness.waiting import eventually


def version(platform):
    return users.as_admin(platform, "GET", "serverinfo").json()["systemInfo"]["version"]


def test_the_upgrade_keeps_users_and_outputs_and_leaves_nothing_to_do(tmp_path_factory):
    release = unpack(tmp_path_factory.mktemp("release"))
    with s3.serving(), empty(tmp_path_factory.mktemp("platform")) as platform:
        stack, today = platform.stack, dict(platform.stack.env)
        # That release cannot point a download at another hub.
        model = {
            "model": s3.upload("idle", idle.MODEL),
            "s3": s3.ACCESS,
            "cpu": 1,
            "memory": "4Gi",
        }
        stack.env |= {"PYTHONPATH": str(release), "NODE_TOPOLOGY_CHARTS": os.environ["RELEASED_CHARTS"]}
        stack.up(
            **BASE, models=[{**model, "name": "qwen"}, {**model, "name": "smol", "kind": "InferenceService"}]
        )
        platform.connect()
        assert version(platform) == servers.RELEASED_KEYCLOAK_VERSION
        users.add(platform, users.USER)

        stack.env = today
        stack.up()
        assert eventually(lambda: version(platform)) == servers.KEYCLOAK_VERSION
        assert users.token(platform, users.USER)
        assert stack.outputs() == platform.outputs
        controllers = [
            pod for pod in stack.pods_ever() if pod["metadata"]["name"].startswith("envoy-gateway-")
        ]
        tags = [pod["spec"]["containers"][0]["image"].rpartition(":")[2] for pod in controllers]
        assert tags == [build.RELEASED_ENVOY_GATEWAY.version, build.ENVOY_GATEWAY.version]
        routes = {
            one["metadata"]["name"] for one in stack.items("gateway.networking.k8s.io/v1", "httproutes")
        }
        assert "smol.by-host" in routes and not routes & {"smol", "smol-predictor"}
        stack.assert_unchanged()
