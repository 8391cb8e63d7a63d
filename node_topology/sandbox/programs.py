"""The programs that the sandbox runs: from the cache, else PATH, else conda-forge or a Go build."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import UserError
from . import cache, conda

KUBERNETES_VERSION = "1.34.3"


@dataclass(frozen=True)
class Package:
    """Programs that come together. On PATH they must share a folder, and the first one tells the version."""

    name: str
    programs: tuple[str, ...]
    version_flag: str
    oldest: tuple[int, int]
    conda: tuple[str, ...]
    source: str
    """Where to get them on a platform for which conda-forge has none."""
    newest: tuple[int, int] = (999, 0)


PACKAGES = (
    Package(
        f"kubernetes-{KUBERNETES_VERSION}",
        ("kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl"),
        "--version",
        (1, 34),
        (f"kubernetes-server={KUBERNETES_VERSION}", f"kubernetes-client={KUBERNETES_VERSION}"),
        "kubernetes.io/releases/download (for macOS, build them from source)",
        newest=(1, 34),
    ),
    Package("etcd-3", ("etcd",), "--version", (3, 4), ("etcd>=3.4,<4",), "etcd.io or Homebrew"),
    Package("helm-4", ("helm",), "version", (3, 14), ("kubernetes-helm>=4,<5",), "helm.sh or Homebrew"),
    Package(
        "pulumi-3.125.0",
        ("pulumi", "pulumi-language-python"),
        "version",
        (3, 125),
        ("pulumi-core=3.125.0", "pulumi-sdk-python=3.125.0"),
        "pulumi.com or Homebrew",
    ),
    Package("go-1", ("go",), "version", (1, 25), ("go>=1.25",), "go.dev"),
)


def find(program: str) -> Path:
    """The program's path, after installing it if need be."""
    if program == "pulumi" and (chosen := os.environ.get("NODE_TOPOLOGY_PULUMI")):
        return Path(chosen).absolute()
    package = next(package for package in PACKAGES if program in package.programs)
    name = f"programs/{package.name}"
    if not cache.found(name) and (folder := _on_path(package)):
        return folder / program
    return cache.entry(name, lambda prefix: _install(package, prefix)) / "bin" / program


# Without inlining or debug data, and with a lazier collector (GOGC), a cold build takes half the time.
# The code that parses charts keeps its inlining.
_HOT = ("std", "go.yaml.in/...", "gopkg.in/yaml...", "sigs.k8s.io/yaml/...", "sigs.k8s.io/json/...")
_COMPILER_FLAGS = ("-gcflags=all=-l -dwarf=false", *(f"-gcflags={hot}=-dwarf=false" for hot in _HOT))


def go_build(
    name: str,
    module: str,
    version: str,
    *,
    package: str = ".",
    main: str | None = None,
    ldflags: Sequence[str] = (),
    tags: Sequence[str] = (),
    replacements: bool = False,
    minutes: int = 3,
) -> Path:
    """A cached build of `package` in a Go module, or of the source text `main` against that module.

    With `replacements`, the module's own `replace` lines apply, as they would in its checkout.
    """

    def build(folder: Path) -> None:
        go = find("go")
        folder.mkdir()
        with tempfile.TemporaryDirectory() as scratch:
            work = Path(scratch)
            lines = ["module nodetopology.local/build", "go 1.24.7", f"require {module} {version}"]
            (work / "go.mod").write_text("\n".join([*lines, ""]))
            if replacements:
                lines += _replace_lines(go, module, version, work)
                (work / "go.mod").write_text("\n".join([*lines, ""]))
            if main:
                (work / "main.go").write_text(main)
            flags = ["-mod=mod", *_COMPILER_FLAGS, f"-ldflags={' '.join(['-s -w', *ldflags])}"]
            flags += [f"-tags={','.join(tags)}"] if tags else []
            target = "." if main else f"{module}/{package}".removesuffix("/.")
            cache.step(
                f"Building {name} with Go, once (up to {minutes} minutes on two cores)",
                [go, "build", *flags, "-o", folder / name, target],
                fix="Check that Go reaches its module proxy (`go env GOPROXY`), and run this again.",
                cwd=work,
                env={"GOGC": "400", "CGO_ENABLED": "0", "GOWORK": "off"},
            )

    return cache.entry(f"programs/{name}-{version}", build) / name


def _replace_lines(go: Path, module: str, version: str, work: Path) -> list[str]:
    def ask(*arguments: str) -> str:
        result = subprocess.run([go, *arguments], cwd=work, capture_output=True, text=True, check=False)
        if result.returncode:
            reason = cache.tail(result.stderr or result.stdout)
            raise UserError(f"Go could not get {module}@{version}:\n{reason}\nCheck `go env GOPROXY`.")
        return result.stdout

    go_mod = json.loads(ask("mod", "download", "-json", f"{module}@{version}"))["GoMod"]
    return [
        f"replace {' '.join(line['Old'].values())} => {' '.join(line['New'].values())}"
        for line in json.loads(ask("mod", "edit", "-json", go_mod)).get("Replace") or ()
        if "Version" in line["New"]  # the others name folders of a checkout
    ]


def _on_path(package: Package) -> Path | None:
    first = shutil.which(package.programs[0])
    if not first:
        return None
    folder = Path(first).resolve().parent
    if not all(os.access(folder / program, os.X_OK) for program in package.programs):
        return None
    with tempfile.TemporaryDirectory() as home:
        private = {"KUBECONFIG": os.devnull, "PULUMI_HOME": home, "PULUMI_SKIP_UPDATE_CHECK": "true"}
        try:
            answer = subprocess.run(
                [first, package.version_flag],
                env={**os.environ, **private},
                capture_output=True,
                text=True,
                timeout=30,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired):
            return None
    version = re.search(r"(\d+)\.(\d+)", answer.stdout)
    fits = version and package.oldest <= (int(version[1]), int(version[2])) <= package.newest
    return folder if fits else None


def _install(package: Package, prefix: Path) -> None:
    programs, oldest = ", ".join(package.programs), ".".join(map(str, package.oldest))
    fix = (
        f"You can also get version {oldest} from {package.source}, and put {programs} in one folder on PATH."
    )
    # These are self-contained Go programs, and Pulumi's one dependency is a second Python. Go has parts.
    conda.install(programs, prefix, package.conda, fix=fix, alone=package.programs != ("go",))
