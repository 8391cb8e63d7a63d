"""KServe's LLM controller: each pod spec of an LLMInferenceService becomes a workload of its own."""

from collections.abc import Iterator

from ...kube.kinds import AI_ROUTE, DEPLOYMENT, INFERENCE_POOL, LEADER_WORKER_SET, LLM_SERVICE, SERVICE, Kind
from ...kube.objects import dig, holds
from ...names import Json
from .kserve import DOWNLOAD, conditions, stopped, storage
from .objects import deployment, pick, service
from .operator import Operator

CONTROLLER = {"control-plane": "llmisvc-controller-manager"}
_PART = "app.kubernetes.io/component"
_WORKLOAD = {"kserve.io/component": "workload"}

# What the presets put under the user's containers of the same name.
_SERVER = {
    "name": "main",
    "image": "model-server",
    "readinessProbe": {"httpGet": {"path": "/health", "port": 8000}},
}
_SIDECAR = {"name": "llm-d-routing-sidecar", "image": "routing-sidecar", "restartPolicy": "Always"}
_ROUTER = {
    "name": "main",
    "image": "endpoint-picker",
    "resources": {"requests": {"cpu": "1", "memory": "2Gi"}, "limits": {"cpu": "6", "memory": "16Gi"}},
}


class LLMServices(Operator):
    kind = LLM_SERVICE
    owns = (DEPLOYMENT, LEADER_WORKER_SET, SERVICE, INFERENCE_POOL)
    reads = (AI_ROUTE,)
    controller = CONTROLLER
    finalizer = "serving.kserve.io/llmisvc-finalizer"

    def start(self) -> None:
        self._templates: dict[tuple[str, str], Json] = {}
        super().start()

    def reconcile(self, item: Json) -> None:
        running = not stopped(item)
        groups = [list(_workloads(item)), list(_router(item))] if running else [[], []]
        for kind in self.owns:
            kept = [child["metadata"]["name"] for group in groups for its, child in group if its == kind]
            self.prune(item, kind, kept)
        for kind, child in groups[0]:
            if kind == DEPLOYMENT:
                self._keep_strategy(item, child)
                self._keep_replicas(item, child)
        served, routed = (
            [_ready(self.ensure(kind, child, item)) for kind, child in group] for group in groups
        )
        routed.append(self._pool_accepted(item))
        status = {
            "observedGeneration": item["metadata"]["generation"],
            "conditions": conditions(item, WorkloadsReady=running and all(served), RouterReady=all(routed)),
        }
        self.set_status(item, status)

    def _keep_strategy(self, item: Json, wanted: Json) -> None:
        """KServe leaves a strategy that somebody else set, until the pods change. Then it writes the default."""
        key = item["metadata"]["namespace"], wanted["metadata"]["name"]
        live = self.stores[DEPLOYMENT].get(*key)
        if live and self._templates.setdefault(key, wanted["spec"]["template"]) != wanted["spec"]["template"]:
            self.cluster.patch(DEPLOYMENT.path(*key), {"spec": {"strategy": None}})
        self._templates[key] = wanted["spec"]["template"]

    def _keep_replicas(self, item: Json, wanted: Json) -> None:
        """Where the model gives no number, KServe keeps the Deployment's."""
        live = self.stores[DEPLOYMENT].get(item["metadata"]["namespace"], wanted["metadata"]["name"])
        if live and wanted["spec"].get("replicas") is None:
            wanted["spec"]["replicas"] = live["spec"]["replicas"]

    def _pool_accepted(self, item: Json) -> bool:
        """A Gateway accepts a pool that a route names. KServe looks only if the model has a route itself."""
        router = item["spec"].get("router") or {}
        if "scheduler" not in router or "route" not in router:
            return "scheduler" not in router
        own = dig(router, "route", "http", "spec", "rules")
        routes = self.stores[AI_ROUTE].all(item["metadata"]["namespace"])
        rules = [*(own or ()), *(rule for route in routes for rule in route["spec"].get("rules") or ())]
        named = {backend["name"] for rule in rules for backend in rule.get("backendRefs") or ()}
        return not own or f"{item['metadata']['name']}-inference-pool" in named  # the preset's route does


def _ready(child: Json) -> bool:
    """Available is all that KServe asks, so a model stays Ready while its new pod is stuck Pending."""
    return child["kind"] not in (DEPLOYMENT.name, LEADER_WORKER_SET.name) or holds(child, "Available")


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
        stage = "prefill" if suffix else "both" if item["spec"].get("prefill") is None else "decode"
        labels |= {} if role == "-worker" else {**_WORKLOAD, "llm-d.ai/role": stage}
        sidecars = [_SIDECAR] * (stage == "decode" and role != "-worker")
        made = _template(item, spec.get(key), labels | spec.get("labels", {}), _SERVER, *sidecars)
        made["metadata"] |= pick(spec, "annotations")
        return made

    if spec.get("worker") is None:
        pods = template("template", "")
        selector = pods["metadata"]["labels"]  # as in KServe, with `labels`, which therefore cannot change
        return DEPLOYMENT, deployment(name + suffix, selector, pods, replicas=spec.get("replicas"))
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
    pods = _template(item, scheduler.get("template"), labels, _ROUTER)
    # KServe drops the preset's tokenizer, which the default scheduler does not use, but not its download.
    pods["spec"]["containers"] = [each for each in pods["spec"]["containers"] if each["name"] != "tokenizer"]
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


def _template(item: Json, given: Json | None, labels: Json, main: Json, *sidecars: Json) -> Json:
    spec = dict(given or {})
    attached = dig(item, "spec", "storageInitializer", "enabled") is not False
    source = storage((attached and dig(item, "spec", "model", "uri")) or "")
    downloads = source.get("initContainers", [])
    starters = _laid_over([*sidecars, *downloads], spec.get("initContainers"))
    unused = DOWNLOAD["name"] if attached and not downloads else None
    spec["initContainers"] = [each for each in starters if each["name"] != unused]
    spec["containers"] = _laid_over([main], spec.get("containers"))
    spec["volumes"] = [*spec.get("volumes", ()), *source.get("volumes", ())]
    return {"metadata": {"labels": labels}, "spec": pick(spec, *spec)}


def _laid_over(preset: list[Json], given: list[Json] | None) -> list[Json]:
    containers = {container["name"]: container for container in preset}
    for container in given or ():
        containers[container["name"]] = _merged(containers.get(container["name"], {}), container)
    return list(containers.values())


def _merged(under: Json, over: Json) -> Json:
    both = {key for key in under.keys() & over.keys() if isinstance(under[key], dict)}
    return {**under, **over, **{key: _merged(under[key], over[key]) for key in both}}
