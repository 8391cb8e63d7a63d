{{- if .Values.crds.create }}
{{- include "crds" (dict "api" "postgresql.cnpg.io/v1" "kinds" (list "Cluster" "Backup" "ScheduledBackup") "keep" true) }}
{{- end }}

{{- include "workload" (dict "root" $ "name" (printf "%s-cloudnative-pg" .Release.Name) "image" "cloudnative-pg"
  "labels" (dict "app.kubernetes.io/name" "cloudnative-pg" "app.kubernetes.io/instance" .Release.Name)
  "replicas" .Values.replicaCount "strategy" .Values.updateStrategy
  "resources" .Values.resources "annotations" .Values.podAnnotations
  "pod" (pick .Values "affinity" "tolerations" "nodeSelector" "topologySpreadConstraints" "priorityClassName")) }}
