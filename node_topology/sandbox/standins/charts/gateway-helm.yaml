{{- $labels := dict "control-plane" "envoy-gateway" "app.kubernetes.io/name" "gateway-helm"
  "app.kubernetes.io/instance" .Release.Name }}
{{- with .Values.deployment }}
{{- $pod := pick .pod "affinity" "tolerations" "nodeSelector" "topologySpreadConstraints" }}
{{- include "workload" (dict "root" $ "name" "envoy-gateway" "image" "envoy-gateway" "labels" $labels
  "replicas" .replicas "resources" .envoyGateway.resources "annotations" .pod.annotations
  "pod" (set $pod "priorityClassName" .priorityClassName)) }}
{{- end }}

{{- with .Values.podDisruptionBudget }}{{ if or .minAvailable .maxUnavailable }}
{{- include "budget" (dict "root" $ "name" "envoy-gateway" "labels" $labels "limits" .) }}
{{- end }}{{ end }}

{{- include "workload" (dict "root" $ "kind" "Job" "hook" "pre-install,pre-upgrade"
  "name" (printf "%s-gateway-helm-certgen" .Release.Name) "image" "envoy-gateway" "labels" (dict "app" "certgen")
  "resources" .Values.certgen.job.resources
  "pod" (pick .Values.certgen.job "affinity" "tolerations" "nodeSelector")) }}

{{- with (.Values.config | default dict).envoyGateway }}{{ if .rateLimit }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: envoy-gateway-config, namespace: {{ $.Release.Namespace }}}
data:
  envoy-gateway.yaml: {{ toJson . | quote }}
{{- end }}{{ end }}
