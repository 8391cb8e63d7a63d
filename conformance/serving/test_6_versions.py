"""A canary, a fallback, a new served name and an adapter, through the gateway and under a steady load."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from node_topology.kube.kinds import POD

from ..harness.models import PLAIN, ROUTED, chat
from ..harness.waiting import eventually
from . import tuned

CHAT = "/v1/chat/completions"
OLD, NEW = ROUTED["name"], PLAIN["name"]


def answered_by(platform, name):
    answer = platform.call(CHAT, chat(name, 1))
    return (
        answer.json()["model"] if answer.status_code == 200 else f"{answer.status_code} {answer.text[:200]}"
    )


def shares(platform, name, calls=100):
    return Counter(answered_by(platform, name) for _ in range(calls))


@contextmanager
def calling(platform, name):
    """Gives, for each call in turn, the model that answered it or else the error."""
    stopped, answers = threading.Event(), []

    def call():
        while not stopped.wait(0.2):
            answers.append(answered_by(platform, name))

    with ThreadPoolExecutor() as pool:
        calls = pool.submit(call)
        try:
            yield answers
        finally:
            stopped.set()
        calls.result()


def test_a_canary_and_the_way_back_fail_no_call(platform):
    def step(models, weights=None):
        platform.stack.up(models=models, routes=[{"name": OLD, "models": weights}] if weights else [])

    step([ROUTED])
    with calling(platform, OLD) as answers:
        step([ROUTED, PLAIN])
        step([ROUTED, PLAIN], {OLD: 90, NEW: 10})
        assert 10 <= shares(platform, OLD, 200)[NEW] <= 30
        step([ROUTED, PLAIN], {OLD: 0, NEW: 100})
        assert shares(platform, OLD, 20) == {NEW: 20}
        step([PLAIN], {NEW: 100})
        step([ROUTED, PLAIN], {OLD: 100})
        assert shares(platform, OLD, 20) == {OLD: 20}
        step([ROUTED, PLAIN])
    assert set(answers) == {OLD, NEW}
    platform.stack.assert_unchanged()


def test_the_fallback_answers_while_the_model_has_no_pod(platform):
    stack = platform.stack
    stack.up(models=[ROUTED, PLAIN], routes=[{"name": "chat", "models": NEW, "fallback": OLD}])
    assert shares(platform, "chat", 20) == {NEW: 20}
    with calling(platform, "chat") as answers:
        (pod,) = stack.ready(f"{NEW}-predictor")
        stack.cluster.delete(POD.path(pod["metadata"]["namespace"], pod["metadata"]["name"]))

        def is_back():
            assert OLD in answers and answers[-1] == NEW

        eventually(is_back, 900)
    assert set(answers) == {OLD, NEW}
    stack.up(routes=[])


def test_both_names_answer_while_the_pods_get_a_new_served_name_and_an_adapter(platform, tmp_path):
    platform.hub.folders[tuned.NAME] = tuned.train(tmp_path)
    platform.serve(ROUTED)
    changed = {**ROUTED, "served_name": "renamed", "adapters": [{"name": "weather", "model": tuned.NAME}]}
    with calling(platform, OLD) as old, calling(platform, "renamed") as new:
        platform.serve(changed | tuned.PARSERS)
    names = (OLD, "renamed")
    assert new.index(OLD) < new.index("renamed"), "the old pod must have answered to the new name"
    assert set(new[new.index(OLD) :]) == set(names)
    assert set(old[: len(old) - old[::-1].index("renamed")]) == set(names)
    platform.stack.assert_unchanged()

    reply = platform.call(CHAT, tuned.asking("weather", tools=tuned.TOOLS)).json()
    assert tuned.calls_in(reply) == [tuned.CALL]
    assert not tuned.calls_in(platform.call(CHAT, tuned.asking("renamed", tools=tuned.TOOLS)).json())
    assert platform.stack.command("check")[0] == 0
