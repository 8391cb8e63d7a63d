"""Embedding and reranking models answer, and `node-topology check` tells a working platform from a broken one."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import openai
import pytest

from components.gateway_policies import TokenRule, policies
from node_topology.kube.kinds import NODE, SECURITY_POLICY
from node_topology.names import AI_GATEWAY_NAMESPACE
from node_topology.serving.sizing import to_bytes
from node_topology.settings import Gateways
from tests.readiness import fewest_ready

from ..harness import disposable, gateway
from ..harness.models import EMBEDDERS, RERANKER
from ..harness.waiting import eventually


def check(platform, *flags):
    done = platform.stack.cli("check", *flags, check=False)
    assert platform.outputs["client_secret"] not in done.stdout + done.stderr
    return done


def passes(platform):
    done = check(platform)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_check_times_each_chat_models_first_token(platform):
    count, text = len(platform.stack.config["models"]), passes(platform)
    assert text.count("first token after") == count and f"{count} of {count} models answered." in text


@pytest.fixture(scope="module")
def pooling(platform):
    platform.serve()  # the chat models go first, to free their memory
    # With no route left, the proxies lose AI Gateway's sidecar, and they get it back with the first new one.
    platform.serve(*EMBEDDERS, RERANKER)
    return platform


def test_check_calls_each_model_for_its_task(pooling):
    done = check(pooling, "--output=json")
    steps = json.loads(done.stdout)["steps"]
    assert done.returncode == 0, steps
    assert [step["step"] for step in steps if step["step"] != "no-token"] == [
        "login",
        *["embed"] * 3,
        "rerank",
    ]


@pytest.mark.parametrize("model", [one["name"] for one in EMBEDDERS])
def test_embeddings_tell_like_from_unlike_also_in_a_reply_of_megabytes(pooling, model):
    texts = ["A cat sits on the mat.", "A kitten rests on the rug.", "Interest rates rose again."]
    with openai.OpenAI(
        base_url=pooling.outputs["api_url"], api_key=pooling.token, http_client=pooling.client()
    ) as api:
        cat, kitten, rates = (one.embedding for one in api.embeddings.create(model=model, input=texts).data)
    assert sum(map(float.__mul__, cat, kitten)) > sum(map(float.__mul__, cat, rates)) + 0.3
    many = pooling.call("/v1/embeddings", {"model": model, "input": ["hello"] * 300})
    assert len(many.json()["data"]) == 300 and len(many.content) > 2_000_000


def test_the_reranker_puts_the_answer_first(pooling):
    documents = ["Bananas are yellow.", "Paris is the capital of France."]
    body = {"model": "rerank", "query": "What is the capital of France?", "documents": documents}
    assert [one["index"] for one in pooling.call("/cohere/v2/rerank", body).json()["results"]] == [1, 0]


def test_two_replicas_that_fill_their_node_keep_answering_through_a_change(pooling):
    def call_until_done():
        count = 0
        while not done.wait(0.2):
            answer = pooling.call("/v1/embeddings", {"model": pair["name"], "input": "hello"})
            assert answer.status_code == 200, answer.text
            count += 1
        return count

    env = {**EMBEDDERS[0]["env"], "VLLM_CPU_KVCACHE_SPACE": "1"}
    node = disposable.node_names(pooling.stack.cluster, control_plane=False)[0]
    room = to_bytes(pooling.stack.cluster.get(NODE.path(name=node))["status"]["allocatable"]["memory"])
    pair = {**EMBEDDERS[0], "replicas": 2, "memory": f"{int(room * 0.35) >> 20}Mi", "node": node, "env": env}
    pooling.serve(pair, RERANKER)
    done = threading.Event()
    with ThreadPoolExecutor() as pool, fewest_ready(pooling.stack.cluster, [pair["name"]]) as fewest:
        calls = pool.submit(call_until_done)
        try:
            pooling.serve({**pair, "env": {**env, "NEW": "1"}}, RERANKER)
        finally:
            done.set()
    assert calls.result() > 50 and fewest == {pair["name"]: 1}


def test_keys_behind_a_private_ca_are_fetched_only_with_that_ca(pooling):
    """Our own Keycloak, reached through its gateway, stands for somebody else's."""
    outputs, stack = pooling.outputs, pooling.stack
    gateway.resolve_login_in_pods(pooling)
    issuer = outputs["token_url"].removesuffix("/protocol/openid-connect/token")

    def answers(status):
        assert pooling.call("/v1/models").status_code == status

    for authority, status in ((None, 401), (outputs["ca_certificate"], 200)):
        rule = TokenRule(issuer, outputs["client_id"], f"{issuer}/protocol/openid-connect/certs", authority)
        for role, (kind, body) in policies(AI_GATEWAY_NAMESPACE, "ai-gateway", rule, Gateways()).items():
            api, _, name = kind.partition(":")
            metadata = {"name": f"ai-gateway-{role}", "namespace": AI_GATEWAY_NAMESPACE}
            manifest = json.dumps({"apiVersion": api, "kind": name, "metadata": metadata, **body})
            stack.run("kubectl", "apply", "--server-side", "--force-conflicts", "-f-", input=manifest)
        eventually(partial(answers, status), 60)


def test_check_finds_an_open_gateway(pooling):
    def says_so():
        done = check(pooling, "--model=rerank")
        assert done.returncode == 1 and "FAILED at the token rule" in done.stdout

    pooling.stack.cluster.delete(SECURITY_POLICY.path(AI_GATEWAY_NAMESPACE, "ai-gateway-token"))
    eventually(says_so)
