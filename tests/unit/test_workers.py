"""The command of a model with workers, run by a real shell. conformance/serving starts such a model."""

import subprocess

import pytest

from node_topology.policy import TopologyPolicy
from node_topology.serving import model_pods
from node_topology.settings import Images, Model

VARIABLES = {"NODE_TOPOLOGY_POD_IP": "192.0.2.7", "LWS_LEADER_ADDRESS": "m-0.m", "LWS_WORKER_INDEX": "2"}
AWKWARD = "two words; $(id) * '\""


def containers(**fields):
    model = Model(name="m", model="a/b", workers=2, **fields)
    return [one.spec["containers"][0] for one in model_pods.serving(model, TopologyPolicy(), Images())]


def test_only_the_workers_have_a_start_rank_and_each_argument_stays_one_word(tmp_path):
    def started(container):
        words = [word.replace("$$", "$") for word in (*container["command"], *container["args"])]
        return subprocess.check_output(
            words, env={"PATH": str(tmp_path), **VARIABLES}, text=True
        ).splitlines()

    (tmp_path / "vllm").write_text("#!/bin/sh\nprintf '%s\\n' \"$@\"\n")
    (tmp_path / "vllm").chmod(0o755)
    leader, worker = map(started, containers(args=["--chat-template", AWKWARD]))
    assert set(leader) - set(worker) == {"--api-server-count=1", "--data-parallel-address=192.0.2.7"}
    assert set(worker) - set(leader) == {
        "--headless",
        "--data-parallel-address=m-0.m",
        "--data-parallel-start-rank=2",
    }
    assert leader[:2] == ["serve", "/mnt/models"] and leader[-2:] == ["--chat-template", AWKWARD]
    assert "--data-parallel-size=3" in leader


@pytest.mark.parametrize(
    ("fields", "own"),
    [({"gpus": 1}, False), ({"gpus": 1, "image": "x/y"}, True), ({"gpus": 1, "prefill": {}}, False)],
)
def test_the_presets_image_keeps_the_presets_command(fields, own):
    assert {"command" in container for container in containers(**fields)} == {own}
