"""Fetches the servers that are not Go programs, at the versions of the images that we deploy."""

import shutil
import tarfile
from pathlib import Path

from node_topology.catalog import rate_limit, versions
from node_topology.errors import UserError
from node_topology.sandbox import cache, conda
from node_topology.sandbox.programs import KUBERNETES_VERSION

KEYCLOAK_VERSION = versions.KEYCLOAK_IMAGE.rpartition(":")[2]
RELEASED_KEYCLOAK_VERSION = "26.6.4"  # what the upgrade scenario starts from
POSTGRESQL_VERSION = "18.4"
VALKEY_VERSION = rate_limit.STORE_IMAGE.rpartition(":")[2]


def keycloak(version: str = KEYCLOAK_VERSION) -> Path:
    """Keycloak's own distribution, which is what its image holds at /opt/keycloak.

    It is configured for our pod's options beforehand. Each start would otherwise take another minute of CPU.
    """

    def fetch(folder: Path) -> None:
        artifact = f"-Dartifact=org.keycloak:keycloak-quarkus-dist:{version}:tar.gz"
        cache.step(
            "Fetching Keycloak with Maven, once",
            [need("mvn"), "--batch-mode", "dependency:copy", artifact, f"-DoutputDirectory={folder}"],
            fix="Check that Maven reaches its central repository.",
            cwd=folder.parent,
        )
        (download,) = folder.glob("*.tar.gz")
        with tarfile.open(download) as archive:
            archive.extractall(folder, filter="data")
        download.unlink()

    def build(folder: Path) -> None:
        shutil.copytree(cache.entry(f"programs/{name}", fetch) / name, folder)
        cache.step(
            "Configuring Keycloak, once",
            [folder / "bin" / "kc.sh", "build", "--db=postgres", "--health-enabled=true"],
            fix="Read Keycloak's message.",
            env={"JAVA_HOME": str(java() / "lib" / "jvm")},
        )

    name = f"keycloak-{version}"
    return cache.entry(f"programs/{name}-configured", build)


def postgresql() -> Path:
    """A prefix that has PostgreSQL's programs in bin/."""
    return cache.entry(
        f"programs/postgresql-{POSTGRESQL_VERSION}",
        lambda prefix: conda_prefix("PostgreSQL", prefix, f"postgresql={POSTGRESQL_VERSION}"),
    )


def valkey() -> Path:
    """A prefix that has valkey-server in bin/."""
    return cache.entry(
        f"programs/valkey-{VALKEY_VERSION}",
        lambda prefix: conda_prefix("Valkey", prefix, f"valkey-server={VALKEY_VERSION}"),
    )


def java() -> Path:
    return cache.entry("programs/openjdk-21", lambda prefix: conda_prefix("Java", prefix, "openjdk=21"))


def node() -> Path:
    """A prefix that has the kubelet, kube-proxy, runc and CoreDNS in bin/, and the CNI plugins in lib/cni."""
    packages = (f"kubernetes-node={KUBERNETES_VERSION}", "runc=1.4.1", "cni-plugins=1.3.0", "coredns=1.8.4")
    return cache.entry(
        f"programs/kubernetes-node-{KUBERNETES_VERSION}",
        lambda prefix: conda_prefix("a node's programs", prefix, *packages),
    )


def conda_prefix(what: str, prefix: Path, *packages: str) -> None:
    conda.install(what, prefix, packages, fix="")


def need(program: str) -> str:
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin:/sbin")
    if not path:
        raise UserError(f"{program} is not on PATH. Install it: docs/conformance.md lists what is needed.")
    return path
