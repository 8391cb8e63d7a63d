# Apply this only to a cluster that you can throw away. The suite drains its nodes, and deletes its CRDs and namespaces.
apiVersion: v1
kind: ConfigMap
metadata: {name: node-topology-disposable, namespace: kube-system}
data:
  # For MetalLB. If it is empty, the suite takes the addresses from .240 to .250 beside the first node's.
  addresses: ""
---
# A dry run here tells whether a pod would pass the restricted level.
apiVersion: v1
kind: Namespace
metadata:
  name: default
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# The models' cache needs volumes that every node can mount. kind.yaml gives all nodes one folder for them.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: shared}
provisioner: rancher.io/local-path
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: ConfigMap
metadata: {name: local-path-config, namespace: local-path-storage}
data:
  config.json: |
    {
      "storageClassConfigs": {
        "standard": {
          "nodePathMap": [{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": ["/var/lib/local-path"]}]
        },
        "shared": {"sharedFileSystemPath": "/var/lib/shared"}
      }
    }
