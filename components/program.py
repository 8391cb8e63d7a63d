"""The Pulumi program: load, check, wire, export, wait, and report where the pods landed."""

import asyncio
import atexit
import contextvars
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pulumi

from node_topology import drift
from node_topology.drift.fault import Fault
from node_topology.errors import UserError
from node_topology.kube.cluster import Cluster
from node_topology.plan import Plan, make_plan
from node_topology.preflight.facts import Stack
from node_topology.readiness import hooks, speakers, waiting
from node_topology.readiness.scope import Scope
from node_topology.records import installation
from node_topology.records.inventory import Item
from node_topology.records.state import State
from node_topology.settings import Settings

from .outputs import outputs
from .platform import Extension, Platform
from .support import connection, stack_config


def run(extend: Extension | None = None) -> Platform:
    """Install the platform as the stack's config says. No resource is registered until every check has passed."""
    try:
        with ThreadPoolExecutor(1) as pool:
            state = pool.submit(State.read, connection.stack_name())
            settings, target = stack_config.settings(), connection.configured()
            cluster = Cluster(target)
        atexit.register(cluster.close)  # the outputs read through it after this function has returned
        plan = _plan(settings, cluster, state.result())
        plan = replace(plan, settings=stack_config.with_project_charts(plan.settings))
        scope = None if pulumi.runtime.is_dry_run() else Scope(cluster, plan.awaited, plan.repairs.inventory)
    except UserError as error:
        raise pulumi.RunError(str(error)) from None
    for warning in plan.warnings:
        pulumi.log.warn(str(warning))

    platform = Platform(plan, target, extend)
    for name, value in outputs(platform, cluster).items():
        pulumi.export(name, value)
    _name_the_drift(plan, platform.installation.tracker.objects)
    if scope:
        loop, context, applied = asyncio.get_event_loop(), contextvars.copy_context(), threading.Event()

        def say(news: str) -> None:
            loop.call_soon_threadsafe(lambda: pulumi.log.info(news, ephemeral=True), context=context)

        def warn(news: str) -> None:
            loop.call_soon_threadsafe(lambda: pulumi.log.warn(news), context=context)

        for watch, tell in ((waiting.narrate, say), (hooks.watch, warn)):
            threading.Thread(
                target=watch, args=(cluster, plan.install.namespaces, tell, applied), daemon=True
            ).start()
        platform.finished.id.apply(lambda _: applied.set())
        ended = pulumi.Output.all(platform.installation.targeted, platform.finished.id)
        advice: pulumi.Output[str] = ended.apply(
            lambda it: _conclude(plan, cluster, scope, say, targeted=it[0])
        )
        advice.apply(pulumi.log.info)
    return platform


def _plan(settings: Settings, cluster: Cluster, state: State) -> Plan:
    expected = state.checkpoint("begin").get("inputs", {}).get("cluster_id")
    if expected and expected != (found := installation.identity(cluster)):
        raise installation.wrong_cluster(expected, found)
    stack = Stack(pulumi.get_stack(), lambda: state, preview=pulumi.runtime.is_dry_run())
    return make_plan(
        settings, cluster, stack, adopt=os.environ.get(installation.ADOPT_VARIABLE) == stack.name
    )


def _name_the_drift(plan: Plan, registered: Iterable[Item]) -> None:
    dropped = {item.title for item, _ in plan.repairs.state.objects.values()} - {
        one.title for one in registered
    }
    for fault in plan.repairs.faults:
        if _title(fault) not in dropped:
            pulumi.log.warn(f"{_sentence(fault)} `pulumi up` puts it back.")


async def _conclude(
    plan: Plan, cluster: Cluster, scope: Scope, say: Callable[[str], None], *, targeted: bool
) -> str:
    """Wait for the pods, see that nothing has gone meanwhile, and say where they are. Returns what to do next."""
    from node_topology.audit import summarise  # a preview never needs it

    autoscales = not plan.settings.preflight.check_fit or bool(plan.settings.topology.pools)
    mending = bool(plan.repairs.due or plan.repairs.faults)
    waiter = waiting.Waiter(cluster, say, autoscales=autoscales, mending=mending)
    try:
        outcome = await asyncio.to_thread(scope.wait, waiter, targeted=targeted)
        if not targeted:
            announced = await asyncio.to_thread(speakers.wait, cluster, plan.settings)
            outcome.failures += announced.failures
            outcome.warnings += announced.warnings
        faults = await asyncio.to_thread(drift.faults, cluster)
        missing = [fault for fault in faults if fault.fault == "missing" and not targeted]
        if failures := [*map(_sentence, missing), *outcome.failures]:
            advice = (
                "Whatever has left the config is still there. Correct the above, and run `pulumi up` again."
            )
            raise pulumi.RunError("\n".join([*failures, advice]))
        summary, warnings = await asyncio.to_thread(summarise, cluster)
    except UserError as error:
        raise pulumi.RunError(f"The changes were made, but the pods could not be checked. {error}") from None
    pulumi.log.info(summary)
    changed = [f"{_sentence(fault)} {fault.fix}" for fault in faults if fault.fault != "orphaned"]
    for warning in (*changed, *warnings, *outcome.warnings):
        pulumi.log.warn(warning)
    return "To log in and call each model through the gateway, run `node-topology check`."


def _title(fault: Fault) -> str:
    return f"{fault.kind} {'/'.join(filter(None, (fault.namespace, fault.name)))}"


def _sentence(fault: Fault) -> str:
    return f"{_title(fault)}: {fault.detail}"
