"""Sizing against vLLM's own code, on real models' configs. `pytest -s` prints the figures that the manual gives."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from node_topology.serving import faults, sizing, weights
from node_topology.serving.hardware import NodeKind
from node_topology.settings import Model

from ..harness import inference

CONFIGS = Path(__file__).resolve().parents[3] / "shared" / "upstream" / "model-configs"
QUANTIZATION = "hf_quant_config.json"
pytestmark = pytest.mark.skipif(not CONFIGS.is_dir(), reason="../shared/upstream is absent")


@dataclass(frozen=True)
class Case:
    name: str
    weights: weights.Weights
    length: int
    cache_type: str
    caches: dict[str, dict[str, int]]
    """A worker's bytes, by the number of workers and then by max_model_len."""
    errors: dict[str, str]

    def starts(self):
        """Each model that vLLM would start, with the bytes of cache that it needs on each GPU."""
        return [
            (model(workers, int(length)), size)
            for workers, sizes in self.caches.items()
            for length, size in sizes.items()
        ]


def model(workers, length=None):
    """This kind runs on the version of vLLM that is asked."""
    return Model(name="m", kind="InferenceService", model="o/m", gpus=int(workers), max_model_len=length)


@pytest.fixture(scope="module")
def cases(tmp_path_factory, vllm_environment):
    """One for each config that vLLM can read."""
    root, measured = tmp_path_factory.mktemp("configs"), {}
    for file in sorted(set(CONFIGS.glob("*_config.json")) - set(CONFIGS.glob(f"*_{QUANTIZATION}"))):
        name, config = file.name.removesuffix("_config.json"), json.loads(file.read_text())
        beside = CONFIGS / f"{name}_{QUANTIZATION}"
        offered = {QUANTIZATION: json.loads(beside.read_text())} if beside.exists() else {}
        further = {path: offered[path] for path in weights.further_configs(config, offered)}
        measured[name] = weights.measure(config, {"model.safetensors": 1}, further)
        config.pop("auto_map", None)  # it names Python files of the repository
        (root / name).mkdir()
        for path, content in {"config.json": config, **offered}.items():
            (root / name / path).write_text(json.dumps(content))
    command = [inference.vllm() / "bin" / "python", Path(__file__).with_name("ask_vllm.py"), *measured]
    done = subprocess.run(command, cwd=root, env=vllm_environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    answers = {name: json.loads((root / name / "answer.json").read_text()) for name in measured}
    found = [Case(name, measured[name], **one) for name, one in answers.items() if "length" in one]
    unread = [name for name, one in answers.items() if "length" not in one]
    print(f"\nvLLM reads {len(found)} of {len(answers)} configs, and not {unread}")
    assert len(found) >= 0.9 * len(answers) > 0
    return found


def test_vllm_builds_every_model_that_it_reads(cases):
    assert {one.name: one.errors["1"] for one in cases if "1" in one.errors} == {}


def test_the_default_length_is_vllms(cases):
    assert {one.name: one.weights.context for one in cases} == {one.name: one.length for one in cases}


def test_the_type_of_the_cache_is_vllms(cases):
    ours = {one.name for one in cases if one.weights.cache_bytes == 1}
    assert ours and ours == {one.name for one in cases if "fp8" in one.cache_type}


def test_nothing_is_refused_on_gpus_that_have_exactly_the_cache_that_vllm_needs(cases):
    refused, tried = [], 0
    for one in cases:
        for wanted, size in one.starts():
            whole = wanted.model_copy(update={"args": ("--gpu-memory-utilization=1",)})
            taken = -sizing.gpu_cache(whole, 0, sizing.needs(whole, one.weights))
            node = NodeKind(10**6, 2**40, wanted.gpus, taken + size, None)
            refused += [
                (one.name, fault) for fault in faults.faults(whole, one.weights, [node]) if not fault.warning
            ]
            tried += 1
    print(f"\n{len(refused)} of {tried} combinations of a model, a split and a length are refused")
    assert tried and refused == []


def test_the_splits_that_are_refused_or_warned_of_are_those_that_vllm_rejects(cases):
    def said(one, workers):
        return faults.faults(model(workers), one.weights, ())

    assert [(one.name, workers) for one in cases for workers in one.caches if said(one, workers)] == []
    rejected = [(one, workers) for one in cases for workers in one.errors]
    missed = [(one.name, workers) for one, workers in rejected if not said(one, workers)]
    warned = sum(fault.warning for one, workers in rejected for fault in said(one, workers))
    print(
        f"\nOf {len(rejected)} splits that vLLM rejects, {warned} are only warned of, and these pass: {missed}"
    )
    assert len(missed) <= 0.05 * len(rejected) > 0


@pytest.mark.parametrize(("length", "share"), [(None, 0.9), (32768, 0.8), (4096, 0.6)])
def test_the_cache_is_within_a_tenth_of_vllms_on_every_split(cases, length, share):
    """With None, at the model's default length."""
    far = {}
    for one in cases:
        ratios = [
            sizing.needs(wanted, one.weights).request / size
            for wanted, size in one.starts()
            if wanted.max_model_len == min(length or one.length, one.length)
        ]
        if not ratios or not all(0.9 <= ratio <= 1.1 for ratio in ratios):
            far[one.name] = round(min(ratios, default=0), 2)
    print(
        f"\nAt {length or 'the default number of'} tokens, {len(cases) - len(far)} of {len(cases)} are. Not: {far}"
    )
    assert len(far) <= (1 - share) * len(cases)
