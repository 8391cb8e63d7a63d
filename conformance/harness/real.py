"""A sandbox in which the real operators, their webhooks, PostgreSQL and Keycloak replace the stand-ins."""

import base64
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from node_topology.kube.cluster import Cluster
from node_topology.names import Json
from node_topology.sandbox import Sandbox, standins

from . import images
from .kubelet import Kubelet
from .network import require_isolation

STAND_INS_KEPT = ("kubelet", "volumes")


@dataclass(frozen=True)
class RealSandbox:
    sandbox: Sandbox
    cluster: Cluster
    kubelet: Kubelet


@contextmanager
def real_sandbox(
    folder: Path,
    charts: Path,
    nodes: list[Json],
    *,
    more: Sequence[images.Image] = (),
    released: bool = False,
) -> Iterator[RealSandbox]:
    """The pods of `more` images run too. With `released`, so can the last release's pods.

    Otherwise the API server enforces Pod Security's `restricted` level by default.
    """
    require_isolation()
    catalogue = (*images.catalogue(folder), *more)
    if released:
        catalogue += images.released(folder)
    with (
        Sandbox.start(
            folder / "sandbox",
            nodes=nodes,
            charts=charts,
            offline=True,
            webhooks=True,
            pod_security="privileged" if released else "restricted",
            without=[name for name in standins.names() if name not in STAND_INS_KEPT],
            unmanaged_images=[f"{image.repository}:" for image in catalogue],
        ) as sandbox,
        sandbox.cluster() as cluster,
    ):
        (entry,) = json.loads(sandbox.kubeconfig.read_text())["clusters"]
        authority = base64.b64decode(entry["cluster"]["certificate-authority-data"])
        kubelet = Kubelet(cluster, authority, folder / "pods", catalogue)
        try:
            yield RealSandbox(sandbox, cluster, kubelet)
        finally:
            kubelet.stop()
