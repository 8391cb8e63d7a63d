"""A cached model is downloaded once a revision, and before its old pods stop."""

from node_topology import names
from node_topology.catalog.entry import containers_of
from node_topology.kube.kinds import NAMESPACE
from node_topology.kube.objects import labels_of

from ..harness import hub, inference
from ..serving.platform import chat
from .scenario import CHAT, EMBED

EMBEDDINGS = ("/v1/embeddings", {"model": "plain", "input": "Hello"})


def downloads(platform, model):
    weights = [
        path for method, path, _ in platform.hub.requests if method == "GET" and path.endswith(".safetensors")
    ]
    return [path for path in weights if model in path]


def folders(platform):
    (server, *_) = platform.pods("plain-predictor")
    return sorted(path.name for path in server.volumes()["kserve-provision-location"].iterdir())


def test_a_placed_job_downloads_each_model_once_at_a_commit_and_the_router_stays(platform):
    for model in (inference.CHAT, inference.EMBED):
        assert downloads(platform, model) == [f"/{model}/resolve/{hub.COMMIT}/model.safetensors"]
    jobs = [pod for pod in platform.stack.pods_ever() if names.DOWNLOAD_LABEL in labels_of(pod)]
    assert [pod["spec"]["nodeName"].partition("-")[0] for pod in jobs] == ["worker"] * 2
    assert all(pod["spec"]["affinity"]["nodeAffinity"] for pod in jobs)
    assert platform.pods("qwen-kserve-router")
    assert platform.call("/v1/chat/completions", chat("qwen")).status_code == 200


def test_a_new_replica_asks_the_hub_nothing(platform):
    before = len(platform.hub.requests)
    platform.serve(CHAT, {**EMBED, "replicas": 2})
    assert len(platform.pods("plain-predictor")) == 2
    assert platform.hub.requests[before:] == []


def test_a_broken_download_is_not_served_and_a_whole_one_precedes_the_old_pods_stop(platform):
    stack, old, (first,) = platform.stack, platform.pods("plain-predictor"), folders(platform)
    changed = {**EMBED, "model": f"{EMBED['model']}:v2", "rollout": "stop-first"}
    platform.hub.broken = True
    try:
        with stack.edited({"models": [CHAT, changed]}):
            failed = stack.pulumi("up", "--yes", "--skip-preview", check=False)
        assert failed.returncode and "Gave up on the Job inference-services/plain-download" in failed.stdout
    finally:
        platform.hub.broken = False
    assert platform.pods("plain-predictor") == old
    assert platform.call(*EMBEDDINGS).status_code == 200
    assert [name for name in folders(platform) if not name.endswith(".partial")] == [first]

    platform.serve(CHAT, changed)
    job = [pod for pod in platform.real.kubelet.pods if pod.name.startswith("plain-download")][-1]
    assert all(job.ended_at < pod.deleted_at for pod in old)
    assert platform.call(*EMBEDDINGS).status_code == 200
    assert len(folders(platform)) == 2 and first in folders(platform)


def test_kserve_mounts_an_oci_source_for_both_kinds(platform):
    """No image can be run here, so this shows only the pods' shape."""
    stack, source = platform.stack, "registry.example.com/models/small:1"
    for namespace in (names.LLM_NAMESPACE, names.PREDICTOR_NAMESPACE):
        labels = {"pod-security.kubernetes.io/enforce": "baseline"}
        stack.cluster.patch(NAMESPACE.path(name=namespace), {"metadata": {"labels": labels}})
    packed = {
        "model": f"oci://{source}",
        "image": "registry.example.com/own-server:1",
        "cpu": 1,
        "memory": "1Gi",
    }
    both = [{**packed, "name": "packed-llm"}, {**packed, "name": "packed-plain", "kind": "InferenceService"}]
    platform.serve(*stack.config["models"], *both)
    pods = [pod for pod in stack.pods() if pod["metadata"]["name"].startswith("packed-")]
    assert len(pods) == 2
    for pod in pods:
        assert {one["image"] for one in containers_of(pod)} == {source, packed["image"]}
        assert "/mnt" in {mount["mountPath"] for mount in pod["spec"]["containers"][0]["volumeMounts"]}
    assert stack.unlisted_images() == set()
