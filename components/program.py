"""The Pulumi program: load, check, wire, export, wait, and report where the pods landed."""

import asyncio
import atexit
import contextvars
import os
import threading
from collections.abc import Callable
from dataclasses import replace

import pulumi

from node_topology import drift
from node_topology.drift.fault import Fault
from node_topology.errors import ProblemsError, UserError
from node_topology.kube.cluster import Cluster
from node_topology.plan import Plan, make_plan
from node_topology.preflight.survey import Stack
from node_topology.readiness import hooks, speakers, waiting
from node_topology.records import installation
from node_topology.recovery import backups
from node_topology.settings import Settings

from .outputs import outputs
from .platform import Extension, Platform
from .support import connection, stack_config, stack_state


def run(extend: Extension | None = None) -> Platform:
    """Install the platform as the stack's config says. No resource is registered until every check has passed."""
    try:
        settings, target = stack_config.settings(), connection.configured()
        cluster = Cluster(target)
        atexit.register(cluster.close)  # the outputs read through it after this function has returned
        plan = _plan(settings, cluster)
        plan = replace(plan, settings=stack_config.with_project_charts(plan.settings))
    except UserError as error:
        raise pulumi.RunError(str(error)) from None
    for warning in plan.warnings:
        pulumi.log.warn(str(warning))

    platform = Platform(plan, target, extend)
    for name, value in outputs(platform, cluster).items():
        pulumi.export(name, value)
    # The provider comes after the step that refuses another cluster, of whose drift nothing is to be said.
    platform.provider.urn.apply(lambda _: _name_the_drift(plan))
    if not pulumi.runtime.is_dry_run():
        loop, context, applied = asyncio.get_event_loop(), contextvars.copy_context(), threading.Event()

        def say(news: str) -> None:
            loop.call_soon_threadsafe(lambda: pulumi.log.info(news, ephemeral=True), context=context)

        def warn(news: str) -> None:
            loop.call_soon_threadsafe(lambda: pulumi.log.warn(news), context=context)

        for watch, tell in ((waiting.narrate, say), (hooks.watch, warn)):
            threading.Thread(
                target=watch, args=(cluster, plan.namespaces, tell, applied), daemon=True
            ).start()
        platform.finished.id.apply(lambda _: applied.set())
        advice: pulumi.Output[str] = platform.finished.id.apply(lambda _: _conclude(plan, cluster, say))
        advice.apply(pulumi.log.info)
    return platform


def _plan(settings: Settings, cluster: Cluster) -> Plan:
    stack, full_name = pulumi.get_stack(), stack_state.full_name()
    adopt = os.environ.get(installation.ADOPT_VARIABLE) == stack
    running = Stack(stack, lambda: stack_state.releases(full_name), preview=pulumi.runtime.is_dry_run())
    try:
        return make_plan(settings, cluster, running, adopt=adopt)
    except ProblemsError:
        # On another cluster, mending any of those problems would be a mistake.
        expected = stack_state.cluster_id(full_name)
        if expected and expected != (found := installation.identity(cluster)):
            raise installation.wrong_cluster(expected, found) from None
        raise


def _name_the_drift(plan: Plan) -> None:
    repairs = plan.repairs
    dropped = {
        (item.kind.name, item.namespace, item.name): item
        for key, item in {**repairs.inventory.items, **repairs.inventory.attempted}.items()
        if not item.release and key not in repairs.asked
    }
    for fault in repairs.faults:
        if (fault.kind, fault.namespace, fault.name) not in dropped:
            pulumi.log.warn(f"{_sentence(fault)} `pulumi up` puts it back.")
    for item in dropped.values():
        if item.key not in repairs.inventory.items and item.key in repairs.drift.live:
            pulumi.log.warn(
                f"{item.title}: An interrupted `up` made it. The config has dropped it, so `pulumi up` deletes it."
            )


async def _conclude(plan: Plan, cluster: Cluster, say: Callable[[str], None]) -> str:
    """Wait for the pods, see that nothing has gone meanwhile, and say where they are. Returns what to do next."""
    from node_topology.audit import summarise  # a preview never needs it

    autoscales, mending = not plan.settings.preflight.check_fit, bool(plan.repairs.due)
    waiter = waiting.Waiter(cluster, say, autoscales=autoscales, mending=mending)
    try:
        outcome = await asyncio.to_thread(waiter.wait, [*plan.awaited, *waiting.workloads(cluster)])
        announced = await asyncio.to_thread(speakers.wait, cluster, plan.settings)
        outcome = waiting.Outcome(
            outcome.failures + announced.failures, outcome.warnings + announced.warnings
        )
        if plan.settings.postgresql.backup and not outcome.failures:
            outcome.failures += await asyncio.to_thread(backups.prove, cluster, say)
        faults = await asyncio.to_thread(drift.faults, cluster)
        if failures := [*(_sentence(one) for one in faults if one.fault == "missing"), *outcome.failures]:
            advice = "Every change has been made. Once the pods can start, run `pulumi up` again."
            raise pulumi.RunError("\n".join([*failures, advice]))
        summary, warnings = await asyncio.to_thread(summarise, cluster)
    except UserError as error:
        raise pulumi.RunError(f"The changes were made, but the pods could not be checked. {error}") from None
    pulumi.log.info(summary)
    changed = [f"{_sentence(fault)} {fault.fix}" for fault in faults if fault.fault == "changed"]
    for warning in (*changed, *warnings, *outcome.warnings):
        pulumi.log.warn(warning)
    return "To log in and call each model through the gateway, run `node-topology check`."


def _sentence(fault: Fault) -> str:
    return f"{fault.kind} {'/'.join(filter(None, (fault.namespace, fault.name)))}: {fault.detail}"
