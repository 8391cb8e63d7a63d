{{- include "crds" (dict "api" "leaderworkerset.x-k8s.io/v1" "kinds" (list "LeaderWorkerSet") "keep" true) }}

{{- include "workload" (dict "root" $ "name" (printf "%s-controller-manager" .Release.Name) "image" "lws"
  "labels" (dict "control-plane" "controller-manager" "app.kubernetes.io/name" "lws"
    "app.kubernetes.io/instance" .Release.Name)
  "replicas" .Values.replicaCount "resources" .Values.resources "annotations" .Values.podAnnotations
  "pod" (pick .Values "affinity" "tolerations" "nodeSelector")) }}
