"""Watches models' pods through a change."""

from contextlib import contextmanager

from node_topology.catalog.recognise import identify
from node_topology.kube.kinds import POD
from node_topology.kube.objects import is_ready, is_terminating


@contextmanager
def fewest_ready(cluster, models):
    """Gives a map that afterwards has the fewest ready pods that each model had at any moment in between."""
    before, fewest = cluster.get(POD.path()), {}
    yield fewest
    end = cluster.create(POD.path("kube-public"), {"metadata": {"generateName": "end-"}, "spec": _NOWHERE})
    cluster.delete(POD.path("kube-public", end["metadata"]["name"]))
    pods = {pod["metadata"]["uid"]: pod for pod in before["items"]}
    for event in cluster.watch(POD.path(), before["metadata"]["resourceVersion"]):
        uid = event["object"]["metadata"]["uid"]
        if uid == end["metadata"]["uid"]:
            return
        pods[uid] = None if event["type"] == "DELETED" else event["object"]
        ready = [identify(pod) for pod in pods.values() if pod and is_ready(pod) and not is_terminating(pod)]
        for name in models:
            count = sum(bool(who) and who.component == name for who in ready)
            fewest[name] = min(count, fewest.get(name, count))


_NOWHERE = {"schedulerName": "none", "containers": [{"name": "main", "image": "none"}]}
