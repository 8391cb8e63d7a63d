"""cert-manager, which KServe's and AI Gateway's webhooks need, and the issuer of the gateways' certificates."""

from dataclasses import dataclass, field

import pulumi

from node_topology import workloads
from node_topology.catalog import versions
from node_topology.catalog.cert_manager import OWN_ISSUERS
from node_topology.names import Json
from node_topology.settings import Tls

from .support.base import READY, Component, ServiceArgs
from .support.values import at, merged, placed, rolled

CA, _SELF_SIGNED = OWN_ISSUERS
_DEPLOYMENTS = {
    "": workloads.CERT_MANAGER,
    "webhook": workloads.CERT_MANAGER_WEBHOOK,
    "cainjector": workloads.CERT_MANAGER_INJECTOR,
}


@dataclass(frozen=True, kw_only=True)
class CertManagerArgs(ServiceArgs):
    tls: Tls = field(default_factory=Tls)
    namespace: str = versions.CERT_MANAGER.namespace
    """Where an existing cert-manager runs. A ClusterIssuer's secrets must be there."""


def values(args: CertManagerArgs) -> Json:
    policy, layers = args.policy, [at("crds.enabled", True)]
    for path, workload in {**_DEPLOYMENTS, "startupapicheck": workloads.CERT_MANAGER_CHECK}.items():
        layers += [
            placed(policy, workload, path, "global.priorityClassName"),
            at(f"{path}.resources", workload.resources),
        ]
    for path, workload in _DEPLOYMENTS.items():
        layers.append(
            rolled(policy, workload, f"{path}.replicaCount", f"{path}.strategy", args.settings.values)
        )
    return merged(
        *layers,
        at("imageRegistry", args.images.registry),
        at("global.imagePullSecrets", args.images.pull_secrets("cert_manager")),
        args.cluster.proxy_variables("$(KUBERNETES_SERVICE_HOST)"),
        args.settings.values,
    )


class CertManager(Component):
    """Installs cert-manager and, unless `tls` names another source of certificates, a private CA.

    certificates = CertManager("certificates", CertManagerArgs(policy=policy))
    """

    release: pulumi.Resource | None = None
    authority: pulumi.CustomResource | None = None
    """The private CA's ClusterIssuer, unless the user brings an issuer or a certificate."""
    issuer: str
    """The name of the ClusterIssuer that signs the gateways' certificates."""
    ca_secret: str
    """`namespace/name` of that CA's Secret."""

    def __init__(self, name: str, args: CertManagerArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__("CertManager", name, opts)
        self.tls = args.tls
        self.issuer = args.tls.issuer or CA
        self.ca_secret = f"{args.namespace}/{CA}"
        if args.settings.install:
            self.release = self._release("release", versions.CERT_MANAGER, args, values(args))
            for workload in _DEPLOYMENTS.values():
                self._budget(workload, args.policy.replicas(workload))
        if not (args.tls.issuer or args.tls.certificate):
            self.authority = self._private_ca()
        self.register_outputs({"issuer": self.issuer})

    def _private_ca(self) -> pulumi.CustomResource:
        def issuer(role: str, name: str, spec: Json, after: pulumi.Resource | None) -> pulumi.CustomResource:
            return self._object(
                role, "cert-manager.io/v1:ClusterIssuer", name, {"spec": spec}, wait=READY, after=[after]
            )

        root = issuer("self-signed", _SELF_SIGNED, {"selfSigned": {}}, self.release)
        spec = {
            "isCA": True,
            "commonName": CA,
            "secretName": CA,
            "duration": "87600h",
            "privateKey": {"algorithm": "ECDSA", "rotationPolicy": "Never"},  # clients trust this key
            "issuerRef": {"kind": "ClusterIssuer", "name": _SELF_SIGNED},
        }
        ca = self._object(
            "ca", "cert-manager.io/v1:Certificate", self.ca_secret, {"spec": spec}, wait=READY, after=[root]
        )
        return issuer("issuer", CA, {"ca": {"secretName": CA}}, ca)
