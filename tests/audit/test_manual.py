"""docs/verifying.md says what the commands do."""

import re
from pathlib import Path

import click
import yaml

from node_topology.audit import CAUSES, prometheus_text, table_text
from node_topology.kube.saved import MOST_BYTES
from node_topology.nodes.published import PublishedPolicy
from node_topology.rebalance.run import DEFAULT_TIMEOUT, most_tries
from tests.audit.build import control_plane, model, pod, report_of, worker

PAGE = (Path(__file__).parents[2] / "docs/verifying.md").read_text()


def block(language):
    return re.search(rf"```{language}\n(.*?)\n```", PAGE, re.S)[1]


def example():
    pods = {
        "1700Mi": pod("keycloak-0", "worker-1", namespace="keycloak"),
        "1Gi": pod(
            "keycloak-db-1", "cp-1", namespace="postgresql", labels={"cnpg.io/cluster": "db"}, cpu="1700m"
        ),
        "16Gi": model("qwen-predictor-5b6d", "worker-1", namespace="inference-services", cpu=8),
    }
    for memory, item in pods.items():
        item["spec"]["containers"][0]["resources"]["requests"]["memory"] = memory
    nodes = (
        control_plane("cp-1", cpu=2, labels={"example.com/rack": "r1"}),
        worker("worker-1", labels={"example.com/rack": "r1"}),
        worker("worker-2", labels={"example.com/rack": "r2"}, devices={"nvidia.com/gpu": 2}),
    )
    return report_of(PublishedPolicy(rack_label="example.com/rack").config_map(), *nodes, *pods.values())


def test_the_table_is_real_output():
    assert click.unstyle(table_text(example())) == block("text")


def test_every_cause_key_and_metric_is_described():
    document, metrics = example().as_json(), prometheus_text(example())
    keys = [*document, *document["policy"], *document["summary"], *document["nodes"][0], *document["pods"][0]]
    names = re.findall(r"# TYPE node_topology_(\w+)", metrics)
    assert [word for word in (*CAUSES, *keys, *names) if f"`{word}`" not in PAGE] == []


def test_the_alert_uses_a_series_that_exists():
    metric = yaml.safe_load(block("yaml"))["groups"][0]["rules"][0]["expr"].partition("{")[0]
    assert f'{metric}{{cause="no-room"}} 1' in prometheus_text(example())


def test_the_limits_are_the_codes():
    assert f"**{MOST_BYTES >> 30} GiB**" in PAGE
    assert f"({DEFAULT_TIMEOUT} seconds)" in PAGE
    assert f"{most_tries(1000)} tries at 1,000 nodes, {most_tries(5000)} at 5,000" in PAGE
