"""cert-manager: issuers become ready, and a Certificate becomes a Secret with a real key pair."""

import base64

from ...kube.kinds import CERTIFICATE, CLUSTER_ISSUER, ISSUER, SECRET
from ...kube.objects import dig, digest, holds
from ...names import Json
from .. import pki
from .objects import condition
from .operator import Operator

_CONTROLLER = {"app.kubernetes.io/name": "cert-manager", "app.kubernetes.io/component": "controller"}
_ISSUED_FOR = "cert-manager.io/stand-in-request"


class _CertManager(Operator):
    controller = _CONTROLLER

    def authority(self, issuer: Json) -> Json | None:
        """The data of a CA issuer's Secret. A ClusterIssuer's is in cert-manager's own namespace."""
        own = dig(self.installed(self.controller), "metadata", "namespace")
        name = dig(issuer, "spec", "ca", "secretName")
        data = dig(self.stores[SECRET].get(issuer["metadata"].get("namespace", own), name), "data") or {}
        return data if data.get("tls.crt") and data.get("tls.key") else None


class Issuers(_CertManager):
    """Any that is not a CA, such as ACME's, is ready at once and signs like a self-signed one."""

    kind = ISSUER
    reads = (SECRET,)

    def reconcile(self, item: Json) -> None:
        ready = "ca" not in item["spec"] or bool(self.authority(item))
        why = "The CA's Secret is missing"
        self.set_status(item, {"conditions": [condition(item, "Ready", ready, "ErrGetKeyPair", why)]})


class ClusterIssuers(Issuers):
    kind = CLUSTER_ISSUER


class Certificates(_CertManager):
    kind = CERTIFICATE
    reads = (SECRET, ISSUER, CLUSTER_ISSUER)

    def reconcile(self, item: Json) -> None:
        spec, namespace = item["spec"], item["metadata"]["namespace"]
        secret = self.stores[SECRET].get(namespace, spec["secretName"])
        ready = dig(secret, "metadata", "annotations", _ISSUED_FOR) == digest(spec)
        if spec["issuerRef"].get("kind") == CLUSTER_ISSUER.name:
            issuer = self.stores[CLUSTER_ISSUER].get("", spec["issuerRef"]["name"])
        else:
            issuer = self.stores[ISSUER].get(namespace, spec["issuerRef"]["name"])
        if not ready and issuer and holds(issuer, "Ready"):
            self.ensure(SECRET, _secret(item, self.authority(issuer)), None)  # it outlives the Certificate
            ready = True
        why = f"The issuer {spec['issuerRef']['name']} is missing or not ready"
        self.set_status(item, {"conditions": [condition(item, "Ready", ready, "DoesNotExist", why)]})


def _secret(certificate: Json, authority: Json | None) -> Json:
    spec, metadata = certificate["spec"], certificate["metadata"]
    signer = (
        pki.Pair(*(base64.b64decode(authority[k]) for k in ("tls.crt", "tls.key"))) if authority else None
    )
    hosts = [*spec.get("dnsNames", ()), *spec.get("ipAddresses", ())]
    name = spec.get("commonName") or metadata["name"]
    pair = pki.issue(name, hosts, issuer=signer, ca=spec.get("isCA", False))
    files = {"tls.crt": pair.certificate, "tls.key": pair.key, "ca.crt": (signer or pair).certificate}
    annotations = {"cert-manager.io/certificate-name": metadata["name"], _ISSUED_FOR: digest(spec)}
    return {
        "metadata": {
            "name": spec["secretName"],
            "namespace": metadata["namespace"],
            "annotations": annotations,
        },
        "type": "kubernetes.io/tls",
        "data": {key: base64.b64encode(content).decode() for key, content in files.items()},
    }
