{{- with .Values.kserve.controller }}
{{- $name := "kserve-controller-manager" }}
{{- include "workload" (dict "root" $ "name" $name "image" "kserve-controller"
  "labels" (dict "control-plane" $name "app.kubernetes.io/name" $name "controller-tools.k8s.io" "1.0")
  "resources" .resources "annotations" .podAnnotations
  "containers" (list (dict "name" "kube-rbac-proxy" "image" "kube-rbac-proxy" "resources" .rbacProxy.resources))
  "pod" (pick . "affinity" "tolerations" "nodeSelector" "topologySpreadConstraints")) }}
{{- end }}
---
apiVersion: serving.kserve.io/v1alpha1
kind: ClusterStorageContainer
metadata:
  name: default
spec:
  container:
    resources: {{ toJson .Values.kserve.storage.resources }}
