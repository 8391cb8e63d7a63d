"""Binds vLLM's threads to the CPUs that the kubelet gave a pod with `exclusive_cpus`.

vLLM's own `auto` gives worker N the Nth socket of the machine, on which the pod may have no CPU at all. Where the
kubelet pins nothing, it takes a whole socket. So a script looks at the pod's CPUs first, and then runs the server.
"""

from typing import Final

from ..kube import quantity
from ..names import Json
from ..settings import Model
from .containers import literal

VARIABLE: Final = "VLLM_CPU_OMP_THREADS_BIND"

# One thread a core. With as many sockets as workers each has its own, and otherwise they share the cores evenly.
# vLLM's other processes use the cores' second threads, or else one core of each worker that has four or more.
SCRIPT: Final = f"""
import glob, os, sys
asked, workers, *command = sys.argv[1:]
given, workers = sorted(os.sched_getaffinity(0)), int(workers)
def place(cpu):
    folder = "/sys/devices/system/cpu/cpu%d" % cpu
    sockets = [os.path.basename(path) for path in glob.glob(folder + "/node*")]
    return "".join(sockets), open(folder + "/topology/thread_siblings_list").read()
if len(given) == int(asked):
    cores = dict((place(cpu), cpu) for cpu in reversed(given))
    ordered = sorted((socket, cpu) for (socket, _), cpu in cores.items())
    parts = [[cpu for its, cpu in ordered if its == socket] for socket in sorted(dict(ordered))]
    if len(parts) != workers:
        each = len(ordered) // workers
        parts = [[cpu for _, cpu in ordered[n * each : (n + 1) * each]] for n in range(workers)]
    if len(cores) == len(given):
        parts = [part[:-1] if len(part) > 3 else part for part in parts]
    if all(parts):
        os.environ["{VARIABLE}"] = "|".join(",".join(map(str, part)) for part in parts)
print("{VARIABLE}=" + os.environ["{VARIABLE}"], "on", len(given), "CPUs", flush=True)
os.execvp(command[0], command)
"""


def can_bind(model: Model) -> bool:
    """Prefill needs the command of KServe's preset."""
    return model.exclusive_cpus and not (model.gpus or model.prefill or VARIABLE in model.env)


def binds(model: Model) -> bool:
    return can_bind(model) and model.bind_threads is not False


def bound(container: Json, model: Model) -> Json:
    """The container, with the script ahead of its command."""
    counts = [str(quantity.parse(model.cpu) // 1000), str(model.tensor_size)]
    return container | {"command": ["python3", "-c", literal(SCRIPT), *counts, *container["command"]]}


def is_bound(container: Json) -> bool:
    return any(VARIABLE in part for part in container.get("command", ()))
