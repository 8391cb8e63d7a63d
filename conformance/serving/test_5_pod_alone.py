"""A pod's own commands, run on loopback with no cluster: its downloads, and then vLLM with an adapter and parsers."""

import json
import os
import re
import socket
import subprocess
import time

import httpx2 as httpx
import pytest

from node_topology.policy import TopologyPolicy
from node_topology.preflight.sizes import size_models
from node_topology.serving import model_pods
from node_topology.settings import Images, load
from node_topology.settings.vllm_parsers import PARSERS

from ..harness import inference
from ..harness.hub import Hub
from ..harness.models import QUICK
from . import tuned

CHAT = "/v1/chat/completions"
CPU = max(os.sched_getaffinity(0))
MODEL = {
    "name": "m",
    "model": inference.CHAT,
    "served_name": "new",
    "internal_name": "old",
    "adapters": [{"name": "weather", "model": tuned.NAME}],
    "cpu": 1,
    "memory": "6Gi",
    "exclusive_cpus": True,
    "args": QUICK,
    **tuned.PARSERS,
}
_DOWNLOAD = (
    "import sys; from kserve_storage import Storage; Storage.download_files(sys.argv[1:2], sys.argv[2:])"
)


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folders = inference.models() | {tuned.NAME: tuned.train(tmp_path_factory.mktemp("adapter"))}
    with Hub(folders).serving() as hub, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_ENDPOINT", hub.url)
        yield hub


@pytest.fixture(scope="module", params=["LLMInferenceService", "InferenceService"])
def server(request, hub, tmp_path_factory):
    """A client of it, with its output as `log`. Only /mnt and the address differ from the pod."""
    root, settings = tmp_path_factory.mktemp("pod"), load({"models": [{**MODEL, "kind": request.param}]})
    size = size_models(settings, lambda _: None, []).by_model["m"]
    (pod,) = model_pods.serving(settings.models[0], TopologyPolicy(), Images(), size=size)

    def process(container, **more):
        words = [*container.get("command", ()), *container["args"]]
        env = {one["name"]: one["value"] for one in container["env"] if "value" in one}
        env |= inference.vllm_environment() | {"HOME": str(root), "HF_HOME": str(root / "hub"), **more}
        return [word.replace("$$", "$").replace("/mnt/", f"{root}/") for word in words], env

    for container in pod.spec["initContainers"]:
        args, env = process(container, HF_ENDPOINT=hub.url, PYTHONPATH=str(inference.downloader()))
        subprocess.run(["python", "-c", _DOWNLOAD, *args], env=env, check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    loopback = {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    command, env = process(pod.spec["containers"][0], TORCHDYNAMO_DISABLE="1", **loopback)
    command = ["taskset", "--cpu-list", str(CPU), *command, "--host=127.0.0.1", f"--port={port}"]
    log = root / "log"
    with log.open("w") as output, subprocess.Popen(command, env=env, stdout=output, stderr=output) as vllm:
        try:
            while "Application startup complete" not in log.read_text():
                assert vllm.poll() is None, log.read_text()[-5000:]
                time.sleep(1)
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=300) as client:
                client.log = log
                yield client
        finally:
            vllm.terminate()


def test_the_adapter_changes_the_answer(server):
    base, adapted = (
        server.post(CHAT, json=tuned.asking(name)).json()["choices"][0]["message"]
        for name in ("new", "weather")
    )
    assert "get_weather" in adapted["content"]
    assert "get_weather" not in str(base)


def test_a_request_with_tools_gets_a_tool_call_and_the_reasoning_apart(server):
    reply = server.post(CHAT, json=tuned.asking("weather", tools=tuned.TOOLS)).json()
    assert tuned.calls_in(reply) == [tuned.CALL]
    assert reply["choices"][0]["message"]["reasoning"] == tuned.THOUGHT


def test_it_answers_to_its_first_name_and_replies_with_its_new_one(server):
    replies = [server.post(CHAT, json=tuned.asking(name, max_tokens=1)) for name in ("old", "new", "other")]
    assert [one.json().get("model", one.status_code) for one in replies] == ["new", "new", 404]


def test_its_worker_is_bound_to_the_cpu_that_the_pod_was_given(server):
    assert re.findall(r"local_rank=0, core ids=\[(.*)\]", server.log.read_text()) == [str(CPU)]


def test_the_parsers_that_get_no_warning_are_those_that_vllm_has():
    script = (
        "import json, vllm.reasoning as r, vllm.tool_parsers as t; "
        "print(json.dumps([one.list_registered() for one in (t.ToolParserManager, r.ReasoningParserManager)]))"
    )
    said = subprocess.check_output(["python", "-c", script], env=inference.vllm_environment(), text=True)
    assert [set(one) for one in json.loads(said.splitlines()[-1])] == [set(one) for one in PARSERS.values()]
