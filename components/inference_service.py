"""A model as a KServe InferenceService: one Deployment of vLLM."""

import pulumi

from node_topology.names import Json
from node_topology.serving.model_pods import Pods

from .model import START_TIMEOUTS, ModelArgs, ModelComponent

# `condition=Ready` can hang here: KServe copies observedGeneration from the Deployment.
_READY = 'jsonpath={.status.conditions[?(@.type=="Ready")].status}=True'


def spec(args: ModelArgs, pods: Pods) -> Json:
    model = args.model
    predictor = {**pods.spec, "minReplicas": model.replicas, "maxReplicas": model.replicas}
    if scale := model.autoscale:
        predictor |= {
            "maxReplicas": scale.max_replicas,
            "scaleMetric": "cpu",
            "scaleTarget": scale.cpu_percent,
        }
    if args.stop_first:
        predictor["deploymentStrategy"] = {
            "type": "RollingUpdate",
            "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1},
        }
    return {"predictor": predictor}


class InferenceService(ModelComponent):
    def __init__(self, name: str, args: ModelArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("InferenceService", name, args, opts)
        # Somebody else's KServe would publish its own route on their gateway, past our token rule.
        private = not (args.kserve and args.kserve.ours and args.gateway)
        server = self._object(
            "server",
            "serving.kserve.io/v1beta1:InferenceService",
            f"{self._home}/{args.model.name}",
            {"spec": spec(args, self._pods[0])},
            wait=_READY,
            annotations={**self._annotations, "serving.kserve.io/deploymentMode": "Standard"},
            labels={"networking.kserve.io/visibility": "cluster-local"} if private else None,
            after=self._needs,
            custom_timeouts=START_TIMEOUTS,
        )
        self._route((f"{args.model.name}-predictor", 80), [server])
        self.register_outputs({})
