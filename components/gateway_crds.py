"""The Gateway API and Envoy Gateway CRDs. They are too large for a Helm release, so a command applies them.

They stay out of the state, and a destroy leaves them, and with them other people's Gateways.
"""

from dataclasses import dataclass, field, replace

import pulumi
from pulumi_command import local

from node_topology.catalog import versions
from node_topology.kube.cluster import Target
from node_topology.kube.objects import pruned
from node_topology.names import PROJECT
from node_topology.settings import Charts

from .support import connection
from .support.base import Component
from .support.values import locate

# Everything that a user wrote arrives in a variable, so the shell never reads it as code.
_SCRIPT = f"""set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
if [ -n "${{NT_KUBECONFIG_TEXT:-}}" ]; then
  printf '%s\\n' "$NT_KUBECONFIG_TEXT" >"$work/kubeconfig"
  export KUBECONFIG="$work/kubeconfig"
elif [ -n "${{NT_KUBECONFIG:-}}" ]; then
  case $NT_KUBECONFIG in "~/"*) NT_KUBECONFIG=$HOME/${{NT_KUBECONFIG#"~/"}} ;; esac
  export KUBECONFIG="$NT_KUBECONFIG"
fi
helm template --output-dir "$work/crds" --version "$NT_VERSION" ${{NT_REPO:+"--repo=$NT_REPO"}} \\
  --set "crds.gatewayAPI.enabled=$NT_GATEWAY_API,crds.gatewayAPI.channel=standard" \\
  --set crds.envoyGateway.enabled=true -- {versions.GATEWAY_CRDS.release} "$NT_CHART" >/dev/null
kubectl ${{NT_CONTEXT:+"--context=$NT_CONTEXT"}} apply --server-side --force-conflicts \\
  --field-manager={PROJECT} --validate=false --recursive --filename "$work/crds" >/dev/null
"""


@dataclass(frozen=True, kw_only=True)
class GatewayCrdsArgs:
    target: Target = field(default_factory=Target)
    """Unset, the cluster of the stack's `kubernetes:` settings."""
    charts: Charts = field(default_factory=Charts)
    gateway_api: bool = True
    """False where the cluster has Gateway API CRDs of its own."""
    version: str | None = None
    """Envoy Gateway's. Unset, the tested one."""


def environment(args: GatewayCrdsArgs) -> dict[str, pulumi.Input[str]]:
    chart, repository, _ = locate(versions.GATEWAY_CRDS, args.charts)
    variables: dict[str, pulumi.Input[str]] = pruned(
        {
            "NT_CHART": chart,
            "NT_REPO": repository,
            "NT_VERSION": args.version or versions.GATEWAY_CRDS.version,
            "NT_GATEWAY_API": str(args.gateway_api).lower(),
            "NT_CONTEXT": args.target.context,
        }
    )
    if args.target.kubeconfig:
        name = "NT_KUBECONFIG_TEXT" if args.target.inline else "NT_KUBECONFIG"
        variables[name] = pulumi.Output.secret(args.target.kubeconfig)
    return variables


class GatewayCrds(Component):
    """Applies the CRDs that EnvoyGateway, EnvoyAIGateway and KServe need. It runs `helm` and `kubectl`.

    crds = GatewayCrds("crds", GatewayCrdsArgs())
    """

    def __init__(self, name: str, args: GatewayCrdsArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("GatewayCrds", name, opts)
        variables = environment(replace(args, target=connection.given_or_configured(args.target)))
        if self._planned and self._tracker and (repair := self._tracker.repairs.of_crds()):
            variables["NT_REPAIR"] = repair
        local.Command(
            f"{name}-apply",
            create=_SCRIPT,
            environment=variables,
            add_previous_output_in_env=False,
            logging=local.Logging.NONE,
            opts=pulumi.ResourceOptions(parent=self),
        )
        self.register_outputs({})
