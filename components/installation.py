"""The two ends of an install. They tie the stack to one cluster and stand between `destroy` and the data."""

import asyncio
from dataclasses import replace

import pulumi

from node_topology.kube.cluster import Target
from node_topology.kube.objects import digest, pruned
from node_topology.plan import Plan
from node_topology.records import inventory
from node_topology.serving.model_pods import STOPPED_ANNOTATIONS

from .providers import BEGIN, FINISH, TO_DO, Checkpoint, to_do
from .support import connection
from .support.base import After, Component, waiting_for
from .support.tracking import Tracker

GUARD = "destroy-guard-see-postgresql.protect"
"""The last checkpoint. Its name is all that Pulumi's refusal of a `destroy` shows of it."""
_GUARD_BEFORE = "to-destroy-set-postgresql.protect-false-then-up"


class Installation(Component):
    begun: pulumi.CustomResource
    """The cluster is the stack's own, and the namespaces exist."""
    targeted: pulumi.Output[bool]
    """Whether `--target` skipped the first checkpoint although it had work to do."""

    def __init__(self, name: str, plan: Plan, target: Target) -> None:
        super().__init__("Installation", name, None)
        self._install, self._repairs = plan.install, plan.repairs
        self._protect = plan.settings.postgresql.protect and plan.settings.keycloak.install
        cluster = {
            "cluster_id": plan.install.cluster_id,
            "stack": plan.install.stack,
            **connection.inputs(target),
        }
        if "/" in (full_name := connection.stack_name()):
            cluster["full_stack"] = full_name
        self.tracker = Tracker(plan.repairs, plan.install.namespaces, cluster)
        self._inputs = {**cluster, "services": plan.install.services}
        # These depend on all that the program registers, so `begin` supplies them.
        self._later: dict[str, asyncio.Future[object]] = {
            key: asyncio.get_event_loop().create_future() for key in ("config", "objects", "work", TO_DO)
        }
        inputs = {**self._inputs, **self._later, "namespaces": plan.install.namespaces, "run": None}
        options = waiting_for((), parent=self, protect=self._protect)
        self.begun = Checkpoint(BEGIN, f"{name}-begin", inputs, options)
        self.tracker.run = vars(self.begun)["run"]
        self.register_outputs({})

    def cleanup(self, role: str, after: After) -> pulumi.Resource:
        return self.tracker.cleanup(f"{self._prefix}-{role}", waiting_for([self.begun, *after], parent=self))

    def begin(self) -> None:
        """Call it once the config's resources are registered. Until then the first checkpoint holds them all back."""
        repairs, tracker, known = self._repairs, self.tracker, self._repairs.inventory
        stop = {"metadata": {"annotations": STOPPED_ANNOTATIONS}}
        changes = replace(
            repairs.first,
            patch=[*repairs.first.patch, *((one, stop, "stops its pods") for one in repairs.in_the_way)],
            delete=[*repairs.leftovers(tracker.objects), *repairs.first.delete],
        )
        for sentence in changes.sentences():
            pulumi.log.warn(sentence, self)
        work = {
            "changes": changes.text(),
            "creates": [item.as_json() for item in tracker.objects if not repairs.state.holds(item)],
            "last_run": repairs.state.run,
            "adopting": repairs.adopting,
        }
        listed = 0 < known.finished_run <= repairs.state.run and not known.unfinished
        first = {
            "create": self._install.missing,
            "make": list(changes.sentences()),
            "repair": sorted(repairs.due),
        }
        first = pruned({**first, "write": [] if listed else [inventory.NAME]})
        config = digest([self._install.namespaces, tracker.inputs])
        inputs = {
            "config": pulumi.Output.secret(config),
            "objects": sorted(item.title for item in tracker.objects),
            "work": pulumi.Output.secret(work),
            TO_DO: to_do(first),
        }
        for key, value in inputs.items():
            self._later[key].set_result(value)
        self.targeted = pulumi.Output.unsecret(
            pulumi.Output.all(vars(self.begun)["config"], tracker.run).apply(
                lambda done: done[0] != config or bool(first and (done[1] or 0) == repairs.state.run)
            )
        )

    def abandon(self, error: Exception) -> None:
        """For a program that fails before `begin`, since Pulumi would wait for those inputs for ever."""
        for value in self._later.values():
            if not value.done():
                value.set_exception(error)

    def finish(self, after: After) -> pulumi.CustomResource:
        """Pulumi checks `protect` step by step. This resource depends on all others, so it is the first step."""
        install, repairs, tracker = self._install, self._repairs, self.tracker
        for sentence in repairs.last.sentences():
            pulumi.log.warn(sentence, self)
        if install.back_up:
            pulumi.log.info("`pulumi up` takes a backup of the database, which has no recent one.", self)
        dropped = {*repairs.inventory.releases, *repairs.inventory.leaving}.difference(tracker.releases)
        stored = repairs.state.releases
        leaving = sorted(one for one in dropped if one in stored and not stored[one].get("retainOnDelete"))
        last = {
            "finish": install.unfinished,
            "make": list(repairs.last.sentences()),
            "back up": install.back_up,
        }
        inputs = {
            **self._inputs,
            "fingerprint": install.fingerprint,
            "run": tracker.run,
            "revisions": tracker.releases,
            "applied": pulumi.Output.secret(tracker.applied),
            "work": pulumi.Output.secret({"changes": repairs.last.text(), "targeted": self.targeted}),
            TO_DO: to_do({key: value for key, value in {**last, "leave": leaving}.items() if value}),
        }
        aliases = [pulumi.Alias(name=_GUARD_BEFORE)]
        options = waiting_for([self.begun, *after], parent=self, protect=self._protect, aliases=aliases)
        return Checkpoint(FINISH, GUARD, inputs, options)
