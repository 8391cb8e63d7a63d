"""The Kubernetes API: the client, kinds and their paths, quantities, and helpers for objects."""
