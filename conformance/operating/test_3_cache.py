"""A cached model is downloaded once a revision, and before its old pods stop."""

from datetime import datetime

import pytest

from node_topology import names
from node_topology.catalog import keda, versions
from node_topology.catalog.entry import containers_of
from node_topology.kube.kinds import CLAIM, NAMESPACE
from node_topology.kube.objects import labels_of

from ..harness import disposable, hub, inference
from ..harness.models import chat
from .scenario import CHAT, EMBED

EMBEDDINGS = ("/v1/embeddings", {"model": "plain", "input": "Hello"})


def downloads(platform, model):
    weights = [
        path for method, path, _ in platform.hub.requests if method == "GET" and path.endswith(".safetensors")
    ]
    return [path for path in weights if model in path]


def folders(platform):
    """The model's pods mount only their own folder, so another pod lists the claim."""
    (claim,) = [
        one["metadata"]["name"] for one in platform.stack.cluster.items(CLAIM.path(names.PREDICTOR_NAMESPACE))
    ]
    volume = {"persistentVolumeClaim": {"claimName": claim}}
    return platform.stack.in_a_pod(names.PREDICTOR_NAMESPACE, "ls", "/volume", volume=volume).split()


def servers(stack):
    return {pod["metadata"]["name"]: pod for pod in stack.ready("plain-predictor")}


def test_a_placed_job_downloads_each_model_once_at_a_commit_and_the_router_stays(platform):
    for model in (inference.CHAT, inference.EMBED):
        assert downloads(platform, model) == [f"/{model}/resolve/{hub.COMMIT}/model.safetensors"]
    jobs = [pod for pod in platform.stack.pods_ever() if names.DOWNLOAD_LABEL in labels_of(pod)]
    workers = disposable.node_names(platform.stack.cluster, control_plane=False)
    assert [pod["spec"]["nodeName"] in workers for pod in jobs] == [True] * 2
    assert all(pod["spec"]["affinity"]["nodeAffinity"] for pod in jobs)
    assert platform.stack.ready("qwen-kserve-router")
    assert platform.call("/v1/chat/completions", chat("qwen")).status_code == 200


def test_a_new_replica_asks_the_hub_nothing(platform):
    before = len(platform.hub.requests)
    platform.serve(CHAT, {**EMBED, "replicas": 2})
    assert len(platform.stack.ready("plain-predictor")) == 2
    assert platform.hub.requests[before:] == []


def test_a_broken_download_is_not_served_and_a_whole_one_precedes_the_old_pods_stop(platform):
    stack, old, (first,) = platform.stack, servers(platform.stack), folders(platform)
    changed = {**EMBED, "model": f"{EMBED['model']}:v2", "rollout": "stop-first"}
    platform.hub.broken = True
    try:
        assert "Gave up on the Job inference-services/plain-download" in stack.failed_up(
            models=[CHAT, changed]
        )
    finally:
        platform.hub.broken = False
    assert servers(stack).keys() == old.keys()
    assert platform.call(*EMBEDDINGS).status_code == 200
    assert [name for name in folders(platform) if not name.endswith(".partial")] == [first]

    platform.serve(CHAT, changed)
    job = [pod for pod in stack.pods_ever() if pod["metadata"]["name"].startswith("plain-download")][-1]
    ended = datetime.fromisoformat(job["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"])
    assert all(ended.timestamp() <= stack.deleted_at(pod) for pod in old.values())
    assert platform.call(*EMBEDDINGS).status_code == 200
    assert len(folders(platform)) == 2 and first in folders(platform)


@pytest.mark.skipif(
    not disposable.REGISTRY, reason="only the local nodes have a registry with a model's image"
)
def test_kserve_mounts_an_oci_source_for_both_kinds(platform):
    """The pods become ready only if they can read the image's files."""
    stack, source = platform.stack, f"{disposable.REGISTRY}/models/idle:1"
    for namespace in (names.LLM_NAMESPACE, names.PREDICTOR_NAMESPACE):
        labels = {"pod-security.kubernetes.io/enforce": "baseline"}
        stack.cluster.patch(NAMESPACE.path(name=namespace), {"metadata": {"labels": labels}})
    packed = {"model": f"oci://{source}", "cpu": 1, "memory": "4Gi"}
    both = [
        {**packed, "name": "packed-llm", "router": False},
        {**packed, "name": "packed-plain", "kind": "InferenceService"},
    ]
    platform.serve(*stack.config["models"], *both)
    pods = stack.ready("packed-")
    assert len(pods) == 2
    for pod in pods:
        assert {one["image"] for one in containers_of(pod)} == {source, versions.VLLM_CPU_IMAGE}
        assert "/mnt" in {mount["mountPath"] for mount in pod["spec"]["containers"][0]["volumeMounts"]}
    # KEDA has left the config since test_2_scaling.py, which checks its images.
    assert stack.unlisted_images() - set(keda.ENTRY.images) == set()
