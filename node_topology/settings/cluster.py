"""The `cluster` section: the ways in which a cluster differs that every service must follow."""

from typing import Annotated, Final

from pydantic import AfterValidator

from .base import Domain, InvalidError, Many, Section, Text, matching

AWS_CREDENTIAL_HOSTS: Final = ("169.254.169.254", "169.254.170.23", "fd00:ec2::254", "fd00:ec2::23")
"""Where a pod gets the credentials of its node's IAM role, or of EKS Pod Identity. No proxy can reach them."""


def _no_password(url: str) -> str:
    if "@" in url:
        raise InvalidError(
            "holds a password, which would be visible in every pod's spec",
            "Remove it, and let the cluster's addresses use the proxy without a password.",
        )
    return url


class ClusterSettings(Section):
    domain: Domain = "cluster.local"
    """The cluster's DNS domain, as in `keycloak.keycloak.svc.cluster.local`."""
    openshift: bool | None = None
    """Leave pods' user ids to OpenShift's security context constraints. By default, preflight detects OpenShift."""
    proxy: (
        Annotated[
            Text,
            AfterValidator(_no_password),
            matching(
                r"https?://[\w.:\[\]-]+/?", "a proxy's URL", "Write it like http://proxy.example.com:3128."
            ),
        ]
        | None
    ) = None
    """The HTTP proxy for model downloads and for cert-manager."""
    no_proxy: Many[
        Annotated[Text, matching(r"[\w.:/*\[\]-]+", "a host or a network", "Write it like .example.com.")]
    ] = ()
    """Hosts and networks to reach without the proxy. The cluster's own Services never use it."""
    s3_ca_certificate: Text | None = None
    """The PEM certificate of a private CA that the models' or the backups' S3 endpoint uses."""

    def host(self, service: str, namespace: str) -> str:
        return f"{service}.{namespace}.svc.{self.domain}"

    def proxy_variables(self, *direct: str) -> dict[str, str]:
        """In lower case, which every client reads. `direct` are more hosts to reach without the proxy."""
        if not self.proxy:
            return {}
        hosts = ("localhost", "127.0.0.1", ".svc", f".{self.domain}", *direct, *self.no_proxy)
        return {"http_proxy": self.proxy, "https_proxy": self.proxy, "no_proxy": ",".join(hosts)}
