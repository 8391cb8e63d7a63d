"""KServe's LLM controller: each pod spec of an LLMInferenceService becomes a workload of its own."""

from collections.abc import Iterator

from ...names import Json
from .kinds import DEPLOYMENT, INFERENCE_POOL, LEADER_WORKER_SET, LLM_SERVICE, SERVICE, Kind
from .kserve import conditions, stopped
from .objects import deployment, dig, rolled_out, service
from .operator import Operator

CONTROLLER = {"control-plane": "llmisvc-controller-manager"}
_PART = "app.kubernetes.io/component"
_WORKLOAD = {"kserve.io/component": "workload"}

# What the presets put under the user's containers of the same name.
_SERVER = ({"name": "main", "image": "model-server"},)
_ROUTER = (
    {
        "name": "main",
        "image": "endpoint-picker",
        "resources": {"requests": {"cpu": "256m", "memory": "500Mi"}},
    },
    {"name": "tokenizer", "image": "tokenizer", "resources": {"requests": {"cpu": "1", "memory": "2Gi"}}},
)


class LLMServices(Operator):
    kind = LLM_SERVICE
    owns = (DEPLOYMENT, LEADER_WORKER_SET, SERVICE, INFERENCE_POOL)
    controller = CONTROLLER
    finalizer = "serving.kserve.io/llmisvc-finalizer"

    def reconcile(self, item: Json) -> None:
        running = not stopped(item)
        groups = [list(_workloads(item)), list(_router(item))] if running else [[], []]
        for kind in self.owns:
            kept = [child["metadata"]["name"] for group in groups for its, child in group if its == kind]
            self.prune(item, kind, kept)
        served, routed = (
            [_ready(self.ensure(kind, child, item)) for kind, child in group] for group in groups
        )
        # A pool is ready only for the Gateways that a route leads to.
        router = item["spec"].get("router") or {}
        routed.append("scheduler" not in router or "route" in router)
        status = {
            "observedGeneration": item["metadata"]["generation"],
            "conditions": conditions(item, WorkloadsReady=running and all(served), RouterReady=all(routed)),
        }
        self.set_status(item, status)


def _ready(child: Json) -> bool:
    if child["kind"] == LEADER_WORKER_SET.name:
        generation = child["metadata"]["generation"]
        return any(
            (each["type"], each["status"]) == ("Available", "True")
            and each.get("observedGeneration", generation) == generation
            for each in dig(child, "status", "conditions") or ()
        )
    return child["kind"] != DEPLOYMENT.name or rolled_out(child)


def _workloads(item: Json) -> Iterator[tuple[Kind, Json]]:
    name = item["metadata"]["name"]
    yield _workload(item, item["spec"], "")
    if (prefill := item["spec"].get("prefill")) is not None:
        yield _workload(item, prefill, "-prefill")
    yield SERVICE, service(f"{name}-kserve-workload-svc", {**_labels(item), **_WORKLOAD}, 8000)


def _workload(item: Json, spec: Json, suffix: str) -> tuple[Kind, Json]:
    name = f"{item['metadata']['name']}-kserve"

    def template(key: str, role: str) -> Json:
        labels = {**_labels(item), _PART: f"llminferenceservice-workload{role}{suffix}"}
        return _template(spec.get(key), {**labels, **({} if role == "-worker" else _WORKLOAD)}, _SERVER)

    if spec.get("worker") is None:
        pods = template("template", "")
        return DEPLOYMENT, deployment(
            name + suffix, pods["metadata"]["labels"], pods, replicas=spec.get("replicas")
        )
    parallelism = spec.get("parallelism") or {}
    size = parallelism.get("pipeline") or parallelism.get("data", 1) // parallelism.get("dataLocal", 1)
    group = {
        "size": max(size, 1),
        "leaderTemplate": template("template", "-leader"),
        "workerTemplate": template("worker", "-worker"),
    }
    counted = {"replicas": spec["replicas"]} if "replicas" in spec else {}
    return LEADER_WORKER_SET, {
        "metadata": {"name": f"{name}-mn{suffix}", "labels": _labels(item)},
        "spec": {"leaderWorkerTemplate": group, **counted},
    }


def _router(item: Json) -> Iterator[tuple[Kind, Json]]:
    name, scheduler = item["metadata"]["name"], dig(item, "spec", "router", "scheduler")
    if scheduler is None:
        return
    labels = {**_labels(item), _PART: "llminferenceservice-router-scheduler"}
    pods = _template(scheduler.get("template"), labels, _ROUTER)
    how = {"replicas": scheduler.get("replicas"), "strategy": {"type": "Recreate"}}
    yield DEPLOYMENT, deployment(f"{name}-kserve-router-scheduler", labels, pods, **how)
    yield SERVICE, service(f"{name}-epp-service", labels, 9002)
    pool = {
        "selector": {"matchLabels": {**_labels(item), **_WORKLOAD}},
        "targetPorts": [{"number": 8000}],
        "endpointPickerRef": {"name": f"{name}-epp-service", "port": {"number": 9002}},
    }
    yield INFERENCE_POOL, {"metadata": {"name": f"{name}-inference-pool"}, "spec": pool}


def _labels(item: Json) -> Json:
    return {
        "app.kubernetes.io/name": item["metadata"]["name"],
        "app.kubernetes.io/part-of": "llminferenceservice",
    }


def _template(given: Json | None, labels: Json, preset: tuple[Json, ...]) -> Json:
    containers = {container["name"]: container for container in preset}
    for container in dig(given, "containers") or ():
        containers[container["name"]] = _merged(containers.get(container["name"], {}), container)
    return {
        "metadata": {"labels": labels},
        "spec": {**(given or {}), "containers": list(containers.values())},
    }


def _merged(under: Json, over: Json) -> Json:
    both = {key for key in under.keys() & over.keys() if isinstance(under[key], dict)}
    return {**under, **over, **{key: _merged(under[key], over[key]) for key in both}}
