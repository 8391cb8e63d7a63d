from node_topology.scheduler.room import Room
from node_topology.scheduler.scheduling import pod_requests


def node(name, **allocatable):
    return {"metadata": {"name": name}, "status": {"allocatable": {"pods": 110, **allocatable}}}


def spec(**requests):
    return {"containers": [{"resources": {"requests": requests}}]}


def pod(node_name, phase="Running", **requests):
    return {"spec": {"nodeName": node_name, **spec(**requests)}, "status": {"phase": phase}}


def test_only_unfinished_pods_on_known_nodes_take_room():
    pods = [pod("a", cpu=3), pod("a", "Succeeded", cpu=4), pod("gone", cpu=1), pod(None, "Pending", cpu=1)]
    assert Room.of([node("a", cpu=8)], pods).free == {"a": {"cpu": 5000, "pods": 109_000}}


def test_taking_and_giving_back_leaves_a_copy_alone():
    room, requests = Room.of([node("a", cpu=8, memory="4Gi")]), pod_requests(spec(cpu=2, memory="1500Mi"))
    before = room.copy()
    room.take("a", requests, 2)
    assert (room.short_of("a", requests), room.copies("a", requests)) == (["memory"], 0)
    assert before.copies("a", requests) == 2
    room.take("a", requests, -1)
    assert room.fits("a", requests)


def test_an_overcommitted_resource_blocks_only_pods_that_ask_for_it():
    room = Room.of([node("a", cpu=1, memory="4Gi")], [pod("a", cpu=2)])
    assert room.left("a", "cpu") == 0
    assert room.fits("a", pod_requests(spec(memory="1Gi")))
    assert room.short_of("a", pod_requests(spec(cpu=1, **{"nvidia.com/gpu": 1}))) == ["cpu", "nvidia.com/gpu"]


def test_the_closest_node_is_short_of_least():
    nodes = [node("a", cpu=7, memory="1Gi"), node("b", cpu=2, memory="8Gi"), node("c", cpu=4, memory="8Gi")]
    assert Room.of(nodes).closest("abc", pod_requests(spec(cpu=8, memory="4Gi"))) == "c"
