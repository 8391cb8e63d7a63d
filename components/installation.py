"""The two ends of an install. They tie the stack to one cluster and stand between `destroy` and the data."""

import pulumi

from node_topology.install.preflight import Plan
from node_topology.kube.cluster import Target
from node_topology.kube.objects import pruned

from . import connection
from .base import After, Component, waiting_for
from .providers import BEGIN, FINISH, TO_DO, Checkpoint


class Installation(Component):
    begun: pulumi.Resource
    """The cluster is the stack's own, and the namespaces exist."""

    def __init__(self, name: str, plan: Plan, target: Target) -> None:
        super().__init__("Installation", name, None)
        self._plan = plan
        self._protect = plan.settings.postgresql.protect and plan.settings.keycloak.install
        self._inputs = {
            "cluster_id": plan.cluster_id,
            "stack": plan.stack,
            "services": plan.services,
            **connection.inputs(target),
        }
        inputs = {
            **self._inputs,
            "namespaces": plan.namespaces,
            "installed_before": plan.installed_before,
            TO_DO: pruned({"create": plan.missing, "delete": plan.clear}),
        }
        self.begun = Checkpoint(
            BEGIN, f"{name}-begin", inputs, waiting_for((), parent=self, protect=self._protect)
        )
        self.register_outputs({})

    def finish(self, after: After) -> pulumi.CustomResource:
        """Pulumi checks `protect` step by step. This resource depends on all others, so it is the first step.

        Its name is all that Pulumi's refusal shows of it.
        """
        to_do = pruned({"finish": self._plan.unfinished, "delete": self._plan.clear_last})
        inputs = {**self._inputs, "fingerprint": self._plan.fingerprint, TO_DO: to_do}
        options = waiting_for([self.begun, *after], parent=self, protect=self._protect)
        return Checkpoint(FINISH, "to-destroy-set-postgresql.protect-false-then-up", inputs, options)
