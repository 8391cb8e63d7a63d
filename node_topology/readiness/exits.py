"""Why a container stopped: it was killed for memory, a probe or a hook, it never ran, or it ended by itself."""

import re
from collections.abc import Sequence

from ..kube.pod_state import ContainerState, Event, Exit, PodState
from .explanation import Explanation, Subject, quoted, said

_STOPPED_BY_KUBELET = (0, 137, 143)
_ILLEGAL_INSTRUCTION = 132
_NEVER_RAN = ("StartError", "ContainerCannotRun")
_SLACK_SECONDS = 60

# What vLLM, its download or the runtime says, and what to change. {name} stands for that key of the model.
_KNOWN = (
    (
        r"unsatisfied condition: cuda|driver (version is insufficient|on your system is too old)",
        "Upgrade the NVIDIA driver on {node}, or set {image} to a build for that driver's CUDA version.",
    ),
    (
        r"CUDA out of memory|No available memory for the cache blocks",
        "Raise {gpus}, lower its `max_model_len`, or choose a smaller or quantized model.",
    ),
    (
        r"larger than the available KV cache memory|greater than the derived max_model_len",
        "Lower {max_model_len}.",
    ),
    (r"No space left on device", "Raise {disk}, or its `cache.size` if it has a cache."),
    (r"GatedRepoError|gated repo|401 Client Error", "Set {hf_token} to a token that may read it."),
    (
        r"(Repository|Revision)NotFoundError",
        "Correct {model}, or set the model's `hf_token` if it is private.",
    ),
    (
        r"is greater than max_lora_rank",
        "In {adapters}, set that adapter's `rank` to the rank in the message.",
    ),
    (r"does not support LoRA", "Remove {adapters}, or the adapter that vLLM cannot serve."),
    (r"invalid tool call parser|Tool parser .* not found", "Correct {tool_parser}."),
    (r"invalid reasoning parser|Reasoning parser .* not found", "Correct {reasoning_parser}."),
)
_OF_AN_ADAPTER = "the adapter's source in {adapters}"


def explain_exit(
    pod: PodState, container: ContainerState, ended: Exit, subject: Subject, events: Sequence[Event]
) -> Explanation:
    """`events` are those of this container, the oldest first."""
    what, fix = _cause(pod, container, ended, subject, events)
    detail = f"its container {container.name} {what}"
    if container.restarts:
        detail += f". It has restarted {'once' if container.restarts == 1 else f'{container.restarts} times'}"
    return Explanation("crashed", detail, fix, container.name)


def failed_hook(hook: str, message: str) -> str:
    """The kubelet's events leave out a hook's output, which may be secret, and say only that it failed."""
    bare = message.strip().lower() in ("", f"{hook.lower()}hook failed")
    return f"its {hook} hook failed" + ("" if bare else f" ({quoted(message)})")


def hook_fix(hook: str) -> str:
    return f"Correct or remove `lifecycle.{hook}` of that container. Its command must exist in the image."


def _cause(
    pod: PodState, container: ContainerState, ended: Exit, subject: Subject, events: Sequence[Event]
) -> tuple[str, str]:
    how = f"exit code {ended.code}" + f" ({ended.reason})" * (ended.reason not in ("", "Error", "Completed"))
    previous = "" if container.stopped else "--previous "
    logs = f"`kubectl logs {previous}-n {pod.namespace} {pod.name} -c {container.name}`"
    since = [event for event in events if event.last >= ended.started]
    if ended.reason == "OOMKilled":
        limit = f", at its limit of {container.memory_limit}" * bool(container.memory_limit)
        return f"was killed for lack of memory{limit}, with {how}", _more_memory(pod, container, subject)
    if hook := next((event for event in since if event.reason == "FailedPostStartHook"), None):
        return f"was killed because {failed_hook('postStart', hook.message)}", hook_fix("postStart")
    match _failed_probe(pod, container, ended, since):
        case "startup":
            within = f" within {container.startup_seconds} seconds" * bool(container.startup_seconds)
            longer = f"raise {subject.key('startup_timeout')}" if subject.serves else "give the probe longer"
            return (
                f"was killed because it did not pass its startup probe{within}",
                f"If {logs} shows that it was still loading, {longer}.",
            )
        case "liveness":
            return "was killed because it stopped answering its liveness probe", f"Read why with {logs}."
    line, fix = _telling_line(ended.message, pod, container, subject)
    if ended.reason in _NEVER_RAN:
        otherwise = f"Check the container's command and image, and the container runtime on {pod.node}."
        return f"could not be started by the runtime ({said(ended.reason, line)})", fix or otherwise
    if ended.code == _ILLEGAL_INSTRUCTION and subject.serves:
        fix = (
            f"The CPU of {pod.node} lacks an instruction that the image needs. Change {subject.key('image')}."
        )
    words = f" and the message: {quoted(line)}" * bool(line)
    return f"ended with {how}{words}", fix or f"Read why with {logs}."


def _more_memory(pod: PodState, container: ContainerState, subject: Subject) -> str:
    if subject.serves:
        return f"Raise {subject.key('memory')}."
    where = f" in `{subject.values_key}`" * bool(subject.values_key)
    if container.memory_limit:
        return f"Raise the container's memory limit{where}."
    return f"It has no limit, so {pod.node} itself ran out. Raise its memory request{where}, or free memory there."


def _failed_probe(
    pod: PodState, container: ContainerState, ended: Exit, events: Sequence[Event]
) -> str | None:
    """The kubelet says so in an event. But it drops a busy pod's events, so the length of the run counts too."""
    for event in reversed(events):
        if event.reason == "Killing" and (
            found := re.search("failed (startup|liveness) probe", event.message)
        ):
            return found[1]
    if ended.code not in _STOPPED_BY_KUBELET:
        return None
    if container.startup_seconds and ended.started and ended.finished:
        overrun = ended.finished - ended.started - container.startup_seconds
        slack = min(_SLACK_SECONDS, container.startup_seconds / 2)
        if -slack <= overrun <= pod.grace_seconds + slack:
            return "startup"
    elif any(event.message.startswith("Startup probe failed") for event in events):
        return "startup"
    return "liveness" if any(event.message.startswith("Liveness probe failed") for event in events) else None


def _telling_line(
    message: str, pod: PodState, container: ContainerState, subject: Subject
) -> tuple[str, str]:
    """The line of a log that gives a known cause, and its fix. Otherwise the last line, and no fix."""
    lines = message.strip().splitlines() or [""]
    for pattern, fix in _KNOWN if subject.model else ():
        if line := next((line for line in reversed(lines) if re.search(pattern, line)), None):
            words = fix.replace("{model}", _OF_AN_ADAPTER) if container.name.startswith("adapter-") else fix
            return line, re.sub(
                r"{(\w+)}", lambda m: pod.node if m[1] == "node" else subject.key(m[1]), words
            )
    return lines[-1], ""
