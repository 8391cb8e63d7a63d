"""KServe in Standard mode: an InferenceService's predictor becomes a Deployment, a Service and an HPA."""

from ...kube.kinds import AUTOSCALER, DEPLOYMENT, HTTP_ROUTE, INFERENCE_SERVICE, SERVICE, STORAGE_CONTAINER
from ...kube.objects import annotations_of, dig, holds, labels_of
from ...kube.store import key_of
from ...names import AI_GATEWAY, AI_GATEWAY_NAMESPACE, Json
from .objects import PLACEMENT, condition, deployment, pick, service
from .operator import Operator

CONTROLLER = {"control-plane": "kserve-controller-manager"}
STOP_ANNOTATION = "serving.kserve.io/stop"
_NOT_COPIED = ("kubectl.kubernetes.io/last-applied-configuration",)
_POD_FIELDS = (
    *PLACEMENT,
    *("initContainers", "volumes", "serviceAccountName", "imagePullSecrets", "runtimeClassName"),
    *("terminationGracePeriodSeconds", "securityContext"),
)
DOWNLOAD: Json = {
    "name": "storage-initializer",
    "image": "storage-initializer",
    "resources": {"requests": {"cpu": "100m", "memory": "100Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}},
}
_DEFAULT_ROOM = {"cpu": "1", "memory": "2Gi"}


class InferenceServices(Operator):
    kind = INFERENCE_SERVICE
    owns = (DEPLOYMENT, SERVICE, AUTOSCALER, HTTP_ROUTE)
    reads = (STORAGE_CONTAINER,)
    controller = CONTROLLER
    finalizer = "inferenceservice.finalizers"

    def reconcile(self, item: Json) -> None:
        if stopped(item):
            for kind in self.owns:
                self.prune(item, kind)
            self.set_status(item, {"conditions": conditions(item, PredictorReady=False)})
            return
        namespace, model = key_of(item)
        name, predictor = f"{model}-predictor", item["spec"]["predictor"]
        least = max(predictor.get("minReplicas", 1), 1)
        most = max(predictor.get("maxReplicas", 0), least)
        running = dig(self.stores[DEPLOYMENT].get(namespace, name), "spec", "replicas") or least
        scaled_by_others = annotations_of(item).get("serving.kserve.io/autoscalerClass") == "external"
        selector = {"app": f"isvc.{name}"}
        configured = dig(self.stores[STORAGE_CONTAINER].get("", "default"), "spec", "container")
        wanted = deployment(
            name,
            selector,
            _template(item, selector, {**DOWNLOAD, **pick(configured, "resources")}),
            replicas=running if scaled_by_others else min(max(running, least), most),
            strategy=predictor.get("deploymentStrategy"),
        )
        workload = self.ensure(DEPLOYMENT, wanted, item)
        self.ensure(SERVICE, service(name, selector, 80, 8080), item)
        target = {"apiVersion": DEPLOYMENT.api_version, "kind": DEPLOYMENT.name, "name": name}
        scaling = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most}
        if scaled_by_others:
            self.prune(item, AUTOSCALER)
        else:
            self.ensure(AUTOSCALER, {"metadata": {"name": name}, "spec": scaling}, item)
        ready = holds(workload, "Available") and bool(dig(workload, "status", "availableReplicas"))
        # KServe leaves these routes in place when a model later becomes cluster-local.
        if ready and labels_of(item).get("networking.kserve.io/visibility") != "cluster-local":
            for route in (model, name):
                self.ensure(HTTP_ROUTE, _route(route, namespace, name), item)
        status = {
            # The Deployment's generation and not the object's own, as in KServe.
            "observedGeneration": dig(workload, "status", "observedGeneration") or 0,
            "conditions": conditions(item, PredictorReady=ready, IngressReady=ready),
        }
        self.set_status(item, status)


def _route(name: str, namespace: str, backend: str) -> Json:
    rule = {
        "matches": [{"path": {"type": "RegularExpression", "value": "^/.*$"}}],
        "backendRefs": [{"name": backend, "port": 80}],
    }
    spec = {
        "parentRefs": [{"name": AI_GATEWAY, "namespace": AI_GATEWAY_NAMESPACE}],
        "hostnames": [f"{name}-{namespace}.example.com"],
        "rules": [rule],
    }
    return {"metadata": {"name": name}, "spec": spec}


def stopped(item: Json) -> bool:
    return bool(dig(item, "metadata", "annotations", STOP_ANNOTATION) == "true")


def storage(uri: str, download: Json = DOWNLOAD) -> Json:
    """What a model's address adds to a pod: the claim, which can tie it to a node, or a download."""
    if uri.startswith("pvc://"):
        claim = {"claimName": uri.split("/")[2]}
        return {"volumes": [{"name": "kserve-pvc-source", "persistentVolumeClaim": claim}]}
    return {"initContainers": [download]} if uri else {}


def conditions(item: Json, **parts: bool) -> list[Json]:
    """The parts and Ready, which is all of them. KServe's conditions have no generation."""
    every = {**parts, "Ready": all(parts.values())}
    kept = ("type", "status", "reason", "lastTransitionTime")
    return [pick(condition(item, name, true), *kept) for name, true in every.items()]


def _template(item: Json, selector: Json, download: Json) -> Json:
    metadata, predictor = item["metadata"], item["spec"]["predictor"]
    labels = {
        **metadata.get("labels", {}),
        **predictor.get("labels", {}),
        **selector,
        "serving.kserve.io/inferenceservice": metadata["name"],
        "component": "predictor",
    }
    annotations = {**metadata.get("annotations", {}), **predictor.get("annotations", {})}
    model = predictor.get("model") or {}
    runtime = {
        "name": "kserve-container",
        "image": "runtime",
        **pick(model, "image", "args", "env", "resources"),
    }
    first, *others = predictor.get("containers") or [runtime]
    # KServe fills in each missing request and limit, even a limit that is then below its request.
    given = first.get("resources") or {}
    room = {key: {**_DEFAULT_ROOM, **given.get(key, {})} for key in ("requests", "limits")}
    spec = {**pick(predictor, *_POD_FIELDS), "containers": [{**first, "resources": room}, *others]}
    env = {variable["name"]: variable.get("value") for variable in first.get("env") or ()}
    for key, added in storage(model.get("storageUri") or env.get("STORAGE_URI") or "", download).items():
        spec[key] = [*spec.get(key, ()), *added]
    copied = {key: value for key, value in annotations.items() if key not in _NOT_COPIED}
    return {"metadata": {"labels": labels, "annotations": copied}, "spec": spec}
