"""The two ends of an install. They tie the stack to one cluster and stand between `destroy` and the data."""

from dataclasses import replace

import pulumi

from node_topology.drift import watched
from node_topology.kube.cluster import Target
from node_topology.kube.objects import pruned
from node_topology.names import Json
from node_topology.plan import Plan
from node_topology.records import inventory

from .providers import BEGIN, FINISH, TO_DO, Checkpoint, to_do
from .support import connection, stack_state
from .support.base import After, Component, waiting_for
from .support.tracking import Tracker


class Installation(Component):
    begun: pulumi.CustomResource
    """The cluster is the stack's own, and the namespaces exist."""

    def __init__(self, name: str, plan: Plan, target: Target) -> None:
        super().__init__("Installation", name, None)
        self._plan = plan
        self._protect = plan.settings.postgresql.protect and plan.settings.keycloak.install
        cluster = {"cluster_id": plan.cluster_id, "stack": plan.stack, **connection.inputs(target)}
        if "/" in (full_name := stack_state.full_name()):
            cluster["full_stack"] = full_name
        self.tracker = Tracker(plan.repairs, plan.namespaces, cluster)
        # An `apply` runs only once the program has registered everything else, and so sees all of it.
        hidden: pulumi.Output[bool] = pulumi.Output.secret(True)
        self._inputs = {
            **cluster,
            "services": plan.services,
            "config": hidden.apply(lambda _: self._digest()),
            "work": hidden.apply(lambda _: self._work()),
        }
        inputs = {
            **self._inputs,
            "namespaces": plan.namespaces,
            "installed_before": plan.installed_before,
            TO_DO: hidden.apply(lambda _: self._to_do()),
        }
        options = waiting_for((), parent=self, protect=self._protect)
        self.begun = self.tracker.begun = Checkpoint(BEGIN, f"{name}-begin", inputs, options)
        self.register_outputs({})

    def cleanup(self, role: str, after: After) -> pulumi.Resource:
        return self.tracker.cleanup(f"{self._prefix}-{role}", waiting_for([self.begun, *after], parent=self))

    def finish(self, after: After) -> pulumi.CustomResource:
        """Pulumi checks `protect` step by step. This resource depends on all others, so it is the first step.

        Its name is all that Pulumi's refusal shows of it.
        """
        begun = [inventory.NAME] if self._to_do() else []
        last = pruned({"finish": self._plan.unfinished, "delete": self._plan.clear_last, "write": begun})
        inputs = {
            **self._inputs,
            "fingerprint": self._plan.fingerprint,
            "revisions": self.tracker.releases,
            TO_DO: to_do(last),
        }
        options = waiting_for([self.begun, *after], parent=self, protect=self._protect)
        return Checkpoint(FINISH, "to-destroy-set-postgresql.protect-false-then-up", inputs, options)

    def _digest(self) -> str:
        return watched.digest(
            [self._plan.namespaces, self.tracker.inputs, [one.asked for one in self.tracker.objects]]
        )

    def _work(self) -> str:
        tracker = self.tracker
        work = replace(
            self._plan.work,
            objects=tracker.objects,
            releases=list(tracker.releases),
            marks=tracker.repairs.marks,
        )
        return work.text()

    def _to_do(self) -> Json:
        plan, known = self._plan, self._plan.repairs.inventory
        return pruned(
            {
                "create": plan.missing,
                "delete": plan.clear,
                "repair": sorted({*plan.repairs.due, *plan.work.helm.afresh}),
                "write": [inventory.NAME] * (known.unfinished or not known.items),
            }
        )
