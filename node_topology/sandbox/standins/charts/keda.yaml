{{- include "crds" (dict "api" "keda.sh/v1alpha1" "kinds" (list "ScaledObject")
  "annotations" .Values.crds.additionalAnnotations) }}

{{- range $name, $keys := dict "keda-operator" (list "operator" "operator" "operator")
  "keda-operator-metrics-apiserver" (list "metricsServer" "metricServer" "metricsApiServer") }}
{{- $values := get $.Values (index $keys 0) }}
{{- $pod := pick $values "affinity" "tolerations" }}
{{- $_ := set $pod "nodeSelector" (merge (dict "kubernetes.io/os" "linux") ($values.nodeSelector | default dict)) }}
{{- $_ := set $pod "topologySpreadConstraints" (get $.Values.topologySpreadConstraints (index $keys 0)) }}
{{- $_ := set $pod "priorityClassName" $.Values.priorityClassName }}
{{- include "workload" (dict "root" $ "name" $name "image" $name "pod" $pod
  "labels" (dict "app" $name "app.kubernetes.io/name" $name "app.kubernetes.io/instance" $.Release.Name)
  "replicas" $values.replicaCount "strategy" (get $.Values.upgradeStrategy (index $keys 2))
  "resources" (get $.Values.resources (index $keys 1))) }}
{{- end }}
