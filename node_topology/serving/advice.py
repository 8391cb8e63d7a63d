"""Values with which a model would start. Each is tried with the checks that refused it, on the nodes that exist."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from ..settings import Model
from . import sizing
from .faults import faults, memories
from .hardware import NodeKind
from .sizing import CACHE_VARIABLE, GIB
from .weights import Weights

Keys = dict[str, Any]
"""New values for keys of a model, by their paths."""

_SHORTEST = 512  # no shorter max_model_len is worth advising
_FLAGS = {"tensor_parallel": "--tensor-parallel-size", "max_model_len": "--max-model-len"}


def fix(model: Model, weights: Weights, kinds: Sequence[NodeKind], *, more_nodes: bool) -> str:
    """With `more_nodes`, the cluster may add a node with the memory that a CPU model asks for."""
    if offers := _Search(model, weights, () if more_nodes and not model.gpus else kinds).offers():
        return "Set " + ", or set ".join(_worded(model, keys) for keys in offers) + "."
    if not model.gpus:
        larger = _Search(model, weights, ()).offers()
        needed = f" Then set {_worded(model, larger[0])}." if larger else ""
        largest = sizing.shown(max((kind.memory for kind in kinds), default=0))
        return f"Use a smaller or quantised model, or add a node with more than {largest} of memory.{needed}"
    if model.mig:
        return "Use a larger MIG profile, whole GPUs, or a smaller or quantised model."
    return (
        "A pod's GPUs are all on one node, and no node that it may use has enough. "
        "Use a smaller or quantised model, or add a node with more or larger GPUs."
    )


def changed(model: Model, keys: Keys) -> Model:
    for path, value in keys.items():
        key, _, inner = path.partition(".")
        if inner:
            outer = getattr(model, key)
            value = outer | {inner: str(value)} if key == "env" else outer.model_copy(update={inner: value})
        model = model.model_copy(update={key: value})
    return model


def _worded(model: Model, keys: Keys) -> str:
    text = " and ".join(f"{key}: {value}" for key, value in keys.items())
    flags = [flag for key, flag in _FLAGS.items() if key in keys and flag in model.flags]
    return text + (f" (and remove {' and '.join(flags)} from args)" if flags else "")


@dataclass(frozen=True)
class _Search:
    model: Model
    weights: Weights
    kinds: Sequence[NodeKind]

    def offers(self) -> list[Keys]:
        """Other hardware, and a shorter length. Both together only if neither is enough alone."""
        lengths = self._lengths()
        alone = [self._on_other_hardware({}), next(filter(self._works, lengths), None)]
        together = filter(None, map(self._on_other_hardware, lengths))
        return [one for one in alone if one] or list(islice(together, 1))

    def _lengths(self) -> list[Keys]:
        need, limit = sizing.needs(self.model, self.weights), self.weights.limit
        present = (need.length or 0) if need else 0
        powers = (2**n for n in range(present.bit_length(), 0, -1) if 2**n >= _SHORTEST)
        return [{"max_model_len": n} for n in (limit, *powers) if 0 < n < present and n <= (limit or n)]

    def _on_other_hardware(self, length: Keys) -> Keys | None:
        choices = self._gpus() if self.model.gpus else self._memory(length)
        return next((keys | length for keys in choices if self._works(keys | length)), None)

    def _splits(self, most: int) -> list[int]:
        """The present number first, and then the nearest. A model's matrices rarely divide by any but these."""
        present = self.model.tensor_size
        others = (2**n for n in range(most.bit_length()) if 2**n != present)
        return [present, *sorted(others, key=lambda n: abs(n - present))]

    def _gpus(self) -> Iterator[Keys]:
        model = self.model
        products = sorted(
            {(kind.gpu_memory, kind.product) for kind in self.kinds if kind.product and kind.gpus}
        )
        most = max((kind.gpus for kind in self.kinds), default=0) or model.gpus
        explicit = model.tensor_parallel or _FLAGS["tensor_parallel"] in model.flags
        for parts in self._splits(1 if model.mig else most):
            keys: Keys = {}
            if parts != model.tensor_size:
                keys = {"gpus": parts} if parts != model.gpus else {}
                keys |= {"tensor_parallel": parts} if explicit else {}
            yield keys
            yield from (keys | {"gpu_product": product} for _, product in products if not model.mig)
        if self.weights.experts and model.is_llm and not (model.mig or model.autoscale or model.prefill):
            more = {"gpus": most} if most != model.gpus and not explicit else {}
            yield from (more | {"workers": workers} for workers in (1, 3) if workers > model.workers)

    def _memory(self, length: Keys) -> Iterator[Keys]:
        for parts in self._splits(self.model.tensor_size):
            keys: Keys = {"tensor_parallel": parts} if parts != self.model.tensor_size else {}
            model = changed(self.model, keys | length)
            if need := sizing.needs(model, self.weights):
                cache = need.ample_cache
                if CACHE_VARIABLE in model.env:
                    given = sizing.cpu_cache(model, model.memory, need)
                    keys |= {f"env.{CACHE_VARIABLE}": cache} if given < cache else {}
                    cache = max(cache, given)
                ample = need.ample_memory(cache)
                short = (key for key, has in memories(model).items() if sizing.to_bytes(has) < ample * GIB)
                keys |= dict.fromkeys(short, f"{ample}Gi")
            yield keys

    def _works(self, keys: Keys) -> bool:
        """With room to spare, since the checks count only the least that vLLM needs."""
        model = changed(self.model, keys)
        if model.gpus:
            kinds = [replace(one, gpu_memory=_less_spare(one.gpu_memory, model)) for one in self.kinds]
            pods = sum(kind.count * (kind.gpus // model.gpus) for kind in kinds if kind.takes(model))
            # Where no node has such GPUs yet, the number that the config asks for is taken to be there.
            exists = pods > model.workers or not any(kind.gpus for kind in kinds)
            return exists and not faults(model, self.weights, kinds)
        need = sizing.needs(model, self.weights)
        asked = [sizing.to_bytes(memory) for memory in memories(model).values()]
        if need and min(asked) < need.ample_memory(need.ample_cache) * GIB:
            return False
        largest = changed(model, {"memory": str(max(asked))})
        exists = not self.kinds or any(kind.takes(largest) for kind in self.kinds)
        return exists and not faults(model, self.weights, ())


def _less_spare(gpu_memory: int, model: Model) -> int:
    """With workers, every pod also has a copy of the layers that are not experts, which sizing does not count."""
    return gpu_memory and max(1, gpu_memory - max(GIB, gpu_memory // (8 if model.workers else 32)))
