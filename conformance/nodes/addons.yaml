# What a kind cluster comes with, under the same names: CoreDNS and the local-path volume provisioner.
apiVersion: v1
kind: ServiceAccount
metadata: {name: coredns, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: addons}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, name: coredns, namespace: kube-system}
  - {kind: ServiceAccount, name: provisioner, namespace: local-path-storage}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data:
  Corefile: |
    . {
      ready
      health {
        lameduck 5s
      }
      kubernetes cluster.local in-addr.arpa {
        pods insecure
        ttl 30
      }
      cache 30
      reload
    }
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  replicas: 2
  selector: {matchLabels: &dns {k8s-app: kube-dns}}
  template:
    metadata: {labels: *dns}
    spec:
      serviceAccountName: coredns
      dnsPolicy: Default
      tolerations: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
      containers:
        - name: coredns
          image: registry.k8s.io/coredns/coredns:v1.8.4
          args: [-conf, /etc/coredns/Corefile]
          resources: {requests: {cpu: 100m, memory: 70Mi}}
          readinessProbe: {httpGet: {path: /ready, port: 8181}, periodSeconds: 2, timeoutSeconds: 5}
          volumeMounts: [{name: config, mountPath: /etc/coredns}]
      volumes: [{name: config, configMap: {name: coredns}}]
---
apiVersion: v1
kind: Service
metadata: {name: kube-dns, namespace: kube-system}
spec:
  clusterIP: 10.96.0.10
  selector: {k8s-app: kube-dns}
  ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53, protocol: TCP}]
---
apiVersion: v1
kind: Namespace
metadata: {name: local-path-storage}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: provisioner, namespace: local-path-storage}
---
# disposable.yaml adds config.json.
apiVersion: v1
kind: ConfigMap
metadata: {name: local-path-config, namespace: local-path-storage}
data:
  setup: mkdir -p -m 0777 "$VOL_DIR"
  teardown: rm -rf "$VOL_DIR"
  helperPod.yaml: |
    apiVersion: v1
    kind: Pod
    metadata: {name: helper-pod}
    spec:
      tolerations: [{operator: Exists}]
      containers: [{name: helper-pod, image: "docker.io/library/debian:12"}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: local-path-provisioner, namespace: local-path-storage}
spec:
  selector: {matchLabels: &provisioner {app: local-path-provisioner}}
  template:
    metadata: {labels: *provisioner}
    spec:
      serviceAccountName: provisioner
      tolerations: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
      containers:
        - name: provisioner
          image: docker.io/rancher/local-path-provisioner:v0.0.37
          args: [start, --config=/etc/config/config.json, --service-account-name=provisioner]
          env: [{name: POD_NAMESPACE, value: local-path-storage}]
          volumeMounts: [{name: config, mountPath: /etc/config}]
      volumes:
        - name: config
          configMap: {name: local-path-config, items: [{key: config.json, path: config.json}]}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: standard
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: rancher.io/local-path
volumeBindingMode: WaitForFirstConsumer
