"""The taints that the cluster sets and lifts by itself. No advice may be to tolerate or remove one."""

from typing import Final

CONDITION_TAINTS: Final = {
    "node.kubernetes.io/disk-pressure": ("is short of disk space", "Free or enlarge the disk of {}"),
    "node.kubernetes.io/memory-pressure": ("is short of memory", "Free memory on {}"),
    "node.kubernetes.io/pid-pressure": (
        "is short of process ids",
        "Stop what starts so many processes on {}",
    ),
    "node.kubernetes.io/network-unavailable": ("has no pod network", "Check the network plugin on {}"),
    "node.cilium.io/agent-not-ready": ("has no pod network", "Check Cilium's agent on {}"),
    "node.cloudprovider.kubernetes.io/uninitialized": (
        "has not been set up by its cloud provider",
        "Check that the cloud controller manager runs and can see {}",
    ),
    "node.cloudprovider.kubernetes.io/shutdown": ("is shut down", "Start {}"),
    "ToBeDeletedByClusterAutoscaler": ("is being removed", "Wait for a node to replace {}"),
    "karpenter.sh/disrupted": ("is being removed", "Wait for a node to replace {}"),
}
"""By key: what the taint says of a node, and what to do about that. The node's name goes into the braces."""
