import pytest

from node_topology.scheduler import scheduling
from node_topology.scheduler.scheduling import pod_requests


def asks(cpu, **more):
    return {"resources": {"requests": {"cpu": cpu}}, **more}


def sidecar(cpu):
    return asks(cpu, restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "cpu"),
    [
        ({"containers": [asks(1), asks(2)]}, 3),
        ({"containers": [{"resources": {"limits": {"cpu": 2}}}]}, 2),
        ({"containers": [{"resources": {"limits": {"cpu": 2}, "requests": {"cpu": 1}}}]}, 1),
        ({"containers": [asks(1)], "initContainers": [asks(4), asks(3)]}, 4),
        ({"containers": [asks(1)], "initContainers": [sidecar(2)]}, 3),
        ({"containers": [asks(1)], "initContainers": [sidecar(2), asks(4)]}, 6),
        ({"containers": [asks(1)], "initContainers": [asks(4), sidecar(2)]}, 4),
        ({"containers": [asks(1)], "initContainers": [asks(4)], "overhead": {"cpu": 1}}, 5),
        ({"containers": [asks(1)], **asks(8), "overhead": {"cpu": 1}}, 9),
        ({"containers": [{}], "resources": {"limits": {"cpu": 8}}}, 8),
        ({"containers": [asks(1)], "resources": {"limits": {"cpu": 8}}}, 1),
    ],
)
def test_requests_are_counted_as_the_scheduler_counts_them(spec, cpu):
    assert pod_requests(spec) == {"cpu": cpu * 1000, "pods": 1000}


def test_devices_count_beside_pod_level_resources():
    spec = {"containers": [{"resources": {"limits": {"habana.ai/gaudi": "2"}}}], **asks(1)}
    assert pod_requests(spec) == {"habana.ai/gaudi": 2000, "cpu": 1000, "pods": 1000}


def test_a_container_that_is_shrinking_still_holds_its_old_size():
    status = {"containerStatuses": [asks(4, name="main")]}
    assert pod_requests({"containers": [asks(1, name="main")]}, status)["cpu"] == 4000


def test_allocatable_falls_back_to_capacity():
    assert scheduling.allocatable({"status": {"capacity": {"cpu": "4"}}}) == {"cpu": 4000}
    assert scheduling.allocatable({"status": None}) == {}


@pytest.mark.parametrize(
    ("toleration", "tolerated"),
    [
        ({"operator": "Exists"}, True),
        ({"key": "gpu", "operator": "Exists"}, True),
        ({"key": "gpu", "value": "yes"}, True),
        ({"key": "gpu"}, False),
        ({"key": "gpu", "operator": "Exists", "effect": "NoExecute"}, False),
        ({"key": "other", "operator": "Exists"}, False),
    ],
)
def test_tolerations(toleration, tolerated):
    taint = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}
    node = {"spec": {"taints": [taint, {"key": "soft", "effect": "PreferNoSchedule"}]}}
    assert scheduling.blocking_taints({"tolerations": [toleration]}, node) == ([] if tolerated else [taint])


def expression(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


@pytest.mark.parametrize(
    ("terms", "selected"),
    [
        ([expression("disk", "In", "ssd", "nvme")], True),
        ([expression("disk", "NotIn", "ssd")], False),
        ([expression("absent", "NotIn", "ssd")], True),
        ([expression("disk", "Exists")], True),
        ([expression("disk", "DoesNotExist")], False),
        ([expression("cores", "Gt", "9")], True),
        ([expression("cores", "Lt", "16")], False),
        ([expression("disk", "Gt", "1")], False),
        ([expression("disk", "In", "hdd"), expression("disk", "Exists")], True),
        ([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}], True),
        ([{"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["n1"]}]}], False),
        ([{}], False),
    ],
)
def test_required_node_affinity(terms, selected):
    node = {"metadata": {"name": "n1", "labels": {"disk": "ssd", "cores": "16"}}}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    spec = {"affinity": {"nodeAffinity": required}}
    assert scheduling.selects_node(spec, node) is selected
    assert not scheduling.selects_node({**spec, "nodeSelector": {"disk": "hdd"}}, node)


def test_an_empty_label_selector_takes_all_and_a_missing_one_none():
    assert scheduling.selects_labels({}, {"a": "b"})
    assert not scheduling.selects_labels(None, {"a": "b"})
    assert not scheduling.selects_labels({"matchLabels": {"a": "b"}, **expression("c", "Exists")}, {"a": "b"})


def test_availability():
    assert scheduling.is_available({"spec": None, "status": None})
    assert not scheduling.is_available({"spec": {"unschedulable": True}})
    assert not scheduling.is_available({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})
