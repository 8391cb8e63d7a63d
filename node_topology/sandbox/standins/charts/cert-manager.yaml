{{- if .Values.crds.enabled }}
{{- include "crds" (dict "api" "cert-manager.io/v1" "keep" .Values.crds.keep
  "kinds" (list "Certificate" "Issuer") "clusterWide" (list "ClusterIssuer")) }}
{{- end }}

{{- $parts := dict "controller" .Values "webhook" .Values.webhook "cainjector" .Values.cainjector }}
{{- if .Values.startupapicheck.enabled }}{{ $_ := set $parts "startupapicheck" .Values.startupapicheck }}{{ end }}
{{- range $part, $values := $parts }}
{{- $app := eq $part "controller" | ternary "cert-manager" $part }}
{{- $name := eq $part "controller" | ternary $.Release.Name (printf "%s-%s" $.Release.Name $part) }}
{{- $labels := dict "app.kubernetes.io/name" $app "app.kubernetes.io/instance" $.Release.Name
  "app.kubernetes.io/component" $part "app" $app }}
{{- $pod := pick $values "affinity" "tolerations" "nodeSelector" }}
{{- $_ := set $pod "priorityClassName" $.Values.global.priorityClassName }}
{{- $common := dict "root" $ "name" $name "labels" $labels "image" (printf "cert-manager-%s" $part)
  "resources" $values.resources "annotations" $values.podAnnotations "pod" $pod }}
{{- if eq $part "startupapicheck" }}
{{- include "workload" (merge (dict "kind" "Job" "hook" "post-install") $common) }}
{{- else }}
{{- $_ := set $pod "topologySpreadConstraints" $values.topologySpreadConstraints }}
{{- include "workload" (merge (dict "replicas" $values.replicaCount "strategy" $values.strategy) $common) }}
{{- if $values.podDisruptionBudget.enabled }}
{{- include "budget" (dict "root" $ "name" $name "labels" $labels "limits" $values.podDisruptionBudget) }}
{{- end }}
{{- end }}
{{- end }}
