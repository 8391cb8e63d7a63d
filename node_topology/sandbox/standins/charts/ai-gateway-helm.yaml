{{- with .Values.controller }}
{{- include "workload" (dict "root" $ "name" "ai-gateway-controller" "image" "ai-gateway-controller"
  "labels" (dict "app.kubernetes.io/name" "ai-gateway-helm" "app.kubernetes.io/instance" $.Release.Name)
  "replicas" .replicaCount "resources" .resources "annotations" .podAnnotations
  "pod" (pick . "affinity" "tolerations" "nodeSelector")) }}
{{- end }}
