"""Random changes, targets, kills and reverts on the real engine, with the audit log as the judge.

No object is deleted that the preview did not name, and one more `up` reaches the config.
NODE_TOPOLOGY_SEEDS, such as `0 1 2`, chooses the histories. They follow one another on one install.
"""

import json
import os
import random
import re
import shlex

import pytest

from node_topology.kube import kinds
from node_topology.records import helm
from tests.reference import BASE, QWEN, REQUIRED, SMOL
from tests.stack.judge import Judge

pytestmark = [pytest.mark.sandbox, pytest.mark.slow]

CONFIG = {**BASE, "keycloak": {"admin_console": False}, "gateways": {"model_hosts": False}}
CHOICES = {
    "a": [None, 0, 1],
    "b": [None, 0, 1],
    "c": [None, 0],
    "enforcement": ["soft", "strict"],
    "clients": [[], [{"name": "search"}], [{"name": "search", "tokens_per_hour": 1000}]],
    "network_policies": [False, True],
}
MODELS = {"a": {**QWEN, "cpu": 2}, "b": SMOL, "c": {**QWEN, "cpu": 2, "workers": 1}}


def config_of(chosen):
    models = [
        {**model, "name": name, "args": [f"--seed={chosen[name]}"]}
        for name, model in MODELS.items()
        if chosen[name] is not None
    ]
    rest = {key: chosen[key] for key in ("clients", "network_policies")}
    return {**CONFIG, **rest, "models": models, "topology": {"enforcement": chosen["enforcement"]}}


@pytest.fixture(scope="module")
def project(new_project):
    made = new_project()
    made.chosen = {key: values[0] for key, values in CHOICES.items()} | {"a": 0, "b": 0}
    made.judge = Judge(made)
    made.up(config_of(made.chosen))
    return made


def disturb(project, dice, config):
    """A run that may be killed, or that changes only one resource and what depends on it."""
    project.configure(config)
    with project.judge.previewed() as preview:
        changing = [one["urn"] for one in preview["steps"] if one["op"] != "same"]
        if dice.random() < 0.6 or not changing:
            steps = dice.randint(1, max(len(changing) - 1, 1))
            print("killed after", steps, "steps of", len(changing))
            project.killed_up(config, lambda begun: len(begun) >= steps, may_end=True)
            return
    flags = [f"--target={dice.choice(changing)}", *["--target-dependents"] * dice.randint(0, 1)]
    with project.judge.previewed(*flags) as preview:
        print(flags, "refused" * preview["refused"])
        if not preview["refused"]:  # Pulumi refuses a target that needs a new resource which is none
            project.pulumi("up", "--yes", "--skip-preview", *flags, check=False)


def reach(project, config):
    project.configure(config)
    with project.judge.previewed() as preview:
        if not preview["refused"]:
            project.up()
            return
    # A kill in the middle of an uninstall is the one case in which the user is given commands to run first.
    assert "Helm has no such release" in preview["said"], preview["said"]
    for command in re.findall("`((?:helm uninstall|pulumi refresh) .*?)`", preview["said"]):
        project.sandbox.run(*shlex.split(command), cwd=project.directory)
    with project.judge.previewed():
        project.up()


@pytest.mark.parametrize("seed", os.environ.get("NODE_TOPOLOGY_SEEDS", "0 1 2").split())
def test_only_what_the_preview_named_is_deleted_and_one_more_up_reaches_the_config(project, seed):
    dice, lasting, cluster = random.Random(seed), project.lasting(), project.cluster
    before = chosen = project.chosen
    for _ in range(dice.randint(1, 2)):
        chosen = chosen | {
            key: dice.choice([one for one in CHOICES[key] if one != chosen[key]])
            for key in dice.sample(sorted(CHOICES), 3)
        }
        print(chosen)
        disturb(project, dice, config_of(chosen))
    project.chosen = chosen = dice.choice([before, chosen])
    print("reaching", chosen)
    reach(project, config_of(chosen))

    assert project.planned() == {} and project.faults() == [] and lasting <= project.lasting()
    live = [
        one for kind in (kinds.LLM_SERVICE, kinds.INFERENCE_SERVICE) for one in cluster.items(kind.path())
    ]
    seeds = {
        one["metadata"]["name"]: int(re.search(r"--seed=(\d)", json.dumps(one["spec"]))[1]) for one in live
    }
    assert seeds == {name: chosen[name] for name in MODELS if chosen[name] is not None}
    routes = {one["metadata"]["name"] for one in cluster.items(kinds.AI_ROUTE.path())}
    assert routes == {f"{name}.by-name" for name in seeds}
    policies = cluster.items("/apis/networking.k8s.io/v1/networkpolicies")
    assert {one["metadata"]["name"] for one in policies} & set(MODELS) == (
        set(seeds) if chosen["network_policies"] else set()
    )
    assert bool(helm.records(cluster, ["lws-system/lws"])) == ("c" in seeds)
    controllers = list(cluster.items(kinds.DEPLOYMENT.path("cert-manager")))
    assert {REQUIRED in json.dumps(one["spec"]) for one in controllers} == {chosen["enforcement"] == "strict"}
