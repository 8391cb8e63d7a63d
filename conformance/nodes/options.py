"""What kind of cluster to start."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    shape: str = "kubeadm"
    """One of the sandbox's shapes, or `sockets`. It gives the nodes' names, labels, taints and sizes."""
    bare: bool = False
    """Whether to do without DNS, volumes and the platform's images."""
    images: tuple[str, ...] = ()
    """The groups of images that are needed besides `platform`."""
    network_policy: bool = False
    """Whether NetworkPolicies are enforced."""
    pod_security: str = "restricted"
    """The level of a namespace that has no label of its own."""
    split_cores: bool = False
    """Whether the workers share one core, and everything else another."""
    logs: str | None = None
    """A folder in which to keep every program's and pod's log."""
