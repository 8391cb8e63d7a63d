"""Split copies, crowded replicas and the picture."""

import re

import click
import pytest

from node_topology.audit import prometheus_text, table_text
from node_topology.audit.picture import picture
from node_topology.audit.summary import summary_of
from node_topology.names import GROUP_LABEL, ZONE_LABEL
from node_topology.nodes.published import Kept, Pool, PublishedPolicy
from tests.audit.build import PREFERRED, control_plane, model, pod, report_of, siblings, worker

RACK, GPU = "example.com/rack", "nvidia.com/gpu"
APART = {"podAntiAffinity": {PREFERRED: [{"weight": 100, "podAffinityTerm": siblings(topology=RACK)}]}}
KEPT = {"big": Kept(RACK)}


def policy(**fields):
    return PublishedPolicy(**{"rack_label": RACK, **fields}).config_map()


def in_racks(make, *names, **options):
    """A node's rack is the first letter of its name."""
    return [make(name, labels={RACK: name[0]}, **options) for name in names]


def web(*nodes):
    return [pod(f"web-{number}", node, affinity=APART) for number, node in enumerate(nodes)]


def copy(index, *nodes, part=""):
    """A leader and its workers, as a LeaderWorkerSet makes them. Each takes a whole worker."""
    pods = []
    for number, node in enumerate(nodes):
        labels = {
            "app.kubernetes.io/part-of": "llminferenceservice",
            "app.kubernetes.io/name": "big",
            "leaderworkerset.sigs.k8s.io/name": f"big{part}",
            "leaderworkerset.sigs.k8s.io/worker-index": str(number),
            GROUP_LABEL: str(index),
        }
        name = f"big{part}-{index}" + f"-{number}" * bool(number)
        pods.append(pod(name, node, "inference", labels=labels, owner="StatefulSet", cpu=16))
        if not node:
            refused = {
                "type": "PodScheduled",
                "status": "False",
                "reason": "Unschedulable",
                "message": "full",
            }
            pods[-1]["status"]["conditions"] = [refused]
    return pods


def found(report):
    return [(one.finding, one.component, list(one.values), one.needs_doing) for one in report.domains]


def test_every_replica_in_one_rack_needs_doing_when_another_has_room():
    report = report_of(policy(), worker(), *in_racks(control_plane, "a1", "a2", "b1"), *web("a1", "a2"))
    assert (found(report), report.exit_code) == ([("crowded", "web", ["a"], True)], 1)
    text = click.unstyle(table_text(report))
    assert text.startswith("2 of 2 pods placed, 1 workload with every replica in one rack.")
    words = "All 2 replicas of web are in rack a, although b1 has room in another rack."
    assert f"{words}\n  Fix: Run `node-topology rebalance --yes`." in text
    assert summary_of(report)[1][0].startswith(words)
    assert 'node_topology_domain_findings{finding="crowded"} 1' in prometheus_text(report)
    assert report.as_json()["domains"][0]["pods"] == ["web-0", "web-1"]


@pytest.mark.parametrize(
    "other",
    [
        in_racks(control_plane, "b1", cpu="100m"),
        in_racks(control_plane, "b1", taints=["node.kubernetes.io/unschedulable:NoSchedule"]),
        in_racks(worker, "b1"),
        [control_plane("unlabelled")],
    ],
    ids=["full", "cordoned", "of the other class", "in no rack"],
)
def test_replicas_may_share_a_rack_if_no_other_would_take_one(other):
    report = report_of(policy(), worker(), *in_racks(control_plane, "a1", "a2"), *other, *web("a1", "a2"))
    assert (found(report), report.exit_code) == ([], 0)


def test_some_replicas_in_one_rack_are_a_note_and_only_beside_an_unused_rack():
    objects = [policy(), worker(), *in_racks(control_plane, "a1", "a2", "b1"), *web("a1", "a2", "b1")]
    assert found(report_of(*objects)) == []
    report = report_of(*objects, *in_racks(control_plane, "c1"))
    assert (found(report), report.exit_code) == ([("crowded", "web", ["a"], False)], 0)
    assert report.notes[0].startswith("Some replicas of web share one rack")


def test_racks_count_only_once_the_label_is_named():
    nodes = [worker(), *in_racks(control_plane, "a1", "a2", "b1")]
    assert report_of(policy(rack_label=None, high_availability=True), *nodes, *web("a1", "a2")).domains == []


def test_replicas_with_no_rule_are_not_sent_to_rebalance():
    report = report_of(policy(), *in_racks(worker, "a1", "b1"), model("qwen-1", "a1"), model("qwen-2", "a1"))
    assert "no rule that keeps them in different racks" in report.domains[0].fix


def test_a_copy_across_racks_is_split():
    objects = [control_plane(), *in_racks(worker, "a1", "a2", "b1"), *copy(0, "a1", "a2", "b1")]
    report = report_of(policy(kept=KEPT), *objects)
    assert (found(report), report.exit_code) == ([("split", "big", ["a", "b"], True)], 1)
    assert report.domains[0].detail == "a copy of big has big-0, big-0-1 in rack a; big-0-2 in rack b"
    assert "delete the leader's pod, big-0," in report.domains[0].fix
    unasked = report_of(policy(), *objects)
    assert (unasked.exit_code, "`keep_within: rack`" in unasked.notes[0]) == (0, True)


