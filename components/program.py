"""The Pulumi program: load, check, wire, export, and report where the pods landed."""

import asyncio
import atexit
from dataclasses import replace

import pulumi

from node_topology.errors import UserError, listed
from node_topology.install.preflight import Stack, make_plan
from node_topology.install.settling import Settling
from node_topology.kube.cluster import Cluster
from node_topology.serving.model_pods import start_seconds

from . import stack_config, stack_state
from .outputs import outputs
from .platform import Extension, Platform

_SETTLING_SECONDS = 900
_Report = tuple[str, list[str]]


def run(extend: Extension | None = None) -> Platform:
    """Install the platform as the stack's config says. No resource is registered until every check has passed."""
    stack = pulumi.get_stack()
    try:
        settings, target = stack_config.settings(), stack_config.target()
        cluster = Cluster(target)
        atexit.register(cluster.close)  # the outputs read through it after this function has returned
        plan = make_plan(settings, cluster, Stack(stack, lambda: stack_state.releases(stack)))
        settling = Settling(cluster, plan.changing)
    except UserError as error:
        raise pulumi.RunError(str(error)) from None
    for warning in plan.warnings:
        pulumi.log.warn(str(warning))

    pulumi.runtime.register_stack_transformation(stack_config.concealing(settings))
    platform = Platform(replace(plan, settings=stack_config.without_local_paths(settings)), target, extend)
    for name, value in outputs(platform, cluster).items():
        pulumi.export(name, value)
    if not pulumi.runtime.is_dry_run():
        patience = max([_SETTLING_SECONDS, *map(start_seconds, settings.models)])
        report: pulumi.Output[_Report] = platform.finished.id.apply(
            lambda _: asyncio.to_thread(_placement, settling, cluster, patience)
        )
        report.apply(_log)
        if plan.changing:
            waiting = "Waiting for the operators to replace their pods"
            platform.finished.id.apply(lambda _: pulumi.log.info(waiting, ephemeral=True))
    return platform


def _placement(settling: Settling, cluster: Cluster, patience: int) -> _Report:
    """The summary and the warnings, once the operators have replaced their pods."""
    from node_topology.audit import summarise  # a preview never needs it

    try:
        late = settling.wait(patience)
        starting = settling.starting()
        summary, warnings = summarise(cluster)
    except UserError as error:
        return "The install is complete.", [f"Its placement could not be read: {error}"]
    if starting:
        raise pulumi.RunError(
            f"No new pod of {listed(starting)} became ready in {patience // 60} minutes. "
            "Run `node-topology status` to see why."
        )
    if late:
        warnings.append(f"Still rolling out: {listed(late)}. Run `node-topology status` later.")
    return summary, warnings


def _log(report: _Report) -> None:
    summary, warnings = report
    pulumi.log.info(summary)
    for warning in warnings:
        pulumi.log.warn(warning)
    pulumi.log.info("To log in and call each model through the gateway, run `node-topology check`.")
