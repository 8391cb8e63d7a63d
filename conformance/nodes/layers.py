"""The base images: distroless without and with a C library, and one with a shell. Their files are this machine's."""

import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..harness.servers import need

_GLIBC = ("libm.so.6", "libdl.so.2", "libpthread.so.0", "libresolv.so.2", "librt.so.1", "libutil.so.1")
_TOOLS = (
    "awk basename bash cat chmod cp cut date df dirname env find getent grep head id ln ls lscpu mkdir mktemp mv "
    "nproc printf readlink realpath rm sed sh sleep sort tail timeout touch tr uname wc xargs"
)
_USERS = {"root": 0, "postgres": 26, "nonroot": 65532, "nobody": 65534}


@dataclass(frozen=True)
class Link:
    """A program of the cache, which every container has at the same path. A link spares each node a copy."""

    target: Path


@dataclass(frozen=True)
class Layer:
    files: Mapping[str, Path | Link | str | None]
    """By path: a file or folder to copy, a link, a text, or None for a folder in which anyone may write."""
    owner: int = 0


def static() -> list[Layer]:
    passwd = "".join(f"{name}:x:{uid}:{uid}::/:/sbin/nologin\n" for name, uid in _USERS.items())
    group = "".join(f"{name}:x:{uid}:\n" for name, uid in _USERS.items())
    files: dict[str, Path | str | None] = {"/etc/passwd": passwd, "/etc/group": group, "/tmp": None}
    return [
        Layer({**files, "/etc/ssl/certs/ca-certificates.crt": Path("/etc/ssl/certs/ca-certificates.crt")})
    ]


def libc() -> list[Layer]:
    found = _libraries("sleep")
    (folder,) = {path.parent for path in found.values() if path.name == "libc.so.6"}
    found |= {str(folder / name): folder / name for name in _GLIBC}
    return [*static(), Layer(found | {"/usr/lib/locale/C.utf8": Path("/usr/lib/locale/C.utf8")})]


def shell() -> list[Layer]:
    tools = _TOOLS.split()
    files: dict[str, Path | Link] = {f"/usr/bin/{tool}": Path(need(tool)) for tool in tools}
    return [*libc(), Layer(files | _libraries(*tools) | {"/bin": Link(Path("usr/bin"))})]


def _libraries(*tools: str) -> dict[str, Path]:
    listing = subprocess.check_output(["ldd", *map(need, tools)], text=True)
    return {path: Path(path) for path in re.findall(r"(/\S+) \(0x", listing)}
