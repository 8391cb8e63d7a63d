import json
import re

import click

from node_topology.audit import CAUSES, json_text, prometheus_text, table_text
from node_topology.audit.summary import summary_of
from node_topology.names import ZONE_LABEL
from node_topology.nodes.published import PublishedPolicy
from node_topology.nodes.roles import OWNED_ANNOTATION, NodeChoice, Owned
from node_topology.sandbox import shapes
from tests.audit.build import REQUIRED, control_plane, model, pod, report_of, siblings, worker

OFF = PublishedPolicy(enabled=False).config_map()


def test_who_is_reported():
    leaving = pod("leaving-1")
    leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    strict = pod("strict-1", "cp", None, nodeSelector={"workload-class": "platform"})
    others = (pod("shop-1", node_class=None), pod("agent-1", owner="DaemonSet"), leaving)
    report = report_of(control_plane(), worker(), pod(node="cp"), model(), strict, *others)
    assert [(p.component, p.node_class, p.placed) for p in report.pods] == [
        ("qwen", "inference", True),
        ("strict", "platform", True),
        ("web", "platform", True),
    ]
    assert report.exit_code == 0


def test_a_pod_that_is_kept_apart_needs_nothing_done():
    apart = {"podAntiAffinity": {REQUIRED: [siblings()]}}
    report = report_of(control_plane(), worker(), pod(affinity=apart), pod("web-2", "cp"))
    assert (report.counts()["stray"], report.exit_code) == (1, 0)


def test_with_the_flag_off_or_one_node_every_bound_pod_is_placed():
    assert report_of(OFF, control_plane(), worker(), pod()).exit_code == 0
    assert report_of(*shapes.SHAPES["single"], pod(node="node-1"), model(node="node-1")).exit_code == 0


def test_with_the_flag_off_a_pending_pod_still_gets_its_cause():
    report = report_of(OFF, control_plane(), worker(), pod(node=None, cpu=20))
    assert (report.pods[0].cause, report.exit_code) == ("no-room", 1)
    assert "w1 has 16 CPU free" in report.pods[0].detail


def test_missing_and_wrong_labels_need_doing():
    policy = PublishedPolicy(platform=NodeChoice(("w1",))).config_map()
    report = report_of(policy, worker(), worker("w2"), shapes.node("w3"))
    assert [node.label_problem for node in report.nodes] == [
        "is labelled inference but should be platform",
        None,
        "lacks workload-class=inference",
    ]
    assert report.exit_code == 1


def test_a_misspelt_label_is_pointed_out():
    report = report_of(control_plane(), worker(), worker("w2", labels={"workload-class": "Inference"}))
    assert "on w2 ('Inference')" in report.notes[0]


def test_with_the_flag_off_only_our_own_labels_are_left_over():
    ours = worker()
    ours["metadata"]["annotations"] = {OWNED_ANNOTATION: Owned({"workload-class": "inference"}).text()}
    assert [node.mislabelled for node in report_of(OFF, control_plane(), ours).nodes] == [False, True]


def test_json_has_the_promised_fields():
    document = json.loads(json_text(report_of(control_plane(), worker(), pod()).as_json()))
    assert (
        document["nodes"][1].items()
        >= {"name": "w1", "class": "inference", "expected_class": "inference"}.items()
    )
    assert document["nodes"][1]["free"]["cpu"] == 15.5
    expected = {
        "namespace": "default",
        "name": "web-1",
        "component": "web",
        "class": "platform",
        "node": "w1",
    }
    assert document["pods"][0].items() >= {**expected, "placed": False, "cause": "movable"}.items()
    assert (document["ok"], document["notes"]) == (False, [])


def test_the_table_has_a_strays_name_node_and_cause_on_one_line():
    text = click.unstyle(table_text(report_of(control_plane(), worker(devices={"amd.com/gpu": 2}), pod())))
    assert re.search(r"^w1 +inference +ready +15.5/16 +256Gi/256Gi +109/110 +2/2 amd.com/gpu$", text, re.M)
    assert "  default/web-1 (on w1, movable)\n    It would fit on cp now.\n" in text
    assert text.startswith("0 of 1 pod placed, 1 stray.")
    assert text.count("web-1") == 1


