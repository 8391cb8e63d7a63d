"""A model with workers starts on CPUs, and both of its pods answer calls."""

import re
from concurrent.futures import ThreadPoolExecutor

import httpx2 as httpx

from node_topology.kube.kinds import NAMESPACE
from node_topology.names import LLM_NAMESPACE

from ..harness.models import ROUTED, chat


def test_the_leader_shares_calls_with_its_worker(platform):
    stack, labels = platform.stack, {"pod-security.kubernetes.io/enforce": "privileged"}
    stack.cluster.patch(NAMESPACE.path(name=LLM_NAMESPACE), {"metadata": {"labels": labels}})
    platform.serve({**ROUTED, "name": "wide", "workers": 1})
    with ThreadPoolExecutor() as pool:
        answers = pool.map(lambda _: platform.call("/v1/chat/completions", chat("wide", 16)), range(6))
        assert [answer.json()["usage"]["completion_tokens"] for answer in answers] == [16] * 6
    with stack.forwarded(LLM_NAMESPACE, "pod/wide-kserve-mn-0", 8000) as url:
        metrics = httpx.get(f"{url}/metrics", trust_env=False, timeout=60).text
    made = re.findall(r'^vllm:generation_tokens_total\{engine="(\d)".* (\S+)$', metrics, re.M)
    assert {engine for engine, tokens in made if float(tokens)} == {"0", "1"}
