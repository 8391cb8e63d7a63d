"""What is read from a model's config.json and the names of its files."""

import random

import pytest

from node_topology.serving import fit, weights
from node_topology.serving.size import Size
from node_topology.settings import Model
from tests.serving.sized import DEEPSEEK, H100, QWEN_7B, REPOSITORIES, dimensions

ONE_FILE = {"model.safetensors": 10**9}


@pytest.mark.parametrize(
    ("config", "tensor", "values", "plain"),
    [
        (QWEN_7B, 1, 28 * 2 * 4 * 128, True),
        (dimensions(80, 64, 8, 8192, 32768), 16, 80 * 2 * 128, True),  # heads are repeated, not halved
        (DEEPSEEK, 8, 61 * 576, True),
        ({"text_config": QWEN_7B}, 1, 28 * 2 * 4 * 128, True),
        ({"n_layer": 12, "n_head": 12, "n_embd": 768, "n_positions": 1024}, 1, 12 * 2 * 768, True),
        (REPOSITORIES["o/nemotron"]["config.json"], 2, 49 * 2 * 4 * 128, True),
        (dimensions(6, 12, 12, 384, 512, model_type="bert"), 1, 0, True),
        (dimensions(26, 4, 1, 1152, 32768, sliding_window=512), 1, 0, False),
        (dimensions(4, 8, 2, 512, 4096, hybrid_override_pattern="M*M-"), 1, 2 * 2 * 64, False),
        (dimensions(8, 8, 2, 512, 4096, full_attention_interval=4), 1, 2 * 2 * 2 * 64, False),
        (dimensions(2, 8, 2, 512, 4096, layer_types=["full_attention", "a new kind"]), 1, None, False),
        (dimensions(8, 8, 2, 512, 4096, num_kv_shared_layers=4), 1, None, False),
        ({"num_hidden_layers": "many", "text_config": 1, "rope_scaling": []}, 1, None, False),
    ],
)
def test_the_values_that_every_token_leaves_in_the_cache(config, tensor, values, plain):
    found = weights.measure(config, ONE_FILE)
    kept = [one.token_bytes(tensor, 1) for one in found.cached or () if not one.window]
    assert (None if found.cached is None else sum(kept), found.plain) == (values, plain)


@pytest.mark.parametrize(
    ("files", "download"),
    [
        ({"consolidated.safetensors": 14, "model-1.safetensors": 14, "pytorch_model.bin": 14}, 28),
        ({"model.safetensors": 14, **{f"model-{n}-of-2.safetensors": 7 for n in "12"}}, 28),
        ({"model.safetensors": 14, "model.fp32.safetensors": 28, "adapter_model.safetensors": 1}, 43),
        ({"pytorch_model.bin": 14, "onnx/model.onnx": 14, "model-q4.gguf": 4}, 14),
    ],
)
def test_weights_in_several_formats_are_counted_once(files, download):
    found = weights.measure(QWEN_7B, files)
    assert (found.size, found.download) == (14, download)


def test_layers_for_speculative_decoding_are_not_loaded():
    assert weights.measure(DEEPSEEK | {"num_nextn_predict_layers": 1}, {"model.safetensors": 620}).size == 610


def test_no_config_raises_and_every_size_reads_back():
    configs, chance = [one["config.json"] for one in REPOSITORIES.values()], random.Random(1)
    keys = sorted({key for one in configs for key in one} | {"layer_types", "compress_ratios", "vocab_size"})
    odd = [None, 0, -1, 1, 3, 10**30, 1.5, float("inf"), True, "x", [], [None], [4], {}, {"factor": 1e308}]
    for _ in range(500):
        config = chance.choice(configs) | {key: chance.choice(odd) for key in chance.sample(keys, 3)}
        size = Size("hf://o/m", "", weights.measure(config, ONE_FILE))
        assert Size.read(size.text()) == size
        model = Model(name="m", model="o/m", gpus=chance.choice([0, 2]))
        assert all(one.fix for one in fit.problems("m", model, size.weights, [H100]))
