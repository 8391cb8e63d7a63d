"""When the hub is asked, with which token, and what comes of its refusals and outages."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from conformance.harness.hub import COMMIT
from node_topology import settings
from node_topology.kube.objects import digest
from node_topology.preflight.sizes import size_models
from node_topology.serving import hub as client, model_pods
from tests.serving.sized import READY, cache, has_auto_length, sized

pytestmark = pytest.mark.usefixtures("hub")


@contextmanager
def outage():
    with socket.socket() as closed, pytest.MonkeyPatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        patch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        yield


@pytest.mark.parametrize(
    ("model", "keys", "key", "words"),
    [
        ("o/absent", {}, "model", "no model o/absent"),
        ("o/llama-1b:v9", {}, "model", "no revision v9"),
        ("o/gated", {}, "hf_token", "no token is set"),
        ("o/gated", {"hf_token": "wrong-secret"}, "hf_token", "does not open it"),
    ],
)
def test_what_cannot_be_downloaded_is_refused_by_its_key(model, keys, key, words):
    (error,) = sized(model, **keys).problems
    assert error.key == f"models[0].{key}" and not error.warning
    assert words in str(error) and "wrong-secret" not in str(error)


def test_the_hub_gets_the_models_token_and_never_the_users_own(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "good")
    assert sized("o/gated").errors and {token for *_, token in hub.requests} == {None}
    assert sized("o/gated:v2", hf_token="good\n").problems == []


def test_an_unchanged_model_asks_nothing_and_keeps_its_pods(hub):
    first = sized("o/llama-1b")
    hub.requests.clear()
    assert sized("o/llama-1b", live=first.live, replicas=3).containers == first.containers
    assert sized("o/qwen-7b", config={"preflight": {"check_size": False}}).problems == []
    assert sized("pvc://claim/model").problems == [] and hub.requests == []
    assert sized("o/llama-1b", live=first.live | READY, memory="6Gi").errors


def test_a_change_of_the_cache_volume_restarts_nothing():
    first = sized("o/llama-1b", kind="InferenceService", cache={"size": "9Gi"})
    second = sized("o/llama-1b", first.live, kind="InferenceService", cache={"size": "20Gi", "timeout": 60})
    assert second.live == first.live


def test_without_the_hub_there_is_one_warning_and_a_sized_model_is_still_checked():
    before = sized("o/qwen3-0.6b")
    with outage():
        loaded = settings.load({"models": [{"name": name, "model": "o/qwen-7b"} for name in "ab"]})
        (warning,) = size_models(loaded, lambda _: None, []).problems
        assert warning.warning and "a, b, the Hugging Face hub did not answer" in warning.found
        assert has_auto_length(sized("o/qwen3-0.6b")) and has_auto_length(sized("o/qwen3-0.6b", gpus=1))
        assert cache(sized("o/qwen3-0.6b", live=before.live, memory="13Gi").containers[0]) == 5
        assert sized("o/qwen3-0.6b", live=before.live, memory="4Gi").errors


@pytest.mark.parametrize("kind", ["LLMInferenceService", "InferenceService"])
def test_the_run_after_an_outage_sizes_the_model_and_restarts_no_pod_that_serves(kind):
    with outage():
        large, small = sized("o/qwen-7b", kind=kind), sized("o/llama-1b", kind=kind)
    assert [one.key for one in sized("o/qwen-7b", large.live, kind=kind).errors] == ["models[0].memory"]
    assert sized("o/llama-1b", small.live, kind=kind).live == sized("o/llama-1b", kind=kind).live

    serving = sized("o/qwen-7b", large.live | READY, kind=kind)
    assert [(one.key, one.warning) for one in serving.problems] == [("models[0].memory", True)]
    assert serving.live == large.live
    assert sized("o/llama-1b", small.live | READY, kind=kind, cpu=2).by_model["m"].weights


@pytest.mark.parametrize(
    ("fault", "words"),
    [("limits", "HTTP 429"), ("is silent", "took more than"), ("drips", "took more than")],
)
def test_a_hub_that_holds_back_a_file_is_not_waited_for(monkeypatch, fault, words):
    over = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/api/"):
                about = {"id": "o/m", "siblings": [{"rfilename": "config.json", "size": 9}]}
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(about).encode())
            elif fault == "limits":
                self.wfile.write(
                    b'HTTP/1.0 429 Wait\r\nRetry-After: 300\r\nRateLimit: "api";r=0;t=300\r\n\r\n'
                )
            elif fault == "drips":
                with suppress(OSError):
                    self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
                    while not over.wait(0.05):
                        self.wfile.write(b" ")
            else:
                over.wait()

    assert client.TOTAL_SECONDS < 30
    monkeypatch.setattr(client, "TOTAL_SECONDS", client.TOTAL_SECONDS if fault == "limits" else 0.5)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        loaded = settings.load({"models": [{"name": f"m{n}", "model": f"o/m{n}"} for n in range(20)]})
        try:
            (warning,) = size_models(loaded, lambda _: None, []).problems
        finally:
            over.set()
            server.shutdown()
    assert warning.warning and words in warning.found and "and 12 more" in warning.found


def test_a_model_that_ran_before_there_was_sizing_does_not_stop_an_upgrade():
    assert [one.warning for one in sized("o/absent", live={"metadata": {}} | READY).problems] == [True]


def test_a_size_of_the_first_format_is_read_again_at_the_commit_in_its_cache(hub):
    keys = {"cache": {"size": "9Gi"}, "memory": "16Gi"}
    shape = {"heads": 16, "context": 40960, "layers": 28, "kv_heads": 8, "head_size": 128, "latent_size": 0}
    weights = {"size": 15 * 10**8, "download": 15 * 10**8, "value_bytes": 2, "commit": COMMIT, **shape}
    asked = digest({"model": "hf://o/qwen3-0.6b", **keys})
    stored = json.dumps({"source": "hf://o/qwen3-0.6b", "asked": asked, "weights": weights})
    live = {"metadata": {"annotations": {model_pods.SIZE_ANNOTATION: stored}}} | READY
    with outage():
        without_hub = sized("o/qwen3-0.6b", live, **keys)
    assert without_hub.by_model["m"].text() == stored and cache(without_hub.containers[0]) == 5
    with_hub = sized("o/qwen3-0.6b", live, **keys)
    assert hub.requests and all(COMMIT in path for _, path, _ in hub.requests)
    assert with_hub.problems == [] and with_hub.live == sized("o/qwen3-0.6b", **keys).live
