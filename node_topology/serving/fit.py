"""Whether vLLM would start with a model's keys and serve its full length, and if not, the values to write."""

from collections.abc import Iterable, Iterator, Sequence

from ..errors import Problem
from ..names import Json
from ..settings import Model
from . import advice, hardware, sizing
from .faults import faults, gpu_sizes
from .hardware import NodeKind
from .sizing import GIB, shown
from .weights import Weights


def problems(
    key: str, model: Model, weights: Weights, nodes: Iterable[Json], *, more_nodes: bool = False
) -> Iterator[Problem]:
    """`key` is the model's own, such as models[0]. With `more_nodes`, others than `nodes` may be added for it."""
    kinds = hardware.kinds(model, nodes)
    if model.disk and not model.cache and sizing.to_bytes(model.disk) < weights.download:
        found = f"{model.disk} is less than {model.name}'s download of {shown(weights.download)}"
        yield Problem(f"{key}.disk", found, "Remove the key, and the pod asks for what it needs.")
    if wrong := faults(model, weights, kinds):
        fix = advice.fix(model, weights, kinds, more_nodes=more_nodes)
        # A node that is added later may have larger GPUs.
        unpinned = more_nodes and not (model.gpu_product or model.node or model.mig)
        anywhere = faults(model, weights, ()) if unpinned else wrong
        for one in dict.fromkeys(wrong):
            yield Problem(f"{key}.{one.key}", one.found, fix, one.warning or one not in anywhere)
    else:
        yield from _shorter_than_it_could_be(f"{key}.max_model_len", model, weights, kinds)


def unchecked(model: Model, weights: Weights, nodes: Iterable[Json]) -> str | None:
    """Why `problems` may have missed one."""
    need = sizing.needs(model, weights)
    if not need:
        return f"{sizing.unsized_flag(model, weights)} in args changes what vLLM loads"
    sizes = gpu_sizes(model, hardware.kinds(model, nodes))
    if model.gpus and not (sizes and all(sizes)):
        return "no node label gives the memory of its GPUs" if sizes else "no node has room for it yet"
    if need.caches is None or not (need.length or weights.context or need.exact):
        auto = "" if need.length or model.image else ", so vLLM will choose the longest length that fits"
        return f"only the weights were checked, as the KV cache of its architecture or args is unknown{auto}"
    return None


def _shorter_than_it_could_be(
    key: str, model: Model, weights: Weights, kinds: Sequence[NodeKind]
) -> Iterator[Problem]:
    need = sizing.needs(model, weights)
    if not need or model.max_model_len or "--max-model-len" in model.flags:
        return
    served, why = weights.context, "which is vLLM's default for it"
    if need.caches and not need.length:
        rooms = [sizing.gpu_cache(model, size, need) for size in gpu_sizes(model, kinds) if size]
        room = min(rooms, default=0) if model.gpus else sizing.cpu_cache(model, model.memory, need) * GIB
        if room and need.tokens_in(room) < served:
            served, why = need.tokens_in(room), "since its KV cache holds no more"
    if served < weights.limit and need.caches:
        found = (
            f"{model.name} takes {weights.limit} tokens, but will serve at most {served} in a request, {why}"
        )
        yield Problem(key, found, "Set max_model_len to the length that you need.", True)
