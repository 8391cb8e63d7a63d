"""The container images that the suite can run, each as the files that it would hold."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from . import build, servers

_PATH = "/usr/local/bin:/usr/bin:/bin"


@dataclass(frozen=True)
class Image:
    repository: str  # the end of the image's name, without registry or tag
    version: str  # which the tag must hold, so that a chart cannot move on without us
    entrypoint: tuple[str, ...]
    files: Mapping[str, Path]
    dials: tuple[int, ...] = ()  # ports that it reaches on other pods or Services
    env: Mapping[str, str] = field(default_factory=lambda: {"PATH": _PATH})
    user: int = 65532


def catalogue(scratch: Path) -> tuple[Image, ...]:
    manager = ("/manager",)
    gateway = "/usr/local/bin/envoy-gateway"
    return (
        *(
            _static(f"cert-manager-{name}", build.CERT_MANAGER, ("/app/cert-manager", name))
            for name in ("controller", "cainjector", "webhook", "startupapicheck")
        ),
        _static("kserve/kserve-controller", build.KSERVE, manager),
        _static("kserve/llmisvc-controller", build.LLMISVC, manager),
        _static("lws/lws", build.LWS, manager),
        _static("envoyproxy/gateway", build.ENVOY_GATEWAY, (gateway,), dials=(1063,)),
        _static("envoyproxy/ai-gateway-controller", build.AI_GATEWAY, ("/app",)),
        Image(
            "cloudnative-pg/cloudnative-pg",
            build.CNPG.version.removeprefix("v"),
            manager,
            {"/manager": build.CNPG.path(), f"/operator/manager_{build.architecture()}": build.CNPG.path()},
            dials=(8000,),
        ),
        _postgresql(),
        _keycloak(scratch),
    )


def find(images: tuple[Image, ...], reference: str) -> Image | None:
    name = reference.partition("@")[0].rpartition(":")[0]
    return next((image for image in images if name.endswith(image.repository)), None)


def _static(
    repository: str, program: build.GoProgram, entrypoint: tuple[str, ...], dials: tuple[int, ...] = ()
) -> Image:
    return Image(repository, program.version, entrypoint, {entrypoint[0]: program.path()}, dials)


def _postgresql() -> Image:
    prefix = servers.postgresql()
    files = _system() | {str(prefix): prefix}
    env = {"PATH": f"{prefix}/bin:{_PATH}"}
    return Image("cloudnative-pg/postgresql", servers.POSTGRESQL_VERSION, (), files, env=env, user=26)


def _keycloak(scratch: Path) -> Image:
    # Keycloak writes its build into its own folder. Pods share one copy, so only the first one builds.
    home = Path(shutil.copytree(servers.keycloak(), scratch / "keycloak"))
    java = servers.java_home()
    files = _system() | {str(java): java, "/opt/keycloak": home}
    # The quick compiler alone, since these servers are started often and asked little.
    env = {"PATH": f"{java}/bin:{_PATH}", "LANG": "C.UTF-8", "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"}
    entrypoint = ("/opt/keycloak/bin/kc.sh",)
    return Image("keycloak/keycloak", servers.KEYCLOAK_VERSION, entrypoint, files, (5432,), env, user=1000)


def _system() -> dict[str, Path]:
    """This machine's shell and libraries, as a base image."""
    patterns = ("usr", "bin", "lib", "lib64", "etc/alternatives", "etc/java*", "etc/ld.so.cache", "etc/ssl")
    return {str(path): path for pattern in patterns for path in Path("/").glob(pattern)}
