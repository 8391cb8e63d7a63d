"""The Pulumi program: load, check, wire, export, and report where the pods landed."""

import asyncio
import atexit
from dataclasses import replace

import pulumi

from node_topology.errors import UserError
from node_topology.install.preflight import Plan, Stack, make_plan
from node_topology.install.waiting import Waiter
from node_topology.kube.cluster import Cluster

from . import connection, stack_config, stack_state
from .outputs import outputs
from .platform import Extension, Platform


def run(extend: Extension | None = None) -> Platform:
    """Install the platform as the stack's config says. No resource is registered until every check has passed."""
    stack = pulumi.get_stack()
    try:
        settings, target = stack_config.settings(), connection.configured()
        cluster = Cluster(target)
        atexit.register(cluster.close)  # the outputs read through it after this function has returned
        plan = make_plan(settings, cluster, Stack(stack, lambda: stack_state.releases(stack)))
    except UserError as error:
        raise pulumi.RunError(str(error)) from None
    for warning in plan.warnings:
        pulumi.log.warn(str(warning))

    pulumi.runtime.register_stack_transformation(stack_config.concealing(settings))
    platform = Platform(replace(plan, settings=stack_config.without_local_paths(settings)), target, extend)
    for name, value in outputs(platform, cluster).items():
        pulumi.export(name, value)
    if not pulumi.runtime.is_dry_run():
        concluded: pulumi.Output[str] = platform.finished.id.apply(lambda _: _conclude(plan, cluster))
        concluded.apply(pulumi.log.info)
    return platform


async def _conclude(plan: Plan, cluster: Cluster) -> str:
    """Wait for the pods, and then say where they are."""
    from node_topology.audit import summarise  # a preview never needs it

    loop = asyncio.get_running_loop()

    def say(news: str) -> None:
        loop.call_soon_threadsafe(lambda: pulumi.log.info(news, ephemeral=True))

    waiter = Waiter(cluster, say, autoscales=not plan.settings.preflight.check_fit)
    try:
        outcome = await asyncio.to_thread(waiter.wait, plan.awaited)
        if outcome.failures:
            advice = "Everything else has been applied. Mend the cause, and then run `pulumi up` again."
            raise pulumi.RunError("\n".join([*outcome.failures, advice]))
        summary, warnings = await asyncio.to_thread(summarise, cluster)
    except UserError as error:
        raise pulumi.RunError(
            f"The changes were applied, but the pods could not be checked. {error}"
        ) from None
    pulumi.log.info(summary)
    for warning in (*warnings, *outcome.warnings):
        pulumi.log.warn(warning)
    return "To log in and call each model through the gateway, run `node-topology check`."
