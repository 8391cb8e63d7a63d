"""Valid keys of a model with which vLLM would not start, or would not answer the gateway."""

from collections.abc import Iterator

from ..catalog import versions
from ..errors import Problem, nearest
from .models import Model
from .monitoring import MonitoringSettings
from .services import KServeSettings
from .vllm_parsers import PARSERS

_NEEDED_WITH = {
    "--enable-auto-tool-choice": (
        "--tool-call-parser",
        "the model's parser, such as --tool-call-parser=hermes",
    ),
    "--enable-log-outputs": ("--enable-log-requests", "--enable-log-requests"),
}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def cannot_serve(key: str, model: Model) -> Iterator[Problem]:
    yield from _adapters(key, model)
    yield from _additions(key, model)
    flags = model.flags | ({"--tool-call-parser": [model.tool_parser]} if model.tool_parser else {})
    api_keys = {"args": any(flags.get("--api-key", ())), "env": model.env.get("VLLM_API_KEY")}
    for where in filter(api_keys.get, api_keys):
        found = "gives vLLM an API key. The gateway sends none, so vLLM would refuse every call"
        fix = (
            f"Remove {'--api-key' if where == 'args' else 'VLLM_API_KEY'}. The gateway checks each caller's token, "
            "and network_policies: true keeps other pods away from the model."
        )
        yield Problem(f"{key}.{where}", found, fix)
    for flag, (needed, addition) in _NEEDED_WITH.items():
        if flag in flags and not flags.keys() & {needed, "--config"}:  # a config file may hold the other flag
            yield Problem(
                f"{key}.args", f"has {flag}, and vLLM then exits without {needed}", f"Add {addition}."
            )
    if "--uds" in flags or model.argument("--host") in _LOOPBACK:
        flag = "--uds" if "--uds" in flags else "--host"
        found = f"has a {flag} with which vLLM would answer only inside its own pod"
        yield Problem(f"{key}.args", found, f"Remove {flag}.")
    if model.prefill and not (model.gpus or model.image):
        found = "needs NIXL to pass prompts between pods, and vLLM's CPU image does not have it"
        yield Problem(f"{key}.prefill", found, "Remove prefill, set gpus, or set image to one that has NIXL.")


def not_admitted(key: str, model: Model, kserve: KServeSettings) -> Iterator[Problem]:
    """Another version of KServe may have other rules."""
    if kserve.at_pin(versions.KSERVE) and not model.is_llm and "PYTHONPATH" in model.env:
        found = "is a variable that KServe refuses in an InferenceService"
        yield Problem(f"{key}.env.PYTHONPATH", found, "Remove it, and put your modules into an `image`.")


def cannot_scale(key: str, model: Model, monitoring: MonitoringSettings) -> Iterator[Problem]:
    if not model.scales_on_requests:
        return
    key = f"{key}.autoscale.requests_per_replica"
    if not monitoring.enabled:
        yield Problem(key, "needs Prometheus to count the requests", "Set monitoring.enabled: true.")
    elif not (monitoring.install or monitoring.prometheus_url):
        found = "needs the address of your Prometheus, because monitoring.install is false"
        yield Problem(key, found, "Set monitoring.prometheus_url.")
    if "--disable-log-stats" in model.flags:
        yield Problem(key, "needs the metrics that --disable-log-stats turns off", "Remove that from args.")


def scales_on_the_wrong_thing(key: str, model: Model) -> Iterator[Problem]:
    if model.gpus and model.autoscale and not model.scales_on_requests:
        found = "scales on CPU use, which says little about the load of a model on GPUs"
        yield Problem(f"{key}.autoscale", found, "Set autoscale.requests_per_replica, such as 16.", True)


def unknown_parsers(key: str, model: Model) -> Iterator[Problem]:
    """Only a warning, since another version of vLLM or a plugin may have it."""
    for name, known in PARSERS.items():
        parser, plugin = getattr(model, name), f"--{name.replace('_', '-')}-plugin"
        if parser and parser not in known and not model.image and plugin not in model.flags:
            close = nearest(parser, known, 0.6)
            found = f'vLLM 0.32 has no parser "{parser}", and exits if it is given one that it lacks'
            fix = f"Did you mean {close}?" if close else f"Use one of {', '.join(known)}."
            yield Problem(f"{key}.{name}", found, fix, True)


def _adapters(key: str, model: Model) -> Iterator[Problem]:
    for index, adapter in enumerate(model.adapters):
        source, inside = f"{key}.adapters[{index}].model", f"{model.model.rstrip('/')}/"
        if adapter.model.startswith("oci://"):
            fix = "Put the adapter on Hugging Face, in S3 or on a claim."
            yield Problem(source, "is an image, which only a model's own source can be", fix)
        elif adapter.claim and adapter.claim == model.claim and not adapter.model.startswith(inside):
            found = "is on the model's claim but outside its folder, and a pod cannot mount one claim twice"
            yield Problem(source, found, f"Move it to a folder under {inside}, or to another claim.")


def _additions(key: str, model: Model) -> Iterator[Problem]:
    for name in PARSERS:
        if getattr(model, name) and model.task != "chat":
            yield Problem(f"{key}.{name}", f"is only for chat, but the task is {model.task}", "Remove it.")
    if model.is_renamed and not model.can_also_be(model.vllm_name):
        found = "is an adapter's name too, or args has --served-model-name"
        yield Problem(f"{key}.internal_name", found, "Remove it.")
    if model.is_llm and "{{" in model.pod.model_dump_json():
        found = "holds '{{', which KServe would run as a template"
        yield Problem(f"{key}.pod", found, "Put the text into a ConfigMap, or set kind: InferenceService.")
