"""What preflight learns of adapters from the hub, and the keys that must not restart a sized model."""

import pytest

from node_topology.serving import sizing
from node_topology.settings import Model
from node_topology.settings.vllm_arguments import flags

from .sized import GB, READY, sized, write

SQL = [{"name": "sql", "model": "o/sql"}]


@pytest.fixture
def adapter(hub, tmp_path, monkeypatch):
    files = {"adapter_config.json": {"r": 8, "rank_pattern": {"q_proj": 48}}, "adapter_model.safetensors": 4}
    monkeypatch.setitem(hub.folders, "o/sql", write(tmp_path, files))


def test_an_adapters_rank_and_size_come_from_the_hub(adapter):
    alone, both = (sized("o/qwen-7b", gpus=1, adapters=one) for one in ([], SQL))
    before, after = (one.by_model["m"].weights for one in (alone, both))
    model = Model(name="m", model="o/qwen-7b", gpus=1, adapters=SQL)

    assert not both.errors
    assert flags(both.containers[0]["args"])["--max-lora-rank"] == ["64"]
    assert after.download - before.download == 4 * GB
    assert sizing.needs(model, after).weights - sizing.needs(model, before).weights == 2 * GB


@pytest.mark.parametrize(("source", "words"), [("o/gone", "has no model"), ("o/phi-4", "not a LoRA adapter")])
def test_what_is_no_adapter_is_refused(hub, source, words):
    (error,) = sized("o/qwen-7b", gpus=1, adapters=[{"name": "a", "model": source}]).errors
    assert error.key == "models[0].adapters[0].model" and words in error.found


def test_an_adapter_that_was_added_during_an_outage_is_asked_about_again(hub, adapter, monkeypatch):
    live = sized("o/qwen-7b", gpus=1).live
    with monkeypatch.context() as outage:
        outage.setattr("node_topology.serving.hub.ask", lambda _: {})
        live = sized("o/qwen-7b", live, gpus=1, adapters=SQL).live
    known = sized("o/qwen-7b", live, gpus=1, adapters=SQL)
    assert known.by_model["m"].weights.adapter_rank == 48

    hub.requests.clear()
    assert sized("o/qwen-7b", known.live, gpus=1, adapters=SQL).live == known.live
    assert not hub.requests


@pytest.mark.parametrize("kind", ["InferenceService", "LLMInferenceService"])
@pytest.mark.parametrize("status", [{}, READY])
def test_a_new_timeout_or_size_of_the_cache_changes_neither_pods_nor_annotations(hub, kind, status):
    before = sized("o/qwen-7b", kind=kind, gpus=1, cache={"size": "40Gi"})
    after = sized(
        "o/qwen-7b", before.live | status, kind=kind, gpus=1, cache={"size": "80Gi", "timeout": "4h"}
    )
    assert (after.pods, after.live) == (before.pods, before.live)
