"""The Prometheus Operator, for the real chart: a Prometheus or an Alertmanager becomes a StatefulSet."""

from ...kube.kinds import ALERTMANAGER, PROMETHEUS, STATEFUL_SET
from ...kube.objects import dig
from ...names import Json
from .objects import PLACEMENT, deployment, pick
from .operator import Operator

_OPERATOR = {"app.kubernetes.io/component": "prometheus-operator"}


class Prometheuses(Operator):
    kind = PROMETHEUS
    owns = (STATEFUL_SET,)
    controller = _OPERATOR

    def reconcile(self, item: Json) -> None:
        app, spec = self.kind.name.lower(), item["spec"]
        labels = {"app.kubernetes.io/name": app, "app.kubernetes.io/instance": item["metadata"]["name"]}
        container: Json = {"name": app, "image": app, **pick(spec, "resources")}
        claims = None
        if claim := dig(spec, "storage", "volumeClaimTemplate"):
            claims = [{**claim, "metadata": {"name": "data"}}]
            container["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
        template = {
            "metadata": {"labels": labels},
            "spec": {**pick(spec, *PLACEMENT), "containers": [container]},
        }
        fields = {
            "replicas": spec.get("replicas"),
            "podManagementPolicy": "Parallel",
            "volumeClaimTemplates": claims,
        }
        self.ensure(
            STATEFUL_SET, deployment(f"{app}-{item['metadata']['name']}", labels, template, **fields), item
        )


class Alertmanagers(Prometheuses):
    kind = ALERTMANAGER