def test_a_leader_whose_workers_cannot_follow_is_split():
    report = report_of(policy(kept=KEPT), control_plane(), *in_racks(worker, "a1"), *copy(0, "a1", None))
    assert report.domains[0].detail == "a copy of big has big-0 in rack a; big-0-1 Pending"


def test_prefill_pods_belong_to_the_copy():
    nodes = [control_plane(), *in_racks(worker, "a1", "a2", "a3", "a4", "b1", "b2")]
    as_one = policy(kept={"big": Kept(RACK, as_one=True)})
    apart = report_of(as_one, *nodes, *copy(0, "a1", "a2"), *copy(0, "b1", "b2", part="-prefill"))
    assert found(apart) == [("split", "big", ["a", "b"], True)]
    assert found(report_of(as_one, *nodes, *copy(0, "a1", "a2"), *copy(1, "a3", "a4"))) == []


def test_copies_are_crowded_only_if_another_rack_holds_a_whole_one():
    objects = [
        policy(kept=KEPT),
        control_plane(),
        *in_racks(worker, *(f"a{n}" for n in range(6)), "b1", "b2"),
    ]
    objects += [*copy(0, "a0", "a1", "a2"), *copy(1, "a3", "a4", "a5")]
    assert found(report_of(*objects)) == []
    (crowded,) = report_of(*objects, *in_racks(worker, "b3")).domains
    assert [one.name for one in crowded.pods] == ["big-0", "big-1"]


def test_a_pod_that_waits_for_a_pool_is_not_told_to_relax_its_selector():
    spot = {"example.com/pool": "spot"}
    objects = [policy(pools=(Pool("spot", spot, 2),)), control_plane(), worker()]
    objects.append(model(node=None, cpu=8, nodeSelector=spot))

    def waiting(count):
        nodes = [worker(f"s{n}", labels=spot) for n in range(count)]
        (one,) = report_of(
            *objects, *nodes, *(pod(f"shop-{n}", f"s{n}", None, cpu=12) for n in range(count))
        ).pods
        return f"{one.cause}: {one.detail}. {one.fix}"

    assert waiting(0).startswith("no-room: the pool spot has none of its 2 nodes. Wait for the autoscaler")
    assert "s0 has 4 CPU free; the pool spot has 1 of its 2 nodes. Wait" in waiting(1)
    assert "raise the pool's `max_nodes`" in waiting(2)


def drawn(*objects, **options):
    return [click.unstyle(line) for line in picture(report_of(*objects), **options)]


def on_gpus(name, node, gpus):
    item = model(name, node)
    item["spec"]["containers"][0]["resources"]["limits"] = {GPU: gpus}
    return item


def test_the_picture_has_racks_nodes_free_room_and_what_runs():
    nodes = [*in_racks(control_plane, "a1"), *in_racks(worker, "a2", "b1", devices={GPU: 8}), worker("x")]
    nodes[-1]["spec"]["unschedulable"] = True
    pods = [
        *web("a1", "b1"),
        on_gpus("qwen-1", "a2", 2),
        on_gpus("qwen-2", "a2", 4),
        pod("shop-1", "a2", None),
    ]
    assert drawn(policy(), *nodes, *pods) == [
        "RACK    NODE          CLASS      GPUS FREE       CPUS FREE           RUNS",
        "a       a1            platform                   [#.......] 3.5/4    web",
        "|       a2            inference  [######..] 2/8  [#.......] 14.5/16  qwen x2, 1 other pod",
        "b       b1            inference  [........] 8/8  [#.......] 15.5/16  web (stray)",
        "(none)  x (cordoned)  inference                  [########] 0/16",
    ]


def test_twelve_busy_nodes_with_a_clouds_long_names_fit_a_terminal():
    host = "ip-10-120-133-{}.ap-southeast-2.compute.internal"
    labels = [{ZONE_LABEL: f"ap-southeast-2{'abc'[number % 3]}"} for number in range(12)]
    nodes = [worker(host.format(n), cpu=192, labels=labels[n], devices={GPU: 8}) for n in range(12)]
    lines = drawn(*nodes, *(pod(f"service{n}-1", host.format(n % 12), "inference") for n in range(120)))
    assert (len(lines), lines[0][:4]) == (13, "ZONE")
    assert all(len(line) <= 120 and re.search(r"service\d+, \+\d more$", line) for line in lines[1:])
    assert all(f" ip-10-120-133-{number} " in "".join(lines) for number in range(12))


def test_a_thousand_nodes_are_summed_up_by_rack():
    nodes = [worker(f"w{n}", labels={RACK: f"r{n % 50}"}, devices={GPU: 8}) for n in range(999)]
    objects = [policy(), control_plane(labels={RACK: "r49"}), *nodes, on_gpus("qwen-1", "w0", 8)]
    lines = [re.split(" {2,}", line) for line in drawn(*objects)]
    assert len(lines) == 14
    assert lines[1] == ["r0", "20", "[#.......] 152/160", "[#.......] 319/320", "qwen"]
    assert lines[-2][:3] == ["r49", "1", "19"]
    assert lines[-1][:3] == ["(38 more)", "760", "[........] 6080/6080"]
    assert len(drawn(*objects, everything=True)) == 1001
