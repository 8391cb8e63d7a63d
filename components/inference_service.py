"""A model as a KServe InferenceService: one Deployment of vLLM."""

import pulumi

from node_topology.kube.kinds import HTTP_ROUTE
from node_topology.names import PREDICTOR_NAMESPACE, Json
from node_topology.serving import model_pods
from node_topology.serving.model_pods import STOP_FIRST, Pods

from .gateway import Gateway
from .gateway_policies import ENVOY_API, duration
from .model import ModelArgs, ModelComponent

# What a model's own host serves. vLLM's other paths, such as /metrics, stay inside the cluster.
_INFERENCE_PATHS = (
    *("/v1", "/v2", "/rerank", "/score", "/classify", "/pooling"),
    *("/tokenize", "/detokenize", "/invocations", "/health"),
)


def spec(args: ModelArgs, pods: Pods) -> Json:
    model = args.model
    predictor = {**pods.spec, "minReplicas": model.replicas, "maxReplicas": model.replicas}
    predictor |= model_pods.metadata(model)
    if scale := model.autoscale:
        predictor["maxReplicas"] = scale.max_replicas
        predictor |= (
            {} if model.scales_on_requests else {"scaleMetric": "cpu", "scaleTarget": scale.cpu_percent}
        )
    if args.stop_first:
        predictor["deploymentStrategy"] = STOP_FIRST
    return {"predictor": predictor}


def host_route_spec(args: ModelArgs, gateway: Gateway, wildcard: str) -> Json:
    """The two hosts that KServe would give the model, under `wildcard`."""
    name = args.model.name
    rule = {
        "matches": [{"path": {"type": "PathPrefix", "value": path}} for path in _INFERENCE_PATHS],
        "backendRefs": [{"name": f"{name}-predictor", "port": 80}],
        "timeouts": {"request": duration(gateway.settings.request_timeout)},
    }
    # Envoy asks for a token only on a route. A request that matches none would reach the routers without one.
    reference = {"group": ENVOY_API, "kind": "HTTPRouteFilter", "name": f"{name}.not-found"}
    others = {
        "matches": [{"path": {"type": "PathPrefix", "value": "/"}}],
        "filters": [{"type": "ExtensionRef", "extensionRef": reference}],
    }
    hosts = [wildcard.replace("*", f"{one}-{PREDICTOR_NAMESPACE}") for one in (name, f"{name}-predictor")]
    return {"parentRefs": [gateway.reference], "hostnames": hosts, "rules": [rule, others]}


class InferenceService(ModelComponent):
    """Serves one model, and finishes once it is ready. Without `kserve`, the cluster must have KServe.

    smol = Model(name="smol", kind="InferenceService", model="HuggingFaceTB/SmolLM2-360M-Instruct")
    predictor = InferenceService("smol", ModelArgs(policy=policy, model=smol, kserve=kserve))
    """

    def __init__(self, name: str, args: ModelArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("InferenceService", name, args, opts)
        full_name = f"{self.namespace}/{args.model.name}"
        renamed = args.model.is_renamed  # the new name answers before any pod changes
        server = self._object(
            "server",
            "serving.kserve.io/v1beta1:InferenceService",
            full_name,
            {"spec": spec(args, self._pods[0])},
            annotations={**self._annotations, "serving.kserve.io/deploymentMode": "Standard"},
            labels={"networking.kserve.io/visibility": "cluster-local"},  # KServe's routes pass every path
            after=[*self._needs, self._routes(self._needs) if renamed else None],
        )
        if not renamed:
            self._routes([server])
        gateway = args.gateway
        if gateway and gateway.settings.model_hosts and args.kserve and args.kserve.ours:
            for wildcard in [host for host in gateway.hosts if host.startswith("*.")][:1]:
                not_found = self._object(
                    "not-found",
                    f"{ENVOY_API}/v1alpha1:HTTPRouteFilter",
                    f"{full_name}.not-found",
                    {"spec": {"directResponse": {"statusCode": 404}}},
                    after=[gateway.ready],
                )
                kind, body = HTTP_ROUTE.qualified, {"spec": host_route_spec(args, gateway, wildcard)}
                self._object("host-route", kind, f"{full_name}.by-host", body, after=[server, not_found])
        self._scaled_object(server)
        self._finish(server)
