from types import SimpleNamespace

import pytest

from node_topology.audit import Snapshot, audit
from node_topology.kube.cluster import ForbiddenError
from tests.audit.build import control_plane, pod, worker

DATA = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


@pytest.mark.parametrize(
    ("refused", "storage_class", "cause"),
    [
        ("persistentvolumes", "local", "no-room"),
        ("storageclasses", "local", "no-room"),
        ("storageclasses", "", "volume-bound"),
        (None, "local", "volume-bound"),
    ],
)
def test_an_unbound_claim_is_not_blamed_on_a_class_that_could_not_be_read(refused, storage_class, cause):
    claim = {
        "metadata": {"name": "data", "namespace": "default"},
        "spec": {"storageClassName": storage_class},
    }
    objects = {
        "nodes": [control_plane(), worker()],
        "pods": [pod(node=None, cpu="8", volumes=DATA)],
        "persistentvolumeclaims": [claim],
    }

    def items(path, fields):
        plural = path.rpartition("/")[2]
        if plural == refused:
            raise ForbiddenError(403, "forbidden")
        return objects.get(plural, [])

    snapshot = Snapshot.from_cluster(SimpleNamespace(items=items, find=lambda path: None))
    assert [found.cause for found in audit(snapshot).pods] == [cause]
