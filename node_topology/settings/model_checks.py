"""Valid keys of a model with which vLLM would not start, or would not answer the gateway."""

from collections.abc import Iterator

from ..errors import Problem
from .models import Model

_NEEDED_WITH = {
    "--enable-auto-tool-choice": (
        "--tool-call-parser",
        "the model's parser, such as --tool-call-parser=hermes",
    ),
    "--enable-log-outputs": ("--enable-log-requests", "--enable-log-requests"),
}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def cannot_serve(key: str, model: Model) -> Iterator[Problem]:
    flags = model.flags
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
