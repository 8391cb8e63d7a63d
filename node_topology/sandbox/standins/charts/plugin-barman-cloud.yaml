{{- include "crds" (dict "api" "barmancloud.cnpg.io/v1" "kinds" (list "ObjectStore") "keep" true) }}

{{- include "workload" (dict "root" $ "name" .Release.Name "image" "plugin-barman-cloud"
  "labels" (dict "app.kubernetes.io/name" "plugin-barman-cloud" "app.kubernetes.io/instance" .Release.Name)
  "replicas" .Values.replicaCount "strategy" (dict "type" "Recreate") "resources" .Values.resources
  "pod" (pick .Values "affinity" "tolerations" "nodeSelector" "topologySpreadConstraints" "priorityClassName")) }}
