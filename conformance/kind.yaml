# A disposable cluster for `make conformance CLUSTER=FILE`. docs/conformance.md has the commands.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
  - &control-plane
    role: control-plane
    image: kindest/node:v1.34.3
    extraMounts: [{hostPath: /var/tmp/node-topology-shared, containerPath: /var/lib/shared}]
  - *control-plane
  - *control-plane
  - &worker
    role: worker
    image: kindest/node:v1.34.3
    extraMounts: [{hostPath: /var/tmp/node-topology-shared, containerPath: /var/lib/shared}]
  - *worker
  - *worker
