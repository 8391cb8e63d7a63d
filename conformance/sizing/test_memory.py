"""Preflight's sums against a real vLLM on this machine's CPU, at the longest length that is accepted and one more."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2 as httpx
import pytest

from node_topology.policy import TopologyPolicy
from node_topology.serving import fit, model_pods, sizing, weights
from node_topology.settings import Images, Model

from ..harness import inference
from ..harness.models import QUICK

# This model's own length fits the smallest cache, so the limit is reached by going past it.
ENV = {"VLLM_CPU_KVCACHE_SPACE": "1", "VLLM_ALLOW_LONG_MAX_MODEL_LEN": "1"}


@pytest.fixture(scope="module")
def measured():
    folder = inference.models()[inference.CHAT]
    files = {one.name: one.stat().st_size for one in folder.iterdir() if one.is_file()}
    return weights.measure(json.loads((folder / "config.json").read_text()), files)


def model(length=None, **keys):
    fields = {"kind": "InferenceService", "model": inference.CHAT, "cpu": 1, "args": QUICK, "env": ENV}
    return Model(name="m", max_model_len=length, **fields, **keys)


def refused(wanted, measured):
    return [problem.key for problem in fit.problems("m", wanted, measured, [])]


@contextmanager
def vllm(wanted, measured, environment, log):
    """The pod's own arguments and variables. Gives the process and its URL once it serves or has ended."""
    size = model_pods.Size(wanted.model, "", measured)
    (container,) = model_pods.serving(wanted, TopologyPolicy(), Images(), size=size)[0].spec["containers"]
    env = environment | {one["name"]: one["value"] for one in container["env"]}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = ["--host=127.0.0.1", f"--port={port}"]
    command = ["vllm", "serve", inference.models()[inference.CHAT], *container["args"], *address]
    with log.open("w") as output:
        env["HOME"] = environment["HOME"]
        process = subprocess.Popen(command, env=env, stdout=output, stderr=output, start_new_session=True)
    try:
        while process.poll() is None and "Application startup complete" not in log.read_text():
            time.sleep(1)
        yield process, f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait()


def held(pid):
    """The memory of a process and its descendants that the kernel cannot take back."""
    fields = dict(line.split()[:2] for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines())
    children = [
        child for one in Path(f"/proc/{pid}/task").glob("*/children") for child in one.read_text().split()
    ]
    return 1024 * (int(fields["Pss_Anon:"]) + int(fields["Pss_Shmem:"])) + sum(map(held, children))


def longest(measured):
    return sizing.needs(model(), measured).tokens_in(sizing.GIB)


def test_one_token_past_the_limit_is_refused_by_preflight_and_by_vllm(measured, vllm_environment, tmp_path):
    wanted = model(longest(measured) + 1)
    assert refused(wanted, measured) == ["m.env.VLLM_CPU_KVCACHE_SPACE"]
    with vllm(wanted, measured, vllm_environment, tmp_path / "log") as (process, _):
        assert process.poll()
    assert "KV cache is needed" in (tmp_path / "log").read_text()


def test_at_the_limit_vllm_answers_and_holds_a_little_more_than_the_least_memory(
    measured, vllm_environment, tmp_path
):
    wanted = model(longest(measured))
    assert refused(wanted, measured) == []
    with vllm(wanted, measured, vllm_environment, tmp_path / "log") as (process, url):
        assert process.poll() is None, (tmp_path / "log").read_text()[-3000:]
        body = {"model": "m", "prompt": "Hello", "max_tokens": 2, "ignore_eos": True}
        answer = httpx.post(f"{url}/v1/completions", json=body, trust_env=False, timeout=300)
        assert answer.json()["usage"]["completion_tokens"] == 2
        used = held(process.pid)
    need = sizing.needs(wanted, measured)
    least = need.before_cache + sizing.GIB
    print(f"vLLM holds {used / sizing.GIB:.2f} GiB, and preflight asks for {least / sizing.GIB:.2f}")
    assert least < used < least * 1.2 < need.ample_memory(1) * sizing.GIB
    assert [refused(model(memory=str(least + more)), measured) for more in (-1, 0)] == [["m.memory"], []]
