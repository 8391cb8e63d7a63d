"""Fetches the servers that are not Go programs, at the versions of the images that we deploy."""

import os
import shutil
import tarfile
from pathlib import Path

from node_topology.catalog import rate_limit, versions
from node_topology.errors import UserError
from node_topology.sandbox import cache, conda

KEYCLOAK_VERSION = versions.KEYCLOAK_IMAGE.rpartition(":")[2]
RELEASED_KEYCLOAK_VERSION = "26.6.4"  # what the upgrade scenario starts from
POSTGRESQL_VERSION = "18.4"
VALKEY_VERSION = rate_limit.STORE_IMAGE.rpartition(":")[2]


def keycloak(version: str = KEYCLOAK_VERSION) -> Path:
    """Keycloak's own distribution, which is what its image holds at /opt/keycloak."""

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

    name = f"keycloak-{version}"
    return cache.entry(f"programs/{name}", fetch) / name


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


def conda_prefix(what: str, prefix: Path, *packages: str) -> None:
    conda.install(what, prefix, packages, fix="")


def java_home() -> Path:
    if home := os.environ.get("JAVA_HOME"):
        return Path(home).resolve()
    return Path(need("java")).resolve().parents[1]


def need(program: str) -> str:
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin:/sbin")
    if not path:
        raise UserError(f"{program} is not on PATH. Install it: docs/conformance.md lists what is needed.")
    return path
