"""Which cluster a step that is not the Kubernetes provider's must use: the same one as that provider."""

import pulumi
from pulumi.runtime import config as runtime_config

from node_topology.errors import Problem, ProblemsError
from node_topology.kube.cluster import Target
from node_topology.names import Json


def configured() -> Target:
    """The cluster that the stack's `kubernetes:` settings name."""
    config = pulumi.Config("kubernetes")
    if cluster := config.get("cluster"):
        found = f'is set to "{cluster}", but some steps cannot follow it and would use another cluster'
        raise ProblemsError([Problem("kubernetes:cluster", found, "Set kubernetes:context instead.")])
    return Target(runtime_config.get_config("kubernetes:kubeconfig") or None, config.get("context") or None)


def stack_name() -> str:
    """Of the stack that is running. On Pulumi Cloud, a bare name would mean the default organisation's."""
    organization, stack = pulumi.get_organization(), pulumi.get_stack()
    # Other backends give every stack this organisation, and in their older layout refuse a full name.
    return stack if organization in ("", "organization") else f"{organization}/{pulumi.get_project()}/{stack}"


def given_or_configured(target: Target) -> Target:
    return configured() if target == Target() else target


def inputs(target: Target) -> Json:
    """The inputs that name the cluster. A kubeconfig is secret either way: it is credentials or a path."""
    return {
        "kubeconfig": target.kubeconfig and pulumi.Output.secret(target.kubeconfig),
        "context": target.context,
    }


def inputs_like(provider: pulumi.ProviderResource | None) -> Json:
    """The inputs that name the cluster of an explicit Kubernetes provider, or with None of the default one."""
    if provider is None:
        return inputs(configured())

    async def setting(name: str) -> object:
        """In a preview, a setting that the provider was not given is unknown, and would count as a change."""
        output = vars(provider).get(name)
        return await output.future() if output is not None and await output.is_known() else None

    return {"kubeconfig": pulumi.Output.secret(setting("kubeconfig")), "context": setting("context")}
