"""The command of an LLMInferenceService that KServe's preset cannot start: one with workers, or with bound threads.

The preset gives the leader a start rank. From that, vLLM 0.32 concludes that every pod has an API server of its
own, and it then refuses the preset's headless workers.
"""

import shlex

from ..names import Json
from ..settings import Model
from . import binding, download
from .containers import literal

_OWN_ADDRESS = "NODE_TOPOLOGY_POD_IP"


def has_own_command(model: Model) -> bool:
    """The preset's command is kept for the preset's own image, and for prefill."""
    with_workers = model.workers and not model.prefill and (model.image or not model.gpus)
    return bool(with_workers or (model.is_llm and binding.binds(model)))


def with_command(container: Json, model: Model, drain_seconds: int, *, leader: bool) -> Json:
    """The container's arguments stay quoted for `eval`, as the presets have them."""
    group = [
        f"--data-parallel-size={model.workers + 1}",
        "--data-parallel-size-local=1",
        "--data-parallel-rpc-port=5555",
    ]
    flags = [
        f"--served-model-name={model.public_name}",
        f"--port={model.port}",
        f"--tensor-parallel-size={model.tensor_size}",
        *(group if model.workers else ()),
        *([] if model.image else [f"--shutdown-timeout={drain_seconds}"]),  # another image may be older
    ]
    if not model.workers:
        role = "--disable-uvicorn-access-log"  # or every probe would be logged
    elif leader:  # it binds this address, so a name will not do
        role = f"--api-server-count=1 --data-parallel-address=${_OWN_ADDRESS}"
    else:  # LeaderWorkerSet sets both variables
        role = "--headless --data-parallel-address=$LWS_LEADER_ADDRESS --data-parallel-start-rank=$LWS_WORKER_INDEX"
    script = f'eval "exec vllm serve {download.FOLDER} {role} $*"'
    address = {"name": _OWN_ADDRESS, "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
    return container | {
        "command": ["/bin/bash", "-c", literal(script), "--"],
        "args": [*(literal(shlex.quote(flag)) for flag in flags), *container.get("args", ())],
        "env": [*container["env"], address],
    }
