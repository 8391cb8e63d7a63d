"""A model as a KServe LLMInferenceService: vLLM with a router, and if asked with workers and separate prefill."""

import pulumi

from node_topology.names import LLM_NAMESPACE, Json
from node_topology.serving import download, model_pods
from node_topology.serving.model_pods import Pods
from node_topology.settings.models import Autoscale, Model

from .model import ModelArgs, ModelComponent
from .support.values import at, merged


def spec(args: ModelArgs, pods: list[Pods]) -> Json:
    model, metadata = args.model, model_pods.metadata(args.model)
    layers = [
        {"model": {"uri": model.model, "name": model.public_name}},
        at("replicas", None if model.autoscale else model.replicas),  # set, it would undo the HPA's work
        at("parallelism", model_pods.parallelism(model, model.workers) or None),
        at("storageInitializer.enabled", False if download.is_ours(model) else None),
        *(at(one.path, one.spec) for one in pods),
        metadata,
    ]
    if model.prefill:
        layers.append(at("prefill", {"replicas": model.prefill.replicas, **metadata}))
        layers.append(at("prefill.parallelism", model_pods.parallelism(model, model.prefill.workers) or None))
    if model.has_router and args.gateway:  # a router becomes ready only behind a route
        # Without a reference, KServe uses the gateway of its own config: ours only if KServe is.
        ours = args.kserve and args.kserve.ours
        gateway = (
            {} if ours else {"refs": [{key: args.gateway.reference[key] for key in ("name", "namespace")}]}
        )
        scheduler = {
            "replicas": args.policy.replicas(model_pods.router_workload(model)),
            "template": model_pods.router_spec(model, args.policy, args.images, args.limits),
        }
        layers.append(
            {"router": {"gateway": gateway, "route": _own_route(model.name), "scheduler": scheduler}}
        )
    return merged(*layers)


def _own_route(name: str) -> Json:
    """KServe must have a route. This one lists the model's names, and leaves the pool to the route by name.

    AI Gateway 1.0 sends a request through the router once for every match that names the pool, and KServe's
    preset route has sixteen.
    """
    rewrite = {"path": {"type": "ReplacePrefixMatch", "replacePrefixMatch": "/v1/models"}}
    rule = {
        "matches": [{"path": {"type": "PathPrefix", "value": f"/{LLM_NAMESPACE}/{name}/v1/models"}}],
        "filters": [{"type": "URLRewrite", "urlRewrite": rewrite}],
        "backendRefs": [{"kind": "Service", "name": f"{name}-kserve-workload-svc", "port": 8000}],
    }
    return {"http": {"spec": {"rules": [rule]}}}


def autoscaler_spec(model: Model, scale: Autoscale) -> Json:
    target = {"type": "Utilization", "averageUtilization": scale.cpu_percent}
    return {
        "scaleTargetRef": model_pods.scale_target(model),
        "minReplicas": model.replicas,
        "maxReplicas": scale.max_replicas,
        "metrics": [
            {
                "type": "ContainerResource",
                "containerResource": {"name": "cpu", "container": "main", "target": target},
            }
        ],
    }


class LLMInferenceService(ModelComponent):
    """Serves one model, and finishes once it is ready. It gets a router only if it has a `gateway`.

    qwen = Model(name="qwen", model="Qwen/Qwen2.5-0.5B-Instruct")
    llm = LLMInferenceService("qwen", ModelArgs(policy=policy, model=qwen, kserve=kserve, gateway=gateway))
    """

    def __init__(self, name: str, args: ModelArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("LLMInferenceService", name, args, opts)
        model, body = args.model, spec(args, self._pods)
        full_name = f"{self.namespace}/{model.name}"
        # The route comes first: a pool is accepted, and its model ready, only once a route names it.
        route = self._routes(self._needs, pooled="router" in body)
        # Only the platform knows when the workers have changed, so alone, stopping first means deleting first.
        recreate = args.recreate or (args.stop_first and not self._planned)
        in_turn = {model_pods.STOP_FIRST_ANNOTATION: "true"} if args.stop_first and not recreate else {}
        server = self._object(
            "server",
            "serving.kserve.io/v1alpha2:LLMInferenceService",
            full_name,
            {"spec": body},
            annotations=self._annotations | in_turn,
            after=[*self._needs, route],
            replace_on_changes=["spec"] if recreate else None,
            delete_before_replace=True,
        )
        if "router" in body:
            self._budget(model_pods.router_workload(model), body["router"]["scheduler"]["replicas"])
        if model.autoscale and not model.scales_on_requests:
            scaler = {"spec": autoscaler_spec(model, model.autoscale)}
            self._object(
                "autoscaler", "autoscaling/v2:HorizontalPodAutoscaler", full_name, scaler, after=[server]
            )
        self._scaled_object(server)
        self._finish(server)
