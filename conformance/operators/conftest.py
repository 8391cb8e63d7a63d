import pytest

from node_topology.kube.kinds import NAMESPACE, NODE
from node_topology.names import LLM_NAMESPACE

from ..harness import disposable, idle, s3
from ..harness.platform import empty
from . import scenario


@pytest.fixture(scope="session")
def platform(tmp_path_factory):
    """After its first `pulumi up`. Two workers claim a GPU each."""
    with s3.serving(), empty(tmp_path_factory.mktemp("platform")) as platform:
        stack = platform.stack
        s3.upload("idle", idle.MODEL)
        _, *with_gpus = disposable.node_names(stack.cluster, control_plane=False)

        def claim(count):
            for node in with_gpus:
                room = {key: {scenario.GPU: count} for key in ("capacity", "allocatable")}
                stack.cluster.patch(f"{NODE.path(name=node)}/status", {"status": room})
            stack.run("kubectl", "taint", "node", *with_gpus, scenario.GPU_TAINT + ("" if count else "-"))

        # The scenario has a model with workers.
        labels = {"pod-security.kubernetes.io/enforce": "privileged"}
        stack.cluster.create(NAMESPACE.path(), {"metadata": {"name": LLM_NAMESPACE, "labels": labels}})
        claim("1")
        platform.install(**scenario.CONFIG)
        yield platform
        claim(None)


@pytest.fixture(scope="session")
def stack(platform):
    return platform.stack
