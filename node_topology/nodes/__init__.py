"""Each node's class, the labels and taints that follow from it, and the published policy."""
