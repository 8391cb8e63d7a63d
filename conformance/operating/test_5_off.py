"""Turning it all off in place loses no data. A new cluster can then start from the archive."""

import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from node_topology.sandbox import shapes

from ..harness import images, login, s3, users
from ..harness.real import real_sandbox
from ..harness.stack import eventually, stack_on
from ..serving.platform import chat
from . import scenario

# A proxy that starts or gets new rules while Keycloak restarts has no signing keys. docs/operating.md says so.
NO_KEYS = (401, "Jwks remote fetch is failed")


def test_turning_everything_off_keeps_the_volumes_and_fails_calls_only_for_want_of_keycloak(platform):
    stack, stopped = platform.stack, threading.Event()
    # Keycloak restarts, so the tokens must outlast the `up`.
    assert (
        users.as_admin(stack, platform.outputs, "PUT", "realms/inference", {"accessTokenLifespan": 3600})[0]
        == 204
    )
    own = {key: platform.outputs[key] for key in ("client_id", "client_secret")}
    unexpired = scenario.token(platform, stack.outputs()["clients"]["lavish"])
    claims = {one["metadata"]["uid"] for one in stack.items("v1", "persistentvolumeclaims")}
    kept = {**scenario.CHAT, "always_report_usage": True}  # so that it does not restart
    headers = {"Authorization": f"Bearer {scenario.token(platform, own)}"}

    def call():
        with platform.client(headers=headers) as client:
            answer = client.post(url, json=chat("qwen", 1))
        return 200 if answer.status_code == 200 else (answer.status_code, answer.text)

    def calls():
        codes = []
        while not stopped.wait(1):
            codes.append(call())
        return codes

    url = f"{platform.outputs['api_url']}/chat/completions"
    with ThreadPoolExecutor() as pool:
        codes = pool.submit(calls)
        try:
            stack.up(models=[kept], clients=[], network_policies=False, postgresql={}, monitoring={})
        finally:
            stopped.set()
    assert set(codes.result()) - {NO_KEYS} == {200}
    assert call() == 200
    with platform.client(headers={"Authorization": f"Bearer {unexpired}"}) as client:
        assert client.post(url, json=chat("qwen")).status_code == 403
    assert {one["metadata"]["uid"] for one in stack.items("v1", "persistentvolumeclaims")} == claims
    assert eventually(lambda: users.token(stack, platform.outputs, **users.USER))

    def clean():
        code, report = stack.command("status")
        assert code == 0, report["faults"]
        assert not {pod["component"] for pod in report["pods"]} & {
            "rate_limit",
            "barman_cloud",
            "monitoring_prometheus",
        }

    eventually(clean, 90)
    preview = stack.pulumi("preview", "--diff", "--expect-no-changes", check=False)
    assert preview.returncode == 0, preview.stdout


def test_a_new_stack_on_a_new_cluster_restores_the_archive(platform, tmp_path_factory):
    platform.real.kubelet.stop()  # the next one takes its ports
    platform.real.sandbox.stop()
    archive = max(re.findall("<Key>platform/(.*?)/base/", s3.request("GET", scenario.BUCKET)))
    config = {
        **scenario.BASE,
        "clients": [{"name": "search"}],
        "postgresql": {"backup": {**scenario.BACKUP, "restore_from": archive}},
        "keycloak": {"admin_password": platform.outputs["keycloak_admin_password"]},
    }
    folder, charts = tmp_path_factory.mktemp("new"), Path(os.environ["CHARTS"])
    with (
        real_sandbox(folder, charts, shapes.SHAPES["kubeadm"], more=images.operating()) as real,
        stack_on(real.sandbox, folder / "project") as stack,
    ):
        stack.up(**config)
        outputs = stack.outputs()
        assert users.token(stack, outputs, **users.USER)
        assert outputs["backup_archive"] != archive
        own = {key: outputs[key] for key in ("client_id", "client_secret")}
        for client in (own, outputs["clients"]["search"]):
            form = {"grant_type": "client_credentials", **client}
            assert login.ask_for_token(stack.cluster, outputs["token_url"], **form)[0] == 200
