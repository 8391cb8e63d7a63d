"""Sizes each new or changed model from the hub.

What the hub said is kept in an annotation of the model's resource. So an unchanged model costs no request, and
its pods stay as they are whether or not the hub can be reached.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields

from ..errors import Problem, listed
from ..kube.objects import annotations_of, is_ready
from ..names import Json
from ..serving import cache, fit, hub, model_pods, sizing
from ..serving.model_pods import SIZE_ANNOTATION, Size
from ..serving.weights import Weights
from ..settings import Model, Settings

_SIZED_KEYS = {
    *("model", "memory", "gpus", "mig", "gpu_product", "node", "tensor_parallel", "max_model_len", "disk"),
    *("prefill", "args", "env", "hf_token", "cache"),
}


@dataclass
class Sizes:
    by_model: dict[str, Size] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def size_models(settings: Settings, live: Callable[[Model], Json | None], nodes: Iterable[Json]) -> Sizes:
    sizes = Sizes()
    unchecked: dict[str, str] = {}
    silent: dict[str | None, str] = {}  # a hub that has not answered is not waited for again
    for index, model in settings.running.items():
        key, running = f"models[{index}]", live(model)
        stored, asked = _stored(running), _digest(model)
        weights = stored.weights if stored and stored.source == model.model else None
        found: list[Problem] = []
        if (not stored or stored.asked != asked) and settings.preflight.check_size and hub.may_ask(model):
            endpoint = model.env.get("HF_ENDPOINT")
            try:
                if endpoint not in silent:
                    weights = _at_the_cached_commit(model, weights)
            except hub.RefusedError as error:
                found.append(Problem(f"{key}.{error.key}", error.found, error.fix))
            except hub.NoAnswerError as error:
                silent[endpoint] = f"the hub did not answer ({error})"
            if not found and (why := _unchecked(model, weights, nodes)):
                unchecked[model.name] = why if weights else silent.get(endpoint, why)
            found += fit.problems(key, model, weights, nodes) if weights else ()
        # A model from before sizing that runs has shown that it can, so it does not stop an upgrade.
        proven = running is not None and not stored and is_ready(running)
        sizes.problems += [Problem(one.key, one.found, one.fix, warning=proven) for one in found]
        sizes.by_model[model.name] = Size(model.model, asked, weights)
    if unchecked:
        reasons = {why: [name for name in unchecked if unchecked[name] == why] for why in unchecked.values()}
        found_text = "; ".join(f"for {listed(names)}, {why}" for why, names in reasons.items())
        fix = "Check memory, disk and max_model_len yourself. preflight.check_size: false turns this off."
        sizes.problems.append(Problem("models", f"not every size was checked: {found_text}", fix, True))
    return sizes


def _at_the_cached_commit(model: Model, known: Weights | None) -> Weights | None:
    """A cache keeps the commit that its branch had when it was first filled."""
    if model.cache and known and known.commit:
        model = model.model_copy(update={"model": cache.source(model, known)})
    return hub.weights_of(model)


def _unchecked(model: Model, weights: Weights | None, nodes: Iterable[Json]) -> str | None:
    if not weights:
        return "the repository has no config.json or no weights in a known form"
    if flag := sizing.unsized_flag(model):
        return f"{flag} changes what vLLM loads"
    if model.gpus and not fit.device_memory(model, nodes):
        return "no node label gives the memory of its devices"
    return "the KV cache of its architecture is unknown" if weights.layers is None else None


def _digest(model: Model) -> str:
    """A secret counts as set or unset: its value is masked here."""
    return model_pods.digest(model.model_dump(mode="json", include=_SIZED_KEYS, exclude_defaults=True))


def _stored(live: Json | None) -> Size | None:
    try:
        data = json.loads(annotations_of(live)[SIZE_ANNOTATION]) if live else {}
        known = {one.name for one in fields(Weights)}
        weights = data["weights"] and Weights(**{k: v for k, v in data["weights"].items() if k in known})
        return Size(data["source"], data["asked"], weights)
    except (KeyError, TypeError, ValueError, AttributeError):
        return None
