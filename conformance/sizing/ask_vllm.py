# mypy: ignore-errors
"""Run by vLLM's Python: writes what vLLM makes of each model's folder into that folder, as answer.json.

vLLM reads the config, builds the first worker's layers on PyTorch's `meta` device, which allocates nothing, and
sums their KV cache as it does before it serves. Only what needs a GPU or other processes is stood in for.
"""

import json
import sys
import traceback
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
from transformers import AutoConfig, PreTrainedConfig
from vllm.config import set_current_vllm_config
from vllm.distributed import parallel_state
from vllm.distributed.kv_transfer.kv_connector.utils import get_current_attn_backends
from vllm.engine.arg_utils import EngineArgs
from vllm.model_executor.layers.fused_moe import (
    config as experts,
    unquantized_fused_moe_method as expert_kernels,
)
from vllm.model_executor.layers.linear import LinearBase
from vllm.model_executor.layers.quantization.utils.fp8_utils import validate_fp8_block_shape
from vllm.model_executor.model_loader.utils import initialize_model
from vllm.model_executor.models import registry
from vllm.platforms import current_platform
from vllm.usage.usage_lib import UsageContext
from vllm.utils.torch_utils import set_default_torch_dtype
from vllm.v1.attention.backends.utils import get_supported_kv_cache_layouts, resolve_kv_cache_layout
from vllm.v1.core import kv_cache_utils
from vllm.v1.worker.gpu_model_runner import GPUModelRunner

SPLITS = (1, 2, 3, 4, 8, 16)
SHORTER_LENGTHS = (32768, 4096)


def stand_in_for_hardware() -> None:
    choose = current_platform.get_attn_backend_cls
    # The CPU build has no kernel for sparse attention. A kernel does not decide which layers have a cache.
    current_platform.get_attn_backend_cls = lambda selected_backend, attn_selector_config, **more: choose(
        selected_backend, attn_selector_config._replace(use_sparse=False), **more
    )
    current_platform.check_and_update_config = lambda config: None  # the CPU's block size and limits
    type(current_platform)._check_aligned_block_size = mock.Mock()
    experts.current_platform = mock.Mock(wraps=current_platform, is_cuda_alike=lambda: True)
    expert_kernels.select_unquantized_moe_backend = lambda **_: (mock.Mock(), None)
    sys.modules["vllm.model_executor.kernels.linear.cute_dsl.gemm_rs_ar"] = mock.Mock(
        maybe_init_gemm_rs_ar=lambda *_, **__: False
    )
    torch.cuda.Event = torch.cuda.Stream = mock.Mock
    registry._run_in_subprocess = lambda function: function()


class Attributes(dict):
    def __getattr__(self, name):
        if name not in self:
            raise AttributeError(name)
        return self[name]


def plain_config(kind: str) -> type:
    """For a model whose repository brings a config class of its own, which is not among the files."""

    class Config(PreTrainedConfig):
        model_type = kind

        def __init__(self, rope_scaling=None, block_configs=None, **keys):
            super().__init__(**keys)
            if rope_scaling:
                self.rope_parameters = rope_scaling
            if block_configs:
                text = json.dumps(block_configs)
                self.block_configs = json.loads(text, object_hook=Attributes)

    return Config


def be_first_worker_of(workers: int) -> None:
    def group(size: int) -> SimpleNamespace:
        ranks = {"rank": 0, "rank_in_group": 0, "local_rank": 0, "is_first_rank": True, "is_last_rank": True}
        devices = SimpleNamespace(size=lambda: size, rank=lambda: 0)
        return SimpleNamespace(
            world_size=size, device_group=devices, cpu_group=None, device_communicator=None, **ranks
        )

    for name in ("_WORLD", "_TP", "_EP"):
        setattr(parallel_state, name, group(workers))
    for name in ("_PP", "_DP", "_DCP", "_PCP"):
        setattr(parallel_state, name, group(1))


def configured(folder: Path, workers: int):
    arguments = EngineArgs(
        model=str(folder),
        tensor_parallel_size=workers,
        distributed_executor_backend="mp",
        skip_tokenizer_init=True,
        language_model_only=True,
        enforce_eager=True,
        max_num_batched_tokens=2048,  # the least of its defaults, which depend on the GPU
        # What the GPU's kernel for compressed attention asks for.
        block_size=256 if "compress_ratios" in json.loads((folder / "config.json").read_text()) else None,
    )
    return arguments.create_engine_config(UsageContext.OPENAI_API_SERVER)


def build(config) -> None:
    """Without quantisation, whose kernels need a GPU. Its blocks are checked against the layers afterwards."""
    quantised, config.quant_config = config.quant_config, None
    be_first_worker_of(config.parallel_config.tensor_parallel_size)
    with set_default_torch_dtype(config.model_config.dtype), torch.device("meta"):
        model = initialize_model(config)
    block = getattr(quantised, "weight_block_size", None)
    for layer in model.modules() if block else ():
        part = getattr(layer, "input_size_per_partition", None)
        if isinstance(layer, LinearBase) and part not in (None, layer.input_size):
            sizes = (layer.input_size, layer.output_size, part, layer.output_partition_sizes)
            validate_fp8_block_shape(layer, *sizes, block)


def cache(config) -> dict[int, int]:
    """The bytes without which a worker would not start, by max_model_len."""
    with set_current_vllm_config(config):
        current_platform.update_block_size_for_backend(config)
        specs = GPUModelRunner.get_kv_cache_spec(
            SimpleNamespace(vllm_config=config, shared_kv_cache_layers={})
        )
        layouts = get_supported_kv_cache_layouts(get_current_attn_backends(config))
        resolve_kv_cache_layout(config, [[one.name for one in layouts]], specs.values())
        groups = kv_cache_utils.get_kv_cache_groups(config, specs)
        null_block = kv_cache_utils._pool_bytes_per_block(config, groups)
        found, longest = {}, config.model_config.max_model_len
        for length in (longest, *(one for one in SHORTER_LENGTHS if one < longest)):
            config.model_config.max_model_len = length
            found[length] = kv_cache_utils._max_memory_usage_bytes_from_groups(config, groups) + null_block
    return found


def answer(folder: Path) -> dict:
    """It has no `length` if vLLM cannot read the config. Each split is in `caches` or in `errors`."""
    found = {"caches": {}, "errors": {}}
    for workers in SPLITS:
        try:
            config = configured(folder, workers)
            found |= {
                "length": config.model_config.max_model_len,
                "cache_type": config.cache_config.cache_dtype,
            }
            build(config)
            found["caches"][workers] = cache(config)
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            found["errors"][workers] = (
                f"{type(error).__name__} in {Path(where.filename).name}: {where.line}: {error}"
            )
            if workers == 1:
                break
    return found


if __name__ == "__main__":
    stand_in_for_hardware()
    for kind in ("nemotron-nas", "mimo", "mimo_v2_flash"):
        AutoConfig.register(kind, plain_config(kind), exist_ok=True)
    for one in map(Path, sys.argv[1:]):
        (one / "answer.json").write_text(json.dumps(answer(one)))
