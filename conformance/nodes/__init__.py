"""A cluster of real nodes on this machine: kubelet, containerd, CNI and kube-proxy, in namespaces of their own."""
