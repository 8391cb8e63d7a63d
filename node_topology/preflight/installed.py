"""The keys of a model whose default is what its installed pods have."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from ..errors import Problem
from ..kube.cluster import ApiError
from ..kube.objects import annotations_of
from ..names import Json
from ..serving import binding
from ..serving.model_pods import INTERNAL_NAME_ANNOTATION
from ..settings import Model, Settings
from ..settings.vllm_arguments import flags
from .facts import Facts


def completed(facts: Facts) -> Facts:
    """It must come before any check."""
    with suppress(ApiError):  # the checks that read the models report it
        facts.settings = with_defaults(facts.settings, facts.live_models)
    return facts


def with_defaults(settings: Settings, live: Mapping[tuple[str, str], Json]) -> Settings:
    """`live` has the cluster's models, by kind and name."""
    models = tuple(
        _completed(model, found) if (found := live.get((model.kind, model.name))) else model
        for model in settings.models
    )
    return settings.model_copy(update={"models": models})


def unbound(facts: Facts) -> Iterator[Problem]:
    for index, model in facts.settings.running.items():
        if model.bind_threads is False and "bind_threads" not in model.model_fields_set:
            found = "is unset, and the model's pods were installed without it, so their threads stay unbound"
            fix = "Set it to true, which restarts the pods, or to false."
            yield Problem(f"models[{index}].bind_threads", found, fix, True)


def _completed(model: Model, live: Json) -> Model:
    spec = live["spec"]
    server, *_ = (spec.get("template") or spec.get("predictor") or {}).get("containers") or [{}]
    first = (
        annotations_of(live).get(INTERNAL_NAME_ANNOTATION)
        or spec.get("model", {}).get("name")
        or next(iter(flags(server.get("args", ())[:1]).get("--served-model-name", ())), None)
    )
    update: Json = {}
    if first and first != model.public_name and not model.internal_name and model.can_also_be(first):
        update["internal_name"] = first
    asked, most = (server.get("resources", {}).get(key, {}).get("cpu") for key in ("requests", "limits"))
    exclusive = asked is not None and asked == most
    if model.bind_threads is None and binding.can_bind(model) and exclusive and not binding.is_bound(server):
        update["bind_threads"] = False
    return type(model).model_construct(model.model_fields_set, **(dict(model) | update)) if update else model
