"""KServe: the controllers of InferenceService and LLMInferenceService, their CRDs and the LLM presets."""

from dataclasses import dataclass, field

import pulumi

from node_topology import names, workloads
from node_topology.catalog import versions
from node_topology.catalog.kserve import PROXY_IMAGE
from node_topology.names import Json
from node_topology.settings import KServeSettings

from . import router_preset
from .lws import LeaderWorkerSet
from .support.base import After, Component, ServiceArgs
from .support.values import at, merged, placed, rolled

# The charts' own names lack the registry, and CRI-O refuses such names.
_IMAGES = {
    "kserve.controller.image": "docker.io/kserve/kserve-controller",
    "kserve.controller.rbacProxyImage": PROXY_IMAGE,
    "kserve.storage.image": "docker.io/kserve/storage-initializer",
    "kserve.agent.image": "docker.io/kserve/agent",
    "kserve.router.image": "docker.io/kserve/router",
}
_LLM = "kserve.llmisvc.controller"  # this chart accepts `kserve.controller.affinity` too, and ignores it


@dataclass(frozen=True, kw_only=True)
class KServeArgs(ServiceArgs):
    domain: str
    """An InferenceService's own route has the host <name>-<namespace>.<domain>."""
    settings: KServeSettings = field(default_factory=KServeSettings)
    after: After = ()
    """cert-manager and the Gateway CRDs, without which the controllers do not start."""
    lws: LeaderWorkerSet | None = None


def values(args: KServeArgs) -> Json:
    gateway = {
        "domain": args.domain,
        "urlScheme": "https",
        "disableIstioVirtualHost": True,
        # KServe attaches its own routes here, so it must be the gateway that wants a token.
        "ingressGateway": {
            "enableGatewayApi": True,
            "kserveGateway": f"{names.AI_GATEWAY_NAMESPACE}/{names.AI_GATEWAY}",
            "className": "envoy",
        },
    }
    return merged(
        at("kserve.controller", {"deploymentMode": "Standard", "gateway": gateway}),
        placed(args.policy, workloads.KSERVE, "kserve.controller"),
        # Equal to its limits, or the download step would keep the kubelet from pinning any model's CPUs.
        at("kserve.storage.resources.requests", {"cpu": "1", "memory": "1Gi"}),
        *(at(path, args.images.of(image)) for path, image in _IMAGES.items()),
        at("kserve.controller.imagePullSecrets", args.images.pull_secrets("kserve")),
        args.settings.values,
    )


def llm_values(args: KServeArgs) -> Json:
    controller = workloads.KSERVE_LLM
    return merged(
        at("kserve.createSharedResources", False),  # the other chart has them
        placed(args.policy, controller, _LLM),
        rolled(args.policy, controller, f"{_LLM}.replicas", f"{_LLM}.strategy", args.settings.llm_values),
        # It makes a 4096-bit key for each new model in turn, which takes up to a minute at the chart's 100m.
        at(f"{_LLM}.resources.limits.cpu", "1"),
        # Its webhook otherwise refuses to let the presets go, which blocks a destroy.
        at(f"{_LLM}.env", [{"name": "PREVENT_WELL_KNOWN_CONFIG_DELETION", "value": "false"}]),
        # It looks for LeaderWorkerSet only at its start. A new annotation restarts it.
        at(f"{_LLM}.podAnnotations", args.lws and {"node-topology/leader-worker-set": "present"}),
        at(f"{_LLM}.image", args.images.of("docker.io/kserve/llmisvc-controller")),
        # Unlike the other charts, this one takes plain names.
        at(
            f"{_LLM}.imagePullSecrets",
            [one["name"] for one in args.images.pull_secrets("kserve") or ()] or None,
        ),
        args.settings.llm_values,
    )


def preset_values(args: KServeArgs) -> Json:
    return merged(at("kserve.llmisvcConfigs.enabled", True), args.settings.runtime_values)


class KServe(Component):
    """Installs KServe, which needs cert-manager and the Gateway CRDs.

    needs = [certificates, crds]
    kserve = KServe("kserve", KServeArgs(policy=policy, domain="models.example.com", after=needs))
    """

    crds: pulumi.Resource | None = None
    """The later of its two releases of CRDs."""
    llm_controller: pulumi.Resource | None = None
    """Its chart also brings the InferencePool CRD."""
    ready: After
    """What a model must wait for."""

    def __init__(self, name: str, args: KServeArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("KServe", name, opts)
        self.ours = args.settings.install
        self.ready = [args.lws and args.lws.release]
        if self.ours:
            crds = self._release("crds", versions.KSERVE_CRDS, args, {})
            # Both CRD charts hold ClusterStorageContainer, and each skips it only once the other has it.
            self.crds = self._release("llm-crds", versions.KSERVE_LLM_CRDS, args, {}, [crds])
            controller = self._release("release", versions.KSERVE, args, values(args), [crds, *args.after])
            # Its pod also needs the other release's Issuer. Helm waits for that, so the two can run at once.
            after = [self.crds, *args.after, *self.ready]
            self.llm_controller = self._release(
                "llm-release", versions.KSERVE_LLM, args, llm_values(args), after
            )
            after = [controller, self.llm_controller]
            presets = self._release("presets", versions.KSERVE_PRESETS, args, preset_values(args), after)
            self.ready = [presets, self._router_preset(args, after)]
            self._budget(workloads.KSERVE_LLM, args.policy.replicas(workloads.KSERVE_LLM))
        self.register_outputs({})

    def _router_preset(self, args: KServeArgs, after: After) -> pulumi.Resource | None:
        if not args.settings.at_pin(versions.KSERVE):  # it is written for that version
            return None
        body = {"spec": router_preset.spec(args.images)}
        return self._object("router-preset", router_preset.KIND, router_preset.FULL_NAME, body, after=after)