def test_the_table_fits_120_columns_with_a_clouds_long_names():
    host = "ip-10-120-133-{}.ap-southeast-2.compute.internal"
    nodes = [
        control_plane(host.format(1)),
        *(worker(host.format(n), devices={"nvidia.com/gpu": 8}) for n in (2, 3)),
    ]
    name, where = "envoy-envoy-ai-gateway-system-ai-gateway-1a2b3c4d-74f856cf-", "envoy-gateway-system"
    pods = [pod(f"{name}{n}", host.format(n), namespace=where, cpu=3) for n in (1, 2, 3)]
    text = click.unstyle(table_text(report_of(*nodes, *pods)))
    assert max(map(len, text.splitlines())) <= 120
    assert f"{where}/{name}2" in text and f"{where}/{name}3" in text


def test_control_characters_are_escaped_in_every_output():
    odd = "a\x1b[2J\r\n\u202eb"
    report = report_of(control_plane(), worker(odd), pod(f"{odd}-1", odd), pod(f"{odd}-2", "cp"))
    summary, warnings = summary_of(report)
    for text in (table_text(report), prometheus_text(report), json_text(report.as_json()), *warnings):
        assert "[2J" in text
        assert not re.search("\x1b\\[2J|\r|\u202e", text + summary)


def test_the_summary_names_only_the_nodes_that_hold_pods():
    report = report_of(
        control_plane(), control_plane("cp2"), worker(), worker("w2"), pod(node="cp2"), model()
    )
    assert summary_of(report) == (
        "2 of 2 pods placed.\nplatform: 1 of 1 pod on cp2\ninference: 1 of 1 pod on w1",
        [],
    )


def test_a_long_table_is_folded_but_keeps_what_is_wrong():
    objects = [control_plane(), pod(node="w99"), *(worker(f"w{n}") for n in range(100))]
    objects += [
        *(model(f"qwen-{n}", f"w{n}") for n in range(100)),
        worker("wz", taints=["node.kubernetes.io/not-ready:NoSchedule"]),
    ]
    report = report_of(*objects)
    text = click.unstyle(table_text(report))
    assert len(text.splitlines()) < 30
    assert all(part in text for part in ("wz", "(89 more)", "100/100", "default/web-1"))
    assert "default/qwen-57" in table_text(report, everything=True)


def test_prometheus_text_is_well_formed_and_has_every_cause():
    odd = pod(labels={"app": 'a"b\\'})
    lines = prometheus_text(report_of(control_plane(), worker(), odd)).splitlines()
    label = r'\w+="(?:[^"\\]|\\.)*"'
    samples = [line for line in lines if not line.startswith("#")]
    assert all(
        re.fullmatch(rf"node_topology_\w+(\{{{label}(,{label})*\}})? [\d.]+", line) for line in samples
    )
    assert len({line.rpartition(" ")[0] for line in samples}) == len(samples)
    assert "node_topology_ok 0" in lines
    assert all(f'node_topology_unplaced_pods{{cause="{c}"}} {int(c == "movable")}' in lines for c in CAUSES)


def test_replicas_that_share_a_node_or_zone_are_noted_only_where_they_need_not():
    def notes(second, *nodes):
        policy = PublishedPolicy(high_availability=True).config_map()
        first = control_plane(labels={ZONE_LABEL: "a"})
        return " ".join(
            report_of(policy, first, worker(), *nodes, pod(node="cp"), pod("web-2", second)).notes
        )

    near, far = (control_plane(zone, labels={ZONE_LABEL: zone}) for zone in "ab")
    assert "web share one node" in notes("cp", near)
    assert "web share one zone" in notes("a", near, far)
    assert (
        notes("cp")
        == notes("a", near)
        == notes("b", far)
        == notes("cp", control_plane("small", cpu="100m"))
        == ""
    )
