"""The import path by which users' programs name a cluster. The code is in `kube.cluster`."""

from .kube.cluster import ApiError, Cluster, ClusterError, Target

__all__ = ["ApiError", "Cluster", "ClusterError", "Target"]
