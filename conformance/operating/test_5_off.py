"""Turning it all off in place loses no data. A new cluster can then start from the archive."""

import threading
from concurrent.futures import ThreadPoolExecutor

from ..harness import s3, users
from ..harness.models import IDLE, chat
from ..harness.platform import Platform
from ..harness.stack import stack_on_nodes
from ..harness.waiting import eventually
from . import scenario


def test_turning_everything_off_keeps_the_volumes_and_fails_no_call(platform):
    stack, stopped = platform.stack, threading.Event()
    token = users.lasting_token(platform)  # Keycloak restarts
    unexpired = platform.new_token(stack.outputs()["clients"]["lavish"])
    claims = {one["metadata"]["uid"] for one in stack.items("v1", "persistentvolumeclaims")}
    kept = {**scenario.CHAT, "always_report_usage": True}  # so that it does not restart

    def call():
        with platform.client(token) as client:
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
    assert set(codes.result()) == {200}
    assert call() == 200
    with platform.client(unexpired) as client:
        assert client.post(url, json=chat("qwen")).status_code == 403
    assert {one["metadata"]["uid"] for one in stack.items("v1", "persistentvolumeclaims")} == claims
    assert eventually(lambda: users.token(platform, users.USER))

    def clean():
        code, report = stack.command("status")
        assert code == 0, report["faults"]
        assert not {pod["component"] for pod in report["pods"]} & {
            "rate_limit",
            "barman_cloud",
            "monitoring_prometheus",
        }

    eventually(clean, 90)
    stack.assert_unchanged()


def test_a_new_stack_on_an_emptied_cluster_restores_the_archive(platform, tmp_path):
    platform.stack.wipe()
    # The first one. The last is that of the backup which failed.
    archive = min(key.split("/")[1] for key in s3.keys("platform/") if "/base/" in key)
    config = {
        **scenario.OFF,
        "clients": [{"name": "search"}],
        "postgresql": {"backup": {**s3.BACKUP, "restore_from": archive}},
        "keycloak": {"admin_password": platform.outputs["keycloak_admin_password"]},
    }
    with stack_on_nodes(tmp_path) as stack:
        new = Platform(stack, platform.hub)
        new.install(**config)
        assert users.token(new, users.USER)
        assert new.outputs["backup_archive"] != archive
        token = new.new_token(new.outputs["clients"]["search"])

        def admitted():
            assert new.call("/v1/chat/completions", chat("idle"), token=token).status_code == 200

        new.serve({**IDLE, "name": "idle"})
        eventually(admitted, 60)
