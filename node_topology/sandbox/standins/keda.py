"""KEDA: a ScaledObject becomes a HorizontalPodAutoscaler. No metric is served, so it only keeps the bounds."""

from ...kube.kinds import AUTOSCALER, Kind
from ...names import Json
from .objects import condition, pick
from .operator import Operator

SCALED_OBJECT = Kind("keda.sh/v1alpha1", "ScaledObject", "scaledobjects")
_CONTROLLER = {"app": "keda-operator"}


class ScaledObjects(Operator):
    kind = SCALED_OBJECT
    owns = (AUTOSCALER,)
    controller = _CONTROLLER
    finalizer = "finalizer.keda.sh"

    def reconcile(self, item: Json) -> None:
        wanted = item["spec"]
        spec = {
            **pick(wanted, "scaleTargetRef"),
            "minReplicas": wanted["minReplicaCount"],
            "maxReplicas": wanted["maxReplicaCount"],
        }
        self.ensure(
            AUTOSCALER, {"metadata": {"name": f"keda-hpa-{item['metadata']['name']}"}, "spec": spec}, item
        )
        self.set_status(item, {"conditions": [condition(item, "Ready", True)]})
